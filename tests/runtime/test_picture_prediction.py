import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

import foveal
from foveal import FovealError
from foveal.data.pictures import PictureFiles, rgb_at


def test_every_form_of_a_picture_gets_the_same_answer(shape_run, shapes, tmp_path):
    model, (images, labels) = shape_run.model, shapes(1, seed=5)
    Image.fromarray(images[1]).save(path := tmp_path / "ring.png")
    opaque = np.dstack([images[1], np.full((24, 24), 255, np.uint8)])
    forms = [path, str(path), Image.open(path), images[1], opaque, np.asfortranarray(images[1])]
    expected = model.probabilities(images)[1]
    for form in forms:
        guess = model.predict(form)
        assert (guess.label, guess.id) == (labels[1], 1)
        np.testing.assert_allclose(guess.probabilities, expected, atol=1e-6)
    np.testing.assert_allclose(model.probabilities(forms), [expected] * len(forms), atol=1e-6)
    assert model.predict(images[1, ..., 1]).label == "ring"
    assert model.probabilities([]).shape == model.probabilities(images[:0]).shape == (0, 3)


def test_top_is_ranked_and_classes_limit_it(shape_run, shapes):
    ring = shapes(1, seed=5)[0][1]
    guess = shape_run.model.predict(ring)
    top = guess.top(5)
    assert top[0] == (guess.label, guess.id, guess.probability) and len(top) == 3
    assert top[0].probability >= top[1].probability >= top[2].probability
    limited = shape_run.model.predict(ring, classes=["stripe", "disc"]).top(5)
    assert {p.label for p in limited} == {"disc", "stripe"}
    assert sum(p.probability for p in limited) == pytest.approx(1)


@pytest.mark.parametrize(("size", "tolerance"), [(32, 1e-4), (21, 0.02), (130, 0.02)])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_plain_onnx_runtime_gives_the_same_answers(shape_run, shapes, size, tolerance, channels):
    rgb = shapes(10, seed=6, size=size)[0]
    images = np.concatenate([rgb, np.full_like(rgb, 255)], axis=3)[..., :channels].copy()
    (plain,) = onnxruntime.InferenceSession(shape_run.path / "model.onnx").run(["probabilities"], {"image": images})
    np.testing.assert_allclose(plain, shape_run.model.probabilities(images), atol=tolerance)


def test_the_file_stands_alone_and_describes_itself(shape_run, shape_folders):
    model = onnx.load(shape_run.path / "model.onnx")
    assert (model.ir_version, [(opset.domain, opset.version) for opset in model.opset_import]) == (8, [("", 18)])
    assert not any(tensor.external_data for tensor in model.graph.initializer)
    info = json.loads(model.metadata_props[0].value)
    assert (info["format_version"], info["classes"]["labels"]) == (1, ["disc", "ring", "stripe"])
    assert str(shape_folders).encode() not in model.SerializeToString()


def test_threads_can_share_a_predictor(shape_run, shapes):
    images, labels = shapes(20, seed=7)
    with ThreadPoolExecutor(4) as pool:
        guesses = list(pool.map(shape_run.model.predict, images))
    assert [guess.label for guess in guesses] == [shape_run.model.predict(image).label for image in images] == labels


def test_prediction_needs_no_torch_no_network_and_one_core(shape_run, shape_folders):
    code = """if True:
        import os, sys
        sys.modules.update(torch=None, onnx=None, safetensors=None, sklearn=None)
        sys.addaudithook(lambda event, _: event.startswith("socket.") and sys.exit(event))
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        from foveal.cli import main
        main()"""

    def run(*arguments):
        return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)

    result = run("predict", shape_run.path, shape_folders / "test/ring/001.png")
    assert (result.stdout.split()[2], result.stderr) == ("ring", "")
    result = run("train", shape_folders)
    assert result.returncode == 1 and result.stderr.count("\n") == 1 and "pip install" in result.stderr


def test_a_missing_runtime_gets_one_hint(shape_run, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(FovealError, match=r"^prediction needs onnxruntime; .* pip install '\.\[cpu\]'$"):
        foveal.load(shape_run.path)


def test_a_photo_stored_on_its_side_is_upright_in_training_and_prediction(shape_run, shapes, tmp_path):
    stripe, exif = shapes(1, seed=5)[0][2], Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(stripe)).save(path := str(tmp_path / "a.png"), exif=exif)
    np.testing.assert_array_equal(rgb_at(PictureFiles([path]), 24)[0], stripe)
    np.testing.assert_array_equal(*(shape_run.model.predict(form).probabilities for form in (path, stripe)))


def with_metadata(shape_run, path, text):
    model = onnx.load(shape_run.path / "model.onnx")
    onnx.helper.set_model_props(model, {"foveal": text} if text else {})
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(
    ("metadata", "message"),
    [(None, "did not write"), ("{", "damaged"), ('{"format_version": 2}', "format version 2.*upgrade")],
)
def test_a_foreign_damaged_or_newer_model_is_refused(shape_run, tmp_path, metadata, message):
    with pytest.raises(FovealError, match=f"odd.onnx .*{message}"):
        foveal.load(with_metadata(shape_run, tmp_path / "odd.onnx", metadata))


def test_a_model_cannot_lead_to_other_files(shape_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.load(shape_run.path / "model.onnx"), "split.onnx", save_as_external_data=True, location="secret")
    assert os.path.exists("secret")
    with pytest.raises(FovealError, match="not a usable ONNX model"):
        foveal.load("split.onnx")
