import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from foveal import FovealError
from foveal.kernels import net

SHAPES = [  # count, height, width, inputs, outputs
    (1, 1, 1, 1, 1),
    (3, 7, 5, 5, 9),
    (2, 13, 18, 4, 16),
    (5, 3, 2, 17, 33),
    (70, 16, 16, 16, 8),  # more blocks than the gradient has parts
    (26, 8, 8, 48, 80),
]


def operands(count, height, width, inputs, outputs):
    rng = np.random.default_rng(0)
    shapes = (count, height, width, inputs), (3, 3, inputs, outputs), (count, height, width, outputs)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def windows(values):
    return sliding_window_view(np.pad(values.astype(np.float64), [(0, 0), (1, 1), (1, 1), (0, 0)]), (3, 3), (1, 2))


@pytest.mark.parametrize("shape", SHAPES)
def test_each_direction_matches_the_plain_sum(isa, shape):
    values, filters, gradient = operands(*shape)
    for actual, formula, first, second in [
        (net.convolve(values, filters), "nyxiab,abio->nyxo", values, filters),
        (net.input_gradient(gradient, filters), "nyxoab,abio->nyxi", gradient, filters[::-1, ::-1]),
        (net.filter_gradient(gradient, values), "nyxiab,nyxo->abio", values, gradient),
    ]:
        expected = np.einsum(formula, windows(first), second, optimize=True)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=3e-5 * np.abs(expected).max())


def test_threads_change_no_bit(set_threads):
    values, filters, gradient = operands(64, 16, 16, 32, 32)
    results = []
    for count in (1, 3):
        set_threads(count)
        results.append((net.convolve(values, filters), net.filter_gradient(gradient, values)))
    assert all(map(np.array_equal, *results))


def test_shapes_that_do_not_fit_are_refused():
    values, filters, gradient = operands(2, 4, 4, 3, 5)
    with pytest.raises(FovealError, match="filters of shape"):
        net.convolve(gradient, filters)
    with pytest.raises(FovealError, match="a gradient of shape"):
        net.filter_gradient(gradient[:1], values)
    with pytest.raises(FovealError, match="needs pixels"):
        net.convolve(values[:0], filters)
