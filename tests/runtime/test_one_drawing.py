"""The short cut that takes one drawing from its lists straight to the network."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foveal import Drawings, FovealError
from foveal.kernels.strokes import from_lists
from foveal.runtime.sketches import SketchInput

numbers = st.integers(-300, 300) | st.floats(-1e6, 1e6)
strokes = st.tuples(st.integers(1, 6), st.integers(2, 3)).flatmap(
    lambda shape: st.lists(
        st.lists(numbers, min_size=shape[0], max_size=shape[0]), min_size=shape[1], max_size=shape[1]
    )
)


@settings(max_examples=30)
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
