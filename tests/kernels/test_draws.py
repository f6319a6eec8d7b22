"""The kernels that hand their random changes to a GPU. tests/training/test_devices.py applies them."""

import numpy as np
import pytest

from foveal import Drawings, FovealError, kernels
from foveal.kernels import PictureAugmentation, StrokeJitter
from foveal.kernels.batches import picture_draws
from foveal.kernels.strokes import bitmap_draws, segments

DRAWINGS = Drawings.from_strokes([[[[0, 10, 10], [0, 0, 10]], [[5], [5]]], [], [[[3], [3]]]])


def test_segments_of_lines_dots_and_an_empty_drawing(isa):
    rows, counts = segments(DRAWINGS, 11, pen=2, margin=0.5, indices=[2, 1, 0])
    assert counts.tolist() == [1, 0, 4]
    assert rows.tolist() == [[5, 5, 0, 0, 2], [0, 0, 10, 0, 2], [10, 0, 0, 10, 2], [5, 5, 0, 0, 2], [0] * 5]


@pytest.mark.parametrize("index", [-1, 3])
def test_segments_refuse_an_index_out_of_range(index):
    with pytest.raises(FovealError, match="out of range"):
        segments(DRAWINGS, 11, pen=2, margin=0, indices=[index])


def test_a_bitmaps_draw_depends_on_its_index_and_not_its_place(isa):
    draws = bitmap_draws(28, indices=[7, 2, 7], jitter=StrokeJitter(bend=0.1, rotation=10), seed=1)
    assert np.array_equal(draws[0], draws[2]) and not np.array_equal(draws[0], draws[1])
    assert bitmap_draws(28, indices=[0])[0].tolist() == [0] * 32 + [1, 0, 1, 0, 28, 14.5, 14.5, 1]


def test_picture_draws_are_those_of_the_batch(isa):
    rows, changes, mirror = np.arange(40), PictureAugmentation(colourless=0.5), np.arange(40) % 4 > 0
    draws = picture_draws(8, rows, changes, seed=1, epoch=2, mirror=mirror, overlays=0)
    images = np.random.default_rng(0).integers(0, 256, (40, 8, 8, 3), np.uint8)
    batch = kernels.picture_batch(images, rows, changes, seed=1, epoch=2, mirror=mirror)
    assert np.array_equal(draws["mirrored"], mirror) and 0 < mirror.sum() < 30
    assert np.array_equal(draws["colourless"], ~batch[..., 1:].any((1, 2, 3)))
