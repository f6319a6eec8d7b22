import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foveal import FovealError
from foveal.drawings import MAX_POINTS, Drawings

points = st.lists(st.tuples(st.integers(-999, 999), st.integers(-999, 999)), min_size=1, max_size=5)
batches = st.lists(st.lists(points, max_size=4), max_size=5)


def as_strokes(batch):
    return [[[list(axis) for axis in zip(*stroke, strict=True)] for stroke in drawing] for drawing in batch]


@given(batches)
def test_both_orders_give_the_same_drawings_back(batch):
    assert Drawings.from_points(batch).to_strokes() == as_strokes(batch)
    assert Drawings.from_strokes(as_strokes(batch)).to_strokes() == as_strokes(batch)


@given(batches, batches)
def test_concatenating_and_indexing_act_as_on_lists(first, second):
    whole, lists = Drawings.concatenate(map(Drawings.from_points, [first, second])), as_strokes(first + second)
    assert whole.to_strokes() == lists
    assert whole[::-2].to_strokes() == lists[::-2]
    assert whole[np.arange(len(whole)) % 2 == 1].to_strokes() == lists[1::2]
    assert [one.to_strokes()[0] for one in whole] == lists
    assert whole.point_counts.tolist() == [sum(map(len, drawing)) for drawing in first + second]


@given(batches, st.sampled_from([0, 0.25, 0.5, 1]))
def test_beginnings_keep_the_first_points(batch, share):
    expected = []
    for drawing in batch:
        left, kept = math.ceil(share * sum(map(len, drawing))), []
        for stroke in drawing:
            kept += [stroke[:left]] if left > 0 else []
            left -= len(stroke)
        expected.append(kept)
    assert Drawings.from_points(batch).beginnings(share).to_strokes() == as_strokes(expected)


def test_clock_times_keep_their_milliseconds():
    now = 1_800_000_000_000
    drawings = Drawings.from_strokes([[[[0, 1], [2, 3], [now, now + 7]], [[], [], []], [[4], [5], [now + 20]]]])
    assert drawings.times.tolist() == [0, 7, 20]
    assert drawings[0].times.tolist() == [0, 7, 20]
    assert Drawings.concatenate([drawings, Drawings.from_strokes([[[[1], [2]]]])]).times is None


def test_strokes_may_be_arrays():
    assert Drawings.from_strokes([[np.array([[1, 2, 3], [4, 5, 6]], np.uint8)]]).points.tolist() == [
        [1, 4],
        [2, 5],
        [3, 6],
    ]


@pytest.mark.parametrize(
    "drawing",
    [[[[0, 0], [1, 1], [2, 2], [3, 3]]], [[[0, 1], [2]]], [[0, 1], [2, 3]], [{"x": [1], "y": [2]}], None, "cat"],
)
def test_other_layouts_are_refused(drawing):
    with pytest.raises(FovealError, match="drawing 1 is not a list of strokes"):
        Drawings.from_strokes([[], drawing])


@pytest.mark.parametrize("value", [math.nan, math.inf, 1e39, 10**400, "1", None, [1]])
def test_coordinates_must_be_finite_numbers(value):
    with pytest.raises(FovealError, match="finite numbers"):
        Drawings.from_strokes([[[[0, value], [0, 1]]]])


def test_bad_points_arrays_and_sizes_are_refused():
    with pytest.raises(FovealError, match=r"each a list of \[x, y\]"):
        Drawings.from_points([[[[0, 1, 2, 3], [0, 1, 2, 3]]]])
    with pytest.raises(FovealError, match="more than 100,000 points"):
        Drawings.from_strokes([[[[0] * (MAX_POINTS + 1)] * 2]])
    with pytest.raises(FovealError, match="float32"):
        Drawings(np.zeros((3, 2)), np.array([0, 3]), np.array([0, 1]))
