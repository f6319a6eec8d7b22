import numpy as np
import pytest
import torch

from foveal.kernels.graph import Network
from foveal.mesh.structure import LayerPlan
from foveal.nn.graph import GraphNetwork

PLANS = [
    LayerPlan(9, "selu", kernel_initializer="lecun_normal"),
    LayerPlan(9, "relu", dilation=4, kernel_initializer="identity"),
    LayerPlan(6, "softmax", "DepthwiseSeparableGraphConvolution", use_bias=False),
    LayerPlan(4, "sigmoid", "Dense"),
]


@pytest.fixture
def inputs():
    torch.manual_seed(0)
    return torch.rand(200, 3), torch.randint(200, (200, 6), dtype=torch.int32)


def test_the_fused_and_tensor_forms_agree(inputs):
    network, results = GraphNetwork(PLANS, 6, conditioned=True), []
    for fused in (True, False):
        out = network(*inputs, fused=fused)
        results.append([out, *torch.autograd.grad(out.square().sum(), list(network.parameters()))])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_folded_layers_give_the_networks_answers_and_can_be_trained_on(inputs):
    network = GraphNetwork(PLANS, 6, conditioned=True)
    with torch.no_grad():
        np.testing.assert_allclose(Network(network.layers(), 6)(*inputs), network.activate(network(*inputs)), atol=1e-5)
        torch.testing.assert_close(GraphNetwork.of(network.layers(), 6)(*inputs), network(*inputs))


def test_a_depthwise_layer_sums_slots_within_each_channel_first(inputs):
    features, neighbours = inputs
    network = GraphNetwork([LayerPlan(5, op="DepthwiseSeparableGraphConvolution")], 6)
    layer, gathered = network.head, torch.cat([features[:, None], features[neighbours]], 1)
    torch.testing.assert_close(network(*inputs), (gathered * layer.depthwise).sum(1) @ layer.weight.T)


@pytest.mark.parametrize(
    ("rule", "variance"), [("lecun_normal", 1 / 448), ("he_uniform", 2 / 448), ("glorot_uniform", 2 / 512)]
)
def test_initialisers_have_keras_variances(inputs, rule, variance):
    network = GraphNetwork([LayerPlan(64), LayerPlan(64, kernel_initializer=rule)], 6)
    assert network.head.weight.var().item() == pytest.approx(variance, rel=0.03)


def test_a_step_stays_on_another_device(inputs):
    network = GraphNetwork(PLANS, 6).to("meta")
    network(*(tensor.to("meta") for tensor in inputs)).sum().backward()
    assert all(parameter.grad.is_meta for parameter in network.parameters())
