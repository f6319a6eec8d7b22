"""A sketch model from end to end, on shapes that a few seconds of training can learn."""

import csv
import json
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from command_line import command
from PIL import Image, ImageDraw
from training_parts import new_task

import foveal
from foveal import Drawings, FovealError, kernels
from foveal.data import formats
from foveal.data.pictures import PictureArray
from foveal.runtime.sketches import SketchInput
from foveal.training import sketches
from foveal.training.sketch_defaults import survives_mirroring

TURN = np.linspace(0, 2 * np.pi, 20)
SHAPES = {
    "circle": [[np.cos(TURN), np.sin(TURN)]],
    "plus sign": [[[-1, 0, 1], [0, 0, 0]], [[0, 0, 0], [-1, 0, 1]]],
    "triangle": [[[-1, 0, 1, -1], [1, -1, 1, 1]]],
    "zigzag": [[[-1, -0.5, 0, 0.5, 1], [-0.5, 0.5, -0.5, 0.5, -0.5]]],
}
QUICKLY = {"epochs": 8, "config": {"model": "doodle-small", "size": 32, "batch_size": 16}}


def drawn(shape, seed):
    rng = np.random.default_rng(seed)
    return [(rng.normal(stroke, 0.06) * 100 + 300).round().tolist() for stroke in shape]


def picture(strokes, pen=5, zoom=2.0, canvas=(512, 512), corner=40, mode="RGB", ground="white", ink="black"):
    image = Image.new(mode, canvas, ground)
    for stroke in strokes:
        ImageDraw.Draw(image).line(((np.array(stroke).T - 195) * zoom + corner).ravel().tolist(), ink, pen, "curve")
    return image


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    data = tmp_path_factory.mktemp("shapes")
    for word, shape in SHAPES.items():
        lines = [json.dumps({"word": word, "drawing": drawn(shape, seed)}) for seed in range(30)]
        (data / f"{word}.ndjson").write_text("\n".join(lines))
    return foveal.train(data, tmp_path_factory.mktemp("run"), **QUICKLY)


@pytest.fixture(scope="module")
def unseen():
    return [drawn(shape, 99) for shape in SHAPES.values()]


def test_learns_from_strokes(run, unseen):
    assert run.metrics["accuracy"] == 1
    assert [run.model.predict(strokes).label for strokes in unseen] == list(SHAPES)


@pytest.mark.parametrize(
    "style",
    [
        {"pen": 1},
        {"pen": 30},
        {"mode": "L", "ground": "black", "ink": "white"},
        {"mode": "RGBA", "ground": (0, 0, 0, 0)},
        {"mode": "LA", "ground": (0, 0), "ink": (0, 255)},
        {"pen": 2, "zoom": 0.4, "canvas": (1200, 700), "corner": 580},
    ],
)
def test_pictures_get_the_strokes_answers_from_foveal_and_from_bare_onnx_runtime(run, unseen, style):
    pictures = [picture(strokes, **style) for strokes in unseen]
    ours = run.model.probabilities(pictures)
    assert ours.argmax(1).tolist() == [0, 1, 2, 3]
    bare = onnxruntime.InferenceSession(run.path / "model.onnx")
    image = np.array([np.atleast_3d(np.asarray(one)) for one in pictures])
    np.testing.assert_allclose(bare.run(None, {"image": image})[0], ours, atol=1e-4)


def test_every_form_of_strokes_gives_one_answer(run, unseen, tmp_path):
    strokes = unseen[1]
    points = [" ".join(f"{x},{y}" for x, y in zip(*stroke, strict=True)) for stroke in strokes]
    svg = "<svg>" + "".join(f'<polyline points="{line}" stroke="black" fill="none"/>' for line in points) + "</svg>"
    (tmp_path / "a.SVG").write_text(svg)
    (tmp_path / "a.json").write_text(json.dumps(strokes, indent=1))
    elsewhere = [(np.array(stroke)[:, ::-1] / 64 - 7).tolist() for stroke in strokes[::-1]]
    forms = [Drawings.from_strokes([strokes]), {"drawing": strokes}, elsewhere, svg, *tmp_path.iterdir()]
    expected = run.model.predict(strokes).probabilities
    np.testing.assert_allclose(run.model.probabilities(forms), [expected] * len(forms), atol=1e-3)


