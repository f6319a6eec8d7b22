import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image, ImageDraw

import foveal
from foveal import shipped
from foveal.data import formats
from foveal.training.checkpoint import Checkpoint

HOUSE = [
    [[0, 0, 100, 100, 0], [50, 130, 130, 50, 50]],
    [[0, 50, 100], [50, 0, 50]],
    [[40, 40, 60, 60], [130, 95, 95, 130]],
]


def no_entry():
    draw = ImageDraw.Draw(picture := Image.new("RGBA", (200, 200)))
    draw.circle((100, 100), 98, "#d00")
    draw.rectangle((25, 83, 175, 117), "white")
    return picture


def test_they_know_clip_art_and_a_drawing():
    sign = foveal.load("signs").predict(no_entry())
    assert (sign.label, sign.id, sign.unsure) == ("No entry", 17, False)
    assert foveal.load("doodles").predict(HOUSE).label == "house"


def test_they_fit_their_budgets_and_name_no_path():
    folder = Path(shipped.__file__).parent
    assert sum(file.stat().st_size for file in folder.glob("*/*")) < 12e6
    assert (folder / "signs/model.onnx").stat().st_size < 500e3
    assert (folder / "doodles/model.onnx").stat().st_size < 3e6
    assert [Checkpoint.load(folder / name).progress.source for name in shipped.NAMES] == [None, None]


def test_a_model_wins_over_the_name_and_a_folder_of_data_does_not(shape_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("signs/stop").mkdir(parents=True)
    assert len(foveal.load("signs").labels) == 43
    shutil.copy(shape_run.path / "checkpoint.safetensors", "signs")
    with pytest.raises(foveal.FovealError, match="--resume"):
        foveal.load("signs")
    shutil.copy(shape_run.path / "model.onnx", "signs")
    assert foveal.load("signs").labels == shape_run.model.labels
    with pytest.raises(foveal.FovealError, match="does not exist"):
        foveal.load("./doodles")


@pytest.mark.parametrize(("name", "sample"), [("signs", no_entry()), ("doodles", HOUSE)], ids=shipped.NAMES)
def test_the_weights_are_those_of_the_file(name, sample, tmp_path):
    exported = foveal.load(foveal.export(name, tmp_path / "float.onnx"))
    expected = foveal.load(name).predict(sample).probabilities
    np.testing.assert_allclose(exported.predict(sample).probabilities, expected, atol=0.05)


def test_plain_onnx_runtime_agrees_on_smooth_pictures_of_other_sizes():
    """There, local contrast magnifies differences of less than a level."""
    slopes = np.random.default_rng(0).uniform(-0.05, 0.05, (30, 2, 3))
    skies = (200 + np.einsum("ayx,nac->nyxc", np.indices((90, 90)), slopes)).astype(np.uint8)
    (plain,) = onnxruntime.InferenceSession(shipped.locate("signs") / "model.onnx").run(None, {"image": skies})
    errors = np.abs(plain - foveal.load("signs").probabilities(skies)).max(1)
    assert np.quantile(errors, 0.8) < 1e-3  # a few have a pixel that may round either way


def test_signs_on_gtsrb(real_data):
    scores = foveal.evaluate("signs", real_data("gtsrb"))
    assert scores["accuracy"] > 0.995 and scores["calibration_error"] < 0.02


def test_signs_is_unsure_of_streets(real_data):
    frames = [np.asarray(Image.open(path)) for path in sorted(real_data("camvid/testing").glob("image*"))[::10]]
    crops = [frame[y : y + 90, x : x + 90] for frame in frames for y in (0, 120, 240) for x in range(0, 550, 90)]
    model = foveal.load("signs")
    assert np.mean([model.predict(crop).unsure for crop in crops]) > 0.9


def test_a_new_head_alone_learns_tu_berlin_from_three_sketches_each(real_data, tmp_path):
    classes, frozen = ["camel", "comb", "present", "tomato"], {"learning_rate": 0, "muon_rate": 0}
    data = real_data("tuberlin40")
    run = foveal.train(data, tmp_path, from_="doodles", classes=classes, per_class=3, epochs=1, config=frozen)
    assert foveal.evaluate(run.model, data, classes=classes)["accuracy"] > 0.8


def test_fine_tuning_signs_takes_line_art_for_pictures(write_folders, tmp_path):
    pictures = []
    for i in range(12):
        draw = ImageDraw.Draw(picture := Image.new("L", (64, 64), "white"))
        draw.regular_polygon((32, 32, 20 + i), 3 + 5 * (i % 2), outline="black", width=2)
        pictures.append(np.asarray(picture))
    data = write_folders(tmp_path / "art", pictures, ["triangle", "octagon"] * 6)
    assert formats.read(data).kind == "sketch"
    run = foveal.train(data, tmp_path / "run", from_="signs", epochs=2)
    assert run.model.kind == "picture"
    assert [run.model.predict(picture).label for picture in pictures[:2]] == ["triangle", "octagon"]


def test_the_package_alone_finds_them():
    assert foveal.__getattr__("shipped") is shipped


def test_signs_says_why_drawings_will_not_do(write_doodles, tmp_path):
    with pytest.raises(foveal.FovealError, match="cannot learn strokes"):
        foveal.train(write_doodles(tmp_path / "data", ["a", "b"], 2), tmp_path / "run", from_="signs")
    with pytest.raises(foveal.FovealError, match="a picture must be"):
        foveal.load("signs").predict(HOUSE)
