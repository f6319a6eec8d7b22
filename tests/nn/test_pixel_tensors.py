"""The tensor forms against the C kernels."""

import numpy as np
import pytest
import torch

from foveal import kernels
from foveal.data.pixels import as_rgb
from foveal.nn import pixels


def pictures(height, width, channels=3):
    return np.random.default_rng(0).integers(0, 256, (3, height, width, channels), np.uint8)


@pytest.mark.parametrize("size", [3, 8, 32])
@pytest.mark.parametrize("steps", list(np.ndindex(2, 2, 2)), ids=str)
def test_features(size, steps):
    images, features = pictures(size, size), kernels.PictureFeatures(*map(bool, steps))
    images[1], images[2] = 77, images[2] // 40
    actual = pixels.Features(size, features)(pixels.on_white(torch.from_numpy(images))).permute(0, 2, 3, 1)
    np.testing.assert_allclose(actual, kernels.picture_batch(images, [0, 1, 2], features=features), atol=1e-3)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("shape", [(16, 16), (5, 70)])
def test_flattening_and_resizing(channels, shape):
    images = pictures(*shape, channels)
    actual = pixels.resize(pixels.on_white(torch.from_numpy(images)), 16).permute(0, 2, 3, 1)
    np.testing.assert_allclose(actual * 255, as_rgb(images, 16), atol=1.01)