@pytest.mark.parametrize(
    "blank", [[], [[[], []]], "<svg/>", Image.new("RGB", (50, 40), "white"), np.zeros((9, 9, 4), np.uint8)]
)
def test_a_blank_canvas_is_reported_as_blank(run, unseen, blank):
    guess = run.model.predict(blank, classes=["circle", "zigzag"])
    assert (guess.blank, guess.label, guess.unsure, guess.top()) == (True, "blank", True, [])
    assert run.model.probabilities([blank, unseen[0]]).sum(1) == pytest.approx([0, 1])


def test_mistakes_are_explained(run, unseen):
    with pytest.raises(FovealError, match="from_points"):
        run.model.predict([[[0, 0], [1, 1], [2, 0], [3, 1]]])
    with pytest.raises(FovealError, match="use probabilities"):
        run.model.predict(Drawings.from_strokes(unseen))
    with pytest.raises(FovealError, match=r"missing\.ndjson: No such file"):
        run.model.predict("missing.ndjson")


def test_predict_command_takes_a_folder_of_anything(run, unseen, tmp_path):
    (tmp_path / "a.ndjson").write_text("\n".join(map(json.dumps, unseen[:2])))
    (tmp_path / "b.ndjson").write_text("[[[")
    picture(unseen[2]).save(tmp_path / "c.png")
    picture([]).save(tmp_path / "d.png")
    np.save(tmp_path / "e.npy", kernels.rasterize(Drawings.from_strokes(unseen[3:])).reshape(1, 784))
    result = command("predict", run.path, tmp_path, "--json")
    answers = [json.loads(line) for line in result.stdout.splitlines()]
    assert [[guess["label"] for guess in answer["predictions"]] for answer in answers] == [
        ["circle"], ["plus sign"], ["triangle"], [], ["zigzag"]
    ]  # fmt: skip
    assert answers[1]["input"].endswith("a.ndjson[1]") and answers[3]["blank"]
    assert result.exit_code == 1 and "b.ndjson, line 1" in result.stderr
    limited = command("predict", run.path, tmp_path / "c.png", tmp_path / "d.png", "--classes", "zigzag")
    assert limited.stdout.split()[1:3] == ["100.00%", "zigzag"] and limited.stdout.endswith("d.png  blank\n")


def test_a_folders_labels_and_notes_are_not_inputs(unseen, tmp_path):
    picture(unseen[0]).save(tmp_path / "a.png")
    notes = {
        "a.json": '{"version": "5", "shapes": []}',
        "a.png.json": "[[1, 2, 3, 4]]",
        "labels.csv": "path,label\na.png,circle\n",
        "metadata.jsonl": '{"file_name": "a.png", "label": "drawing"}\n',
        "old.tar.gz": "",
    }
    drawings = {"b.json": json.dumps({"drawing": unseen[1]}), "c.csv": f'drawing\n"{json.dumps(unseen[2])}"\n'}
    for name, text in (notes | drawings).items():
        (tmp_path / name).write_text(text)
    result = command("predict", "doodles", tmp_path, "--json")
    assert result.exit_code == 0
    inputs = [json.loads(line)["input"] for line in result.stdout.splitlines()]
    assert inputs == [str(tmp_path / name) for name in ("a.png", *drawings)]

    (tmp_path / "b.json").write_text(drawings["b.json"][:20])
    errors = command("predict", "doodles", tmp_path, tmp_path / "labels.csv").stderr
    assert "b.json, line 1" in errors and errors.count("labels.csv needs a header") == 1


def test_kaggle_submission(run, unseen, tmp_path):
    with open(tmp_path / "test_simplified.csv", "w", newline="") as file:
        rows = [[9000003627287624 + i, "DE", json.dumps(strokes)] for i, strokes in enumerate(unseen)]
        csv.writer(file).writerows([["key_id", "countrycode", "drawing"], *rows])
    assert "would be lost" in command("predict", run.path, file.name, "--submission", file.name).stderr
    for _ in range(2):
        assert command("predict", run.path, file.name, "--submission", tmp_path / "out.csv").exit_code == 0
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header == ["key_id", "word"] and len(rows) == 4 and rows[1][0] == "9000003627287625"
    assert rows[1][1].startswith("plus_sign ") and len(rows[1][1].split()) == 3


