"""Many files at once, and the short cut for one drawing."""

import itertools
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foveal import Drawings, FovealError
from foveal.kernels.strokes import from_lists
from foveal.runtime.predictor import PredictOptions
from foveal.runtime.sketches import SketchInput


def test_endless_files_are_decoded_in_parallel_and_only_a_little_ahead(shape_run, set_threads, monkeypatch):
    set_threads(2)
    names, meeting = map(str, itertools.count()), threading.Barrier(2, timeout=60)

    def decode(name):
        if name in ("0", "8"):  # of different chunks
            meeting.wait()
        return np.zeros((32, 32, 3), np.uint8)

    monkeypatch.setattr("foveal.runtime.pictures.as_pixels", decode)
    answers = itertools.islice(shape_run.model.answers(names, PredictOptions()), 200)
    assert [int(answer.name) for answer in answers] == list(range(200))
    assert int(next(names)) < 260


def test_answers_and_errors_keep_their_order(shape_run, shapes, write_folders, tmp_path, set_threads):
    write_folders(tmp_path, *shapes(15))
    (tmp_path / "ring/020.png").write_bytes(b"not a picture")
    inputs = [str(tmp_path), str(tmp_path / "absent.png"), str(tmp_path / "disc")]

    def lines(threads):
        set_threads(threads)
        answers = shape_run.model.answers(inputs, PredictOptions())
        return [str(answer) if isinstance(answer, FovealError) else answer.text() for answer in answers]

    assert lines(1) == lines(3) and len(lines(3)) == 46 + 1 + 15


numbers = st.integers(-300, 300) | st.floats(-1e6, 1e6)
strokes = st.tuples(st.integers(1, 6), st.integers(2, 3)).flatmap(
    lambda shape: st.lists(
        st.lists(numbers, min_size=shape[0], max_size=shape[0]), min_size=shape[1], max_size=shape[1]
    )
)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(strokes, min_size=1, max_size=4), st.sampled_from(["image", "points"]))
def test_the_short_cut_feeds_what_drawings_do(drawing, name):
    expected = SketchInput(24, 1.5, 1.0, name).feeds(Drawings.from_strokes([drawing]))[name]
    np.testing.assert_array_equal(from_lists(drawing, 24, 1.5, 1.0, name == "points"), expected, strict=True)


@pytest.mark.parametrize(
    "stroke", [[[1], [2, 3]], [[1]], [[1], ["2"]], [[1], [np.nan]], [[1], [2], [3, 4]], [[1], [10**400]], [1, 2], 7]
)
def test_the_short_cut_leaves_bad_drawings_to_be_refused(doodle_run, stroke):
    with pytest.raises(FovealError, match="drawing"):
        doodle_run.model.predict([[[0, 5], [0, 5]], stroke])


def test_a_drawing_too_long_for_the_short_cut(doodle_run):
    turn = np.linspace(0, 2 * np.pi, 3000)
    assert doodle_run.model.predict([[np.cos(turn).tolist(), np.sin(turn).tolist()]]).label == "circle"
