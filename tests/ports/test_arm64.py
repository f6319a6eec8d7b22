"""The command on an emulated Raspberry Pi, with only the cpu extra, against the same command here."""

import json
import subprocess
from pathlib import Path

import numpy as np
from PIL import Image

import foveal

PYTHON = Path(__file__).parents[2] / "build/arm64/python"


def assert_agrees(model_file, files, tolerance):
    lines = subprocess.check_output([PYTHON, "-m", "foveal", "predict", model_file, *files, "--json", "--top", "9"])
    model = foveal.load(model_file)
    for line, expected in zip(lines.splitlines(), model.probabilities(files), strict=True):
        found = {guess["label"]: guess["probability"] for guess in json.loads(line)["predictions"]}
        np.testing.assert_allclose([found[label] for label in model.labels], expected, atol=tolerance)


def test_pictures(models, shapes, tolerance, tmp_path):
    """Blends of two shapes, of which the model is unsure."""
    images, _ = shapes(1, size=40)
    for i in range(3):
        Image.fromarray(images[i] // 2 + images[i - 1] // 2).save(tmp_path / f"{i}.png")
    assert_agrees(models["picture"], sorted(tmp_path.iterdir()), tolerance)


def test_drawings(models, drawings, tolerance, tmp_path):
    for i, drawing in enumerate(drawings):
        (tmp_path / f"{i}.json").write_text(json.dumps(drawing))
    assert_agrees(models["sketch"], sorted(tmp_path.iterdir()), tolerance)