def test_export_with_the_rasteriser_inside(run, unseen, tmp_path):
    path = tmp_path / "strokes.onnx"
    assert command("export", run.path, "--out", path, "--input", "strokes", "--classes", "circle,zigzag").exit_code == 0
    points = np.full((4, 300, 3), -1, np.float32)
    for rows, strokes in zip(points, unseen, strict=True):
        marked = [[x, y, i > 0] for stroke in strokes for i, (x, y) in enumerate(zip(*stroke, strict=True))]
        rows[: len(marked)] = marked
    bare = onnxruntime.InferenceSession(path).run(None, {"points": points})[0]
    np.testing.assert_allclose(bare, run.model.probabilities(unseen, ["circle", "zigzag"])[:, [0, 3]], atol=5e-3)
    np.testing.assert_allclose(bare, foveal.load(path).probabilities(unseen), atol=1e-4)
    with pytest.raises(FovealError, match="only strokes"):
        foveal.load(path).predict(picture(unseen[0]))


def test_a_model_trained_on_pictures_takes_strokes(unseen, tmp_path):
    for word, shape in SHAPES.items():
        (tmp_path / "data" / word).mkdir(parents=True)
        for seed in range(20):
            picture(drawn(shape, seed), 2, 0.4, (100, 100), 8).save(tmp_path / "data" / word / f"{seed}.png")
    trained = foveal.train(tmp_path / "data", tmp_path / "run", **QUICKLY)
    strokes_only = foveal.load(foveal.export(trained.path, tmp_path / "strokes.onnx", input="strokes"))
    for model in (trained.model, strokes_only):
        assert model.probabilities(unseen).argmax(1).tolist() == [0, 1, 2, 3]


def test_bitmaps_too_many_to_frame_at_once_give_the_same_batches(unseen, monkeypatch):
    samples, view = PictureArray(kernels.rasterize(Drawings.from_strokes(unseen))[..., None]), SketchInput(32, 2, 1)
    rows, jitter = np.array([2, 0]), kernels.StrokeJitter(rotation=30)
    expected = sketches.bitmaps_of(samples, view)(indices=rows)
    monkeypatch.setattr(sketches, "FRAMED_IN_MEMORY", 0)
    afresh = sketches.bitmaps_of(samples, view)
    assert (afresh(indices=rows) == expected).all()
    assert (afresh(indices=rows, jitter=jitter, seed=1, epoch=0) != expected).any()


def test_classes_that_mirror_into_each_other_are_not_mirrored():
    def dataset(shapes):
        drawings = [drawn(shape, seed) for shape in shapes.values() for seed in range(12)]
        return formats.read((Drawings.from_strokes(drawings), np.repeat(list(shapes), 12)))

    arrows = {"<": [[[1, -1, 1], [-1, 0, 1]]], ">": [[[-1, 1, -1], [-1, 0, 1]]]}
    assert survives_mirroring(dataset(SHAPES).splits["train"])
    assert not survives_mirroring(dataset(SHAPES | arrows).splits["train"])


def test_prediction_needs_no_torch(run):
    code = "import foveal, sys; foveal.load(sys.argv[1]).predict([[[0, 1], [0, 1]]]); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, run.path]).returncode == 0


def test_the_last_third_of_a_run_has_only_the_final_strength(write_doodles, tmp_path):
    data = write_doodles(tmp_path, ["circle", "cross"], 8)
    task, dataset = new_task(data, epochs=6, final_strength=0, augmentation={"rotation": 40, "pen": 0, "mirror": 0})
    feed, rows = task.feeder(dataset.splits["train"]), np.arange(16)
    changes = [float((feed(rows, epoch).inputs[0] - feed(rows, None).inputs[0]).abs().mean()) for epoch in range(6)]
    assert min(changes[:4]) > 0.02 and max(changes[4:]) < 1e-3
