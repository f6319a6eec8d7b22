"""The graph layers against upstream's engine and torch's autograd."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from foveal import FovealError
from foveal.kernels import graph
from foveal.kernels.graph import Layer, Links, Network
from foveal.mesh.model_yaml import read_model_yaml

TORCH_ACTIVATIONS = {"linear": lambda x: x, "softmax": lambda x: x.softmax(1)}


def random_layer(rng, slots, inputs, units, activation="selu", dilation=1):
    weights = rng.normal(0, (slots * inputs) ** -0.5, (slots, inputs, units)).astype(np.float32)
    return Layer(weights, rng.normal(size=units).astype(np.float32), activation, dilation)


def plain(features, table, weights, biases, activation, dilation):
    rows = np.arange(len(table))[:, None]
    reached = rows
    for _ in range(dilation):
        reached = table[reached, np.arange(table.shape[1])]
    gathered = features[np.hstack([rows, reached])[:, : len(weights)]]
    total = gathered.flatten(1) @ weights.flatten(0, 1) + biases
    return (TORCH_ACTIVATIONS.get(activation) or getattr(torch, activation))(total)


@pytest.fixture(scope="session")
def published(real_data):
    names = "example/model.yaml", "pretrained/LabNetwork.yaml", "pretrained/WebotsNetwork.yaml"
    return {name: Network(read_model_yaml(real_data("visualmesh") / name, intersections=6).layers, 6) for name in names}


def test_published_networks_give_the_golden_probabilities(real_data, golden, published, isa):
    paths = list(real_data("visualmesh/golden").glob("frame_*.json"))
    assert len(paths) == 10
    for path in paths:
        about, expected = golden(path.stem)
        probabilities = published[about["network"]](np.vstack([expected["rgb"], [-1, -1, -1]]), expected["neighbours"])
        assert np.abs(probabilities - expected["probabilities"]).max() < 1e-4


@given(
    rows=st.sampled_from([1, 7, 97, 1700]),
    degree=st.sampled_from([4, 6, 8]),
    inputs=st.integers(1, 35),
    units=st.integers(1, 35),
    activation=st.sampled_from(graph.ACTIVATIONS[:-1]),
    dilation=st.sampled_from([0, 1, 1, 4]),
)
def test_a_layer_and_its_gradients_equal_autograd(isa, rows, degree, inputs, units, activation, dilation):
    rng = np.random.default_rng(rows + inputs)
    layer = random_layer(rng, degree + 1 if dilation else 1, inputs, units, activation, dilation or 1)
    features, gradient = rng.normal(size=(rows, inputs)), rng.normal(size=(rows, units))
    links = Links(rng.integers(0, rows, (rows, degree)))
    leaves = [torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in (features, *layer[:2])]
    expected = plain(leaves[0], links.table, *leaves[1:], *layer[2:])
    expected.backward(torch.tensor(gradient))

    out = graph.forward(layer, features, links)
    np.testing.assert_allclose(out, expected.detach(), atol=1e-5)
    for ours, leaf in zip(graph.gradients(layer, features, links, out, gradient), leaves, strict=True):
        np.testing.assert_allclose(ours, leaf.grad, atol=2e-5 * rows**0.5, rtol=1e-4)


def test_a_chain_equals_its_layers_in_turn(isa):
    rng = np.random.default_rng(0)
    shapes = [(7, 3, 20, "relu", 2), (1, 20, 9, "softmax"), (7, 9, 40, "tanh", 64), (7, 40, 19, "softmax", 1)]
    layers, table = [random_layer(rng, *shape) for shape in shapes], rng.integers(0, 300, (300, 6))
    expected = features = torch.from_numpy(rng.random((300, 3), np.float32))
    for layer in layers:
        expected = plain(expected, table, *map(torch.tensor, layer[:2]), *layer[2:])
    np.testing.assert_allclose(Network(layers, 6)(features, table), expected, atol=1e-5)


def test_softmax_survives_huge_logits(isa):
    layer = Layer(np.eye(3)[None], np.zeros(3), "softmax")
    np.testing.assert_allclose(Network([layer], 4)([[1e4, -1e4, 1e4]], [[0] * 4]), [[0.5, 0, 0.5]])


def test_results_do_not_depend_on_threads(set_threads):
    rng = np.random.default_rng(0)
    layer, features = random_layer(rng, 7, 32, 32), rng.normal(size=(20000, 32))
    links, results = Links(rng.integers(0, 20000, (20000, 6))), []
    for count in (1, 3):
        set_threads(count)
        out = graph.forward(layer, features, links)
        results.append([out, *graph.gradients(layer, features, links, out, out)])
    assert all(np.array_equal(*pair) for pair in zip(*results, strict=True))


def test_links_outside_the_table_reach_its_last_row(isa):
    rng = np.random.default_rng(0)
    layer, features = random_layer(rng, 5, 3, 4, dilation=2), rng.normal(size=(9, 3))
    table, results = rng.choice([-1, -(2**31), 2**31 - 1, 9, 2, 5], (9, 4)), []
    for links in Links(table), Links(np.where((table < 0) | (table > 8), 8, table)):
        out = graph.forward(layer, features, links)
        results.append([out, *graph.gradients(layer, features, links, out, out)])
    assert all(np.array_equal(*pair) for pair in zip(*results, strict=True))


def test_mismatched_shapes_are_refused():
    rng = np.random.default_rng(0)
    layer = random_layer(rng, 7, 3, 4)
    with pytest.raises(FovealError, match="layer 2 takes 3 channels but is given 4"):
        Network([layer, layer], 6)
    with pytest.raises(FovealError, match="weights must have shape"):
        Network([layer], 8)
    with pytest.raises(FovealError, match="5 rows of features but 4"):
        Network([layer], 6)(np.zeros((5, 3)), np.zeros((4, 6)))
    with pytest.raises(FovealError, match="out must be"):
        Network([layer], 6)(np.zeros((5, 3)), np.zeros((5, 6)), workspace=np.empty(8, np.uint8))
