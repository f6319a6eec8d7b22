"""The chain of int8 layers against torch's convolutions in double precision, where sums of bytes are exact."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from foveal import FovealError, kernels
from foveal.kernels.int8 import Chain, Layer
from foveal.nn import pixels

STEP, ZERO = 0.027, 117


def random_layers(rng, shapes, classes):
    layers, channels = [], 4
    for units, kernel, stride, padding, pooled in [*shapes, (classes, 1, 1, 0, False)]:
        weights = rng.integers(-64, 65, (units, channels, kernel, kernel), np.int8)
        scales = (rng.uniform(0.5, 1.5, units) / (25 * kernel * channels**0.5)).astype(np.float32)
        layers.append(Layer(weights, rng.integers(-999, 999, units, np.int32), scales, stride, padding, pooled))
        channels = units
    return [*layers[:-1], layers[-1]._replace(scales=layers[-1].scales / 50)]


def reference(layers, images):
    features = pixels.Features(images.shape[1], kernels.PictureFeatures()).double()
    x = ((features(pixels.on_white(torch.from_numpy(images))) / STEP).round() + ZERO).clamp(0, 255) - ZERO

    def scaled_sums(x, layer):
        weights, biases = (torch.from_numpy(array).double() for array in layer[:2])
        sums = functional.conv2d(x.double(), weights, biases, layer.stride, layer.padding)
        return sums.float() * torch.from_numpy(layer.scales)[:, None, None]

    for layer in layers[:-1]:
        x = functional.max_pool2d(scaled_sums(x, layer).round().clamp(0, 255), 1 + layer.pooled)
    return scaled_sums(x.amax((2, 3), keepdim=True), layers[-1]).flatten(1).softmax(1).numpy()


@pytest.mark.parametrize(
    ("size", "shapes", "classes"),
    [
        (32, [(16, 3, 1, 1, False), (48, 3, 1, 1, True), (64, 3, 1, 1, True)], 43),
        (13, [(6, 5, 1, 0, False), (48, 3, 1, 1, True), (20, 2, 1, 0, False)], 2),
        (9, [(16, 3, 1, 1, False), (32, 3, 1, 0, False), (16, 3, 1, 2, True), (16, 3, 1, 0, True)], 5),
        (9, [(16, 3, 1, 1, True), (16, 3, 1, 0, False), (16, 3, 1, 1, False)], 5),
        (22, [(4, 4, 2, 1, False), (16, 3, 3, 2, True), (32, 2, 1, 0, False), (16, 1, 1, 0, False)], 16),
    ],
)
def test_it_gives_the_exact_answers(isa, size, shapes, classes):
    rng = np.random.default_rng(size)
    layers, images = random_layers(rng, shapes, classes), rng.integers(0, 256, (40, size, size, 3), np.uint8)
    images[0], images[1], images[2] = 0, 200, images[2] // 50
    expected = reference(layers, images)
    assert expected.std(0).max() > 1e-3
    np.testing.assert_allclose(Chain(layers, size, STEP, ZERO)(images), expected, atol=1e-6)


@pytest.mark.parametrize("weight", [-128, 127])
def test_the_largest_sums_are_exact(isa, weight):
    first, wide, head = random_layers(np.random.default_rng(0), [(1024, 1, 1, 0, False), (16, 3, 1, 0, False)], 3)
    first.biases[:], wide.weights[:], wide.scales[:] = 1 << 20, weight, 1
    wide.biases[:] = np.arange(16) * 9 - weight * 255 * 9 * 1024
    layers, images = [first, wide, head], np.zeros((1, 8, 8, 3), np.uint8)
    np.testing.assert_allclose(Chain(layers, 8, STEP, ZERO)(images), reference(layers, images), atol=1e-6)


def test_layers_that_do_not_fit_are_refused():
    first, head = random_layers(np.random.default_rng(0), [(16, 9, 1, 0, False)], 3)
    for layers, size in [
        ([first, head], 8),
        ([first._replace(stride=0), head], 16),
        ([first._replace(padding=9), head], 16),
        ([first._replace(biases=first.biases[1:]), head], 16),
        ([first, first], 16),
        ([first], 16),
    ]:
        with pytest.raises(FovealError, match="layer"):
            Chain(layers, size, STEP, ZERO)
    with pytest.raises(FovealError, match="expected uint8"):
        Chain([first, head], 16, STEP, ZERO)(np.zeros((1, 15, 16, 3), np.uint8))
