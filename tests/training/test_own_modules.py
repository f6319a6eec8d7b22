"""A user's own torch module, from training to a second export."""

import numpy as np
import pytest
import torch
from torch import nn
from training_parts import interrupted

import foveal
from foveal import FovealError
from foveal.training.checkpoint import Checkpoint

SETTINGS = {"config": {"size": 16, "batch_size": 9, "learning_rate": 0.01}, "epochs": 8, "device": "cpu"}


class Mine(nn.Module):
    def __init__(self, classes=3, channels=3):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.head = nn.Conv2d(channels, 8, 4, 4), nn.Linear(8 * 4 * 4, classes)

    def forward(self, x):
        return self.head(self.conv(x).relu().view(x.size(0), -1))


@pytest.fixture(scope="module")
def trained(shape_folders, tmp_path_factory):
    return foveal.train(shape_folders, tmp_path_factory.mktemp("run"), model=(module := Mine()), **SETTINGS), module


def test_it_learns_and_is_left_with_its_weights_and_no_other_change(trained):
    result, module = trained
    assert result.metrics["accuracy"] > 0.9
    torch.testing.assert_close(module.state_dict(), Checkpoint.load(result.path).network)
    assert module.training and not module._forward_pre_hooks


def test_export_and_from_need_the_module_again(trained, shape_folders, shapes, shape_run, tmp_path):
    first, images = trained[0], shapes(2, seed=5)[0]
    with pytest.raises(FovealError, match="keeps no code"):
        foveal.export(first.path, tmp_path / "again.onnx")
    with pytest.raises(FovealError, match="keeps no code"):
        foveal.train(shape_folders, tmp_path / "on", from_=first.path)
    with pytest.raises(FovealError, match="do not fit"):
        foveal.export(first.path, tmp_path / "again.onnx", module=nn.Sequential(nn.Flatten(), nn.LazyLinear(3)))
    with pytest.raises(FovealError, match="model is small"):
        foveal.export(shape_run.path, tmp_path / "again.onnx", module=Mine())
    assert not list(tmp_path.iterdir())

    again = foveal.load(foveal.export(first.path, tmp_path / "again.onnx", module=Mine()))
    np.testing.assert_array_equal(again.probabilities(images), first.model.probabilities(images))
    still = {"epochs": 1, "config": {"learning_rate": 0}, "classes": ["disc", "ring"]}
    foveal.train(shape_folders, tmp_path / "on", model=(fewer := Mine(2)), from_=first.path, **still)
    assert fewer.conv.weight.equal(trained[1].conv.weight)


def test_a_resumed_run_ends_as_an_unbroken_one(trained, shape_folders, tmp_path):
    with interrupted(step=5):
        foveal.train(shape_folders, tmp_path, model=(module := Mine()), **SETTINGS)
    assert module.head.weight.equal(Mine().head.weight)
    with pytest.raises(FovealError, match="keeps no code"):
        foveal.train(shape_folders, tmp_path, resume=True)
    foveal.train(shape_folders, tmp_path, model=module, resume=True, device="cpu")
    assert module.head.weight.equal(trained[1].head.weight)


def test_it_can_learn_sketches(tmp_path, write_doodles):
    data = write_doodles(tmp_path / "data", ["circle", "cross", "triangle"], 12)
    result = foveal.train(data, tmp_path / "run", model=Mine(channels=1), **SETTINGS)
    assert result.model.predict([[[0, 9], [0, 9]], [[0, 9], [9, 0]]]).label == "cross"


class Halved(Mine):
    def forward(self, x):
        return super().forward(torch.cat([-x, x], 1).split(3, 1)[1])


def test_a_layer_after_a_split_can_be_int8(trained, shapes, tmp_path):
    model = foveal.load(foveal.export(trained[0].path, tmp_path / "int8.onnx", module=Halved(), int8=True, budget=100))
    images = shapes(2, seed=5)[0]
    np.testing.assert_allclose(model.probabilities(images), trained[0].model.probabilities(images), atol=0.05)


class Spectral(Mine):
    def forward(self, x):
        return super().forward(torch.fft.fft2(x).abs())


class FixedBatch(Mine):
    def forward(self, x):
        return torch.cat([Mine.forward(self, x[i : i + 1]) for i in range(len(x))])


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (Mine, "an instance of torch.nn.Module"),
        (nn.Flatten(), "no weights"),
        (Mine(classes=5), r"logits \[2, 3\] for 3 classes, not \[2, 5\]"),
        (Mine(channels=1), r"cannot take float32 \[2, 3, 16, 16\]"),
        (Spectral(), "cannot be exported"),
        (FixedBatch(), "cannot be exported"),
    ],
)
def test_an_unfit_module_is_refused_before_training(module, message, shape_folders, tmp_path):
    with pytest.raises(FovealError, match=message):
        foveal.train(shape_folders, tmp_path / "run", model=module, **SETTINGS)
    assert not (tmp_path / "run").exists()
