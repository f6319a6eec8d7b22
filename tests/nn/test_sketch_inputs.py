import numpy as np
import pytest
import torch

from foveal import Drawings, kernels
from foveal.nn import recurrent, sketch_inputs

STYLE = {"size": 24, "pen": 1.7, "margin": 1.5}


@pytest.fixture(scope="module")
def drawings():
    rng = np.random.default_rng(0)
    scribbles = [[rng.normal(500, 90, (length, 2)) for length in rng.integers(1, 9, 3)] for _ in range(4)]
    return Drawings.from_points([*scribbles, [[[3, 4]]], []])


def test_rasterize_matches_the_kernel_in_any_coordinates(drawings):
    points = torch.from_numpy(kernels.sequences(drawings, 40, offsets=False))
    points[..., :2] = points[..., :2] * 700 - 90
    expected = kernels.rasterize(drawings, merge=True, refit=True, **STYLE)
    np.testing.assert_allclose(sketch_inputs.rasterize(points, **STYLE) * 255, expected, atol=0.51)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize(("side", "pen"), [(20, 1.2), (150, 1), (150, 16)])
def test_frame_ink_matches_the_kernel(isa, drawings, channels, side, pen):
    ink = kernels.rasterize(drawings, side, pen=pen)[:, 1:, :, None] / 255
    ground, colour = np.array([[250, 40, 200, 30], [20, 90, 10, 255]])[:, -channels:]
    images = (ground + ink * (colour - ground)).astype(np.uint8)
    ours = sketch_inputs.frame_ink(torch.from_numpy(images), **STYLE)
    np.testing.assert_allclose(ours, kernels.frame_ink(images, **STYLE), atol=2e-4)


def test_sequences_match_the_kernel():
    rng = np.random.default_rng(0)
    drawings = Drawings.from_points(
        [[rng.normal(50, 20, (n, 2)) for n in strokes] for strokes in ([1], [3, 1, 9], [5])]
    )
    rows = kernels.sequences(drawings, offsets=False)
    moved = torch.tensor(rows) * torch.tensor([70, 70, 1]) + torch.tensor([5, -9, 0])
    np.testing.assert_allclose(recurrent.sequences(moved), rows, atol=1e-5)
