import pytest
import torch
from torch import nn

from foveal.nn.blocks import MOMENTUM, ConvBlock, for_inference
from foveal.nn.registry import builder


def twins(channels, pool):
    """A block, and the same thing from torch's own layers."""
    torch.manual_seed(0)
    block, norm = ConvBlock(3, channels, pool=pool), nn.BatchNorm2d(channels, momentum=MOMENTUM)
    block.bias.data.normal_(0, 0.5)
    norm.bias.data.copy_(block.bias)
    norm.running_var.copy_(block.variance)
    return block, nn.Sequential(block.conv, nn.MaxPool2d(2) if pool else nn.Identity(), norm, nn.ReLU()), norm


@pytest.mark.parametrize("pool", [False, True])
@pytest.mark.parametrize(("channels", "sides"), [(16, (6, 8)), (48, (10, 13)), (16, (7, 9)), (10, (6, 8))])
@pytest.mark.parametrize("bfloat16", [False, True])
def test_a_training_step_matches_torch(isa, pool, channels, sides, bfloat16):
    block, reference, norm = twins(channels, pool)
    x = torch.randn(5, 3, *sides, requires_grad=True)
    results = []
    for module, bias in ((block, block.bias), (reference, norm.bias)):
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            out = module(x).float()
        weights = torch.linspace(-1, 2, out.numel()).sin().reshape(out.shape)
        results.append([out, *torch.autograd.grad((out * weights).sum(), [x, block.conv.weight, bias])])
    results[0] += [block.mean, block.variance]
    results[1] += [norm.running_mean, norm.running_var]
    for actual, expected in zip(*results, strict=True):
        assert (actual - expected).norm() < expected.norm() * (0.08 if bfloat16 else 1e-4)


def test_frozen_filters_still_pass_the_gradient_on():
    block, reference, _ = twins(16, False)
    block.conv.requires_grad_(False)
    x = torch.randn(5, 3, 6, 6, requires_grad=True)
    actual, expected = (torch.autograd.grad(module(x).sin().sum(), x) for module in (block, reference))
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("pool", [False, True])
def test_one_step_is_enough_to_evaluate_and_folding_changes_nothing(pool):
    network, x = nn.Sequential(twins(16, pool)[0]), torch.randn(200, 3, 8, 8) / 10
    trained = network(x)
    torch.testing.assert_close(network.eval()(x), trained, atol=0.01, rtol=0.01)
    torch.testing.assert_close(for_inference(network)(x), network(x), atol=1e-4, rtol=1e-4)


def test_divergence_is_not_hidden(isa):
    assert twins(16, True)[0](torch.full((2, 3, 4, 4), torch.nan)).isnan().all()


@pytest.mark.parametrize("name", ["small", "medium"])
@pytest.mark.parametrize("size", [8, 16, 32, 45, 128])
def test_networks_take_any_size_and_leave_no_tensor_on_the_cpu(name, size):
    network = builder(name, "picture")(4, size, 7).to("meta")
    logits = network(torch.empty(2, 4, size, size, device="meta"))
    logits.sum().backward()
    assert logits.shape == (2, 7) and all(weight.grad.is_meta for weight in network.parameters())


@pytest.mark.parametrize("sides", [(5, 4), (4, 7), (3, 3)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_pooling_passes_over_an_odd_edge_exactly(isa, sides, dtype):
    block, _, _ = twins(16, True)
    block.conv = nn.Identity()
    block._can_convolve = lambda x: False
    x = torch.randn(5, 16, *sides).to(dtype).requires_grad_()
    whole, cropped = block(x), block(x[:, :, : sides[0] // 2 * 2, : sides[1] // 2 * 2])
    weights = torch.randn_like(whole)
    assert torch.equal(whole, cropped)
    assert torch.equal(*(torch.autograd.grad(out, x, weights)[0] for out in (whole, cropped)))
