"""Models and inputs on which other languages and processors must give Python's answers. .ci/ports runs these tests."""

import subprocess
from pathlib import Path

import pytest

import foveal

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="session")
def make():
    """Builds one of examples/c into `folder`, with warnings as errors."""

    def build(program, folder, *settings):
        command = ["make", "-sC", EXAMPLES / "c", program, f"BUILD={folder}", "CFLAGS=-Werror", *settings]
        subprocess.run(command, check=True)
        return folder / program

    return build


@pytest.fixture(scope="session", params=["float", "int8"])
def precision(request):
    return request.param


@pytest.fixture(scope="session")
def tolerance(precision):
    """Of a probability. Where a last bit differs before it is rounded to int8, a whole step differs after."""
    return {"float": 0.003, "int8": 0.02}[precision]


@pytest.fixture(scope="session")
def words_run(tmp_path_factory, write_doodles, private_cache):
    """Trained only briefly, so that its probabilities are far from 0 and 1, and show any change to the input."""
    data = write_doodles(
        tmp_path_factory.mktemp("doodles"), ["circle", "<img src=x onerror=alert(1)>", "三角", "zig zag"], 30
    )
    settings = {"model": "doodle-small", "size": 32, "batch_size": 16}
    return foveal.train(data, tmp_path_factory.mktemp("run"), epochs=4, config=settings, device="cpu")


@pytest.fixture(scope="session")
def models(tmp_path_factory, shape_run, words_run, precision):
    """A file for pictures, one for pictures of drawings, and one for strokes."""
    folder = tmp_path_factory.mktemp(precision)
    options = {"int8": True, "budget": 100} if precision == "int8" else {}
    return {
        "picture": foveal.export(shape_run.path, folder / "picture.onnx", **options),
        "sketch": foveal.export(words_run.path, folder / "sketch.onnx", **options),
        "strokes": foveal.export(words_run.path, folder / "strokes.onnx", input="strokes", **options),
    }


@pytest.fixture(scope="session")
def drawings():
    """Between the words, so that no model is sure of them. The last has a dot, and coordinates of another kind."""
    return [
        [[[0, 100, 100, 0, 0], [0, 0, 100, 100, 0]]],
        [[[10, 200], [10, 90]], [[200, 60, 10], [10, 120, 90]], [[90, 95], [0, 150]]],
        [[[-0.5, 0.25, 1.5], [3.0, 2.125, 3.0]], [[0.5], [3.5]]],
    ]
