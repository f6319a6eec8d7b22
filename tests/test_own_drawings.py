"""People's real, unseen drawings get the same answer as strokes and as pictures, which OpenCV draws."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import foveal
from foveal.data import formats
from foveal.data.dataset import ReadOptions

FORMS = runpy.run_path(Path(__file__).parents[1] / "bench/own_drawings.py")["FORMS"]
WORDS = ("apple", "bicycle", "cat", "fish", "house", "ladder", "star", "tree")


@pytest.fixture(scope="module")
def answers(real_data, tmp_path_factory):
    """A model, some test drawings, and its answers to their strokes."""
    data, config = real_data("quickdraw"), {"batch_size": 32, "data": {"per_class": 600}}
    run = foveal.train(data, tmp_path_factory.mktemp("run"), classes=WORDS, effort="quick", epochs=1, config=config)
    assert run.metrics["accuracy"] > 0.9
    test = formats.read(data, ReadOptions(classes=WORDS, per_class=25)).splits["test"]
    drawings = test.samples.take(test.rows)
    return run.model, drawings.to_strokes(), run.model.probabilities(drawings).argmax(1)


@pytest.mark.parametrize("form", FORMS)
def test_the_top_class_stays_the_same(answers, form):
    model, drawings, expected = answers
    assert np.mean(model.probabilities(map(FORMS[form], drawings)).argmax(1) == expected) >= 0.95
