"""examples/c/classify.c against foveal's Python."""

import json
import subprocess

import numpy as np
import onnx
import pytest
from PIL import Image, ImageDraw

import foveal


@pytest.fixture(scope="module")
def classify(make, tmp_path_factory):
    program = make("classify", tmp_path_factory.mktemp("build"))
    return lambda *arguments: subprocess.run([program, *arguments], capture_output=True, text=True)


@pytest.fixture
def assert_agrees(classify, tolerance):
    def check(model_file, file, atol=tolerance):
        result, model = classify(model_file, file), foveal.load(model_file)
        assert (result.returncode, result.stderr) == (0, "")
        lines = [line.split(" ", 1) for line in result.stdout.splitlines()]
        found = {label: float(probability) for probability, label in lines}
        assert list(found.values()) == sorted(found.values(), reverse=True)
        np.testing.assert_allclose([found[label] for label in model.labels], model.probabilities([file])[0], atol=atol)

    return check


@pytest.mark.parametrize(("mode", "suffix"), [("RGB", "png"), ("L", "png"), ("RGBA", "png"), ("RGB", "jpg")])
def test_a_picture(assert_agrees, models, shapes, tmp_path, mode, suffix):
    """Two shapes blended, at a size that is not the network's, where Python rounds its resized picture to bytes."""
    images, _ = shapes(1, size=60)
    Image.fromarray(images[0, :, 5:] // 2 + images[2, :, 5:] // 2).convert(mode).save(file := tmp_path / f"a.{suffix}")
    assert_agrees(models["picture"], file, atol=0.02)


@pytest.mark.parametrize(("mode", "ground"), [("RGB", "white"), ("RGBA", (0, 0, 0, 0))])
def test_a_picture_of_a_drawing(assert_agrees, models, tmp_path, mode, ground):
    ImageDraw.Draw(picture := Image.new(mode, (300, 200), ground)).rectangle((40, 30, 170, 150), None, "black", 4)
    picture.save(tmp_path / "square.png")
    assert_agrees(models["sketch"], tmp_path / "square.png")


def test_strokes_bare_or_in_a_record(assert_agrees, models, drawings, tmp_path):
    for content in [*drawings, {"word": "square", "drawing": drawings[0]}]:
        (tmp_path / "a.json").write_text(json.dumps(content))
        assert_agrees(models["strokes"], tmp_path / "a.json")


def test_a_blank_canvas_gets_no_guess(classify, models, tmp_path):
    Image.new("L", (50, 40), "white").save(tmp_path / "blank.png")
    result = classify(models["sketch"], tmp_path / "blank.png")
    assert (result.returncode, result.stdout) == (0, "")


def test_bad_input_is_named(classify, models, tmp_path):
    def refusal(model, text):
        (tmp_path / "input").write_text(text)
        result = classify(model, tmp_path / "input")
        assert (result.returncode, result.stdout) == (1, "")
        return result.stderr

    assert "not a readable picture" in refusal(models["picture"], "text")
    assert "pair up" in refusal(models["strokes"], "[[[1, 2], [3]]]")
    assert "must be numbers" in refusal(models["strokes"], '[[[1], ["2"]]]')
    for text in ("", "[]", "{}", "[[1, 2], [3, 4]]", "[[[1, 2], [3"):
        assert "not a drawing" in refusal(models["strokes"], text)
    assert "ONNX Runtime" in refusal(tmp_path / "input", "text")
    for metadata, cause in [({}, "did not write"), ({"foveal": '{"format_version": 99}'}, "newer")]:
        onnx.helper.set_model_props(other := onnx.load(models["picture"]), metadata)
        onnx.save(other, tmp_path / "other.onnx")
        assert cause in refusal(tmp_path / "other.onnx", "")
