"""The accelerator's path, held to the CPU's. Most tests run it on the CPU, and again on CUDA where there is one."""

import copy
from itertools import islice
from unittest import mock

import numpy as np
import pytest
import torch
from ball_frames import CLASSIFICATION, SEEKER, write_data
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from training_parts import interrupted, new_task

import foveal
from foveal import FovealError
from foveal.data import formats
from foveal.data.dataset import ReadOptions
from foveal.losses import _fused
from foveal.nn import blocks, graph, sketch_changes
from foveal.training import devices, feeding, loop, optimisers, replay
from foveal.training.checkpoint import Checkpoint
from foveal.training.feeding import Order
from foveal.training.steps import Stepper

CPU, META = torch.device("cpu"), torch.device("meta")
PICTURE_CHANGES = {"extreme": 0.3, "overlay": 0.5, "erase": 0.5, "blur": 0.5, "sharpen": 0.3}
JITTER = {"drop": 0.3, "bend": 0.2, "stretch": 0.2, "shear": 0.2, "rotation": 30, "scale": 0.4, "shift": 0.2}
SKETCH = {"size": 24, "augmentation": JITTER | {"mirror": 0.5, "pen": 0.8}}
CASES = {
    "pictures": (
        "pictures",
        {"model": "small", "size": 24, "augmentation": PICTURE_CHANGES, "mirror": {"disc": "ring"}, "distractors": 0.2},
    ),
    "grey": (
        "pictures",
        {"model": "small", "size": 9, "features": {"colour": False, "standardize": True}, "optimiser": "adamw"}
        | {"loss": "focal", "balance": "batch"},
    ),
    "drawings": ("drawings", SKETCH | {"model": "doodle-small", "balance": "classes"}),
    "bitmaps": ("bitmaps", SKETCH | {"model": "sketch"}),
    "mesh": ("frames", {"model": "dilated-small", "batch_size": 2}),
    "seeker": ("targets", {"model": "seeker", "batch_size": 2}),
}


class Watcher(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls):
        return False  # which would import it, for seconds


class Tape(Watcher):
    """Stands in for a CUDA graph: the same operators with the same numbers, on the same tensors, and no Python."""

    def __call__(self, work):
        self.calls, self.before = [], {}
        with self:
            work()
        for tensor, values in reversed(self.before.values()):  # recording is not meant to do the work
            tensor.data.copy_(values)
        return lambda calls=self.calls: self.play(calls)

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        assert operator is not torch.ops.aten._local_scalar_dense.default, "the host would wait for this value"
        for argument, declared in zip(arguments, operator._schema.arguments, strict=False):
            for tensor in tree_leaves(argument) if declared.is_write else ():
                self.before.setdefault(id(tensor), (tensor, tensor.clone()))
        result = operator(*arguments, **options or {})
        self.calls.append((operator, arguments, options or {}, result))
        return result

    @torch.no_grad()
    def play(self, calls):
        made = {}

        def current(tensor):
            return made.get(id(tensor), tensor)

        for operator, arguments, options, recorded in calls:
            arguments, options = tree_map_only(torch.Tensor, current, (arguments, options))
            result = operator(*arguments, **options)
            made.update({id(old): new for old, new in zip(tree_leaves(recorded), tree_leaves(result), strict=True)})


class StaysOnMeta(Watcher):
    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        tensors = [leaf for leaf in tree_leaves((arguments, options)) if isinstance(leaf, torch.Tensor)]
        assert all(tensor.is_meta for tensor in tensors), f"{operator} takes a tensor from the host"
        return operator(*arguments, **options or {})


@pytest.fixture
def as_accelerator(monkeypatch):
    """Has any device do what a GPU does, without the kernels that only the CPU has."""
    monkeypatch.setattr(devices, "is_accelerator", lambda device: True)
    monkeypatch.setattr(devices, "room_for_data", lambda device: 1 << 30)
    monkeypatch.setattr(replay, "Recorder", Tape)
    monkeypatch.setattr(blocks.ConvBlock, "_can_convolve", lambda *_: False)
    monkeypatch.setattr(blocks.ConvBlock, "_can_fuse", lambda *_: False)
    monkeypatch.setattr(graph, "FusedGraph", graph.TensorGraph)
    monkeypatch.setattr(_fused, "holds_values", lambda tensor: False)
    monkeypatch.setattr("foveal.losses.focal.holds_values", lambda tensor: False)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    if request.param == "cpu":
        request.getfixturevalue("as_accelerator")
    return devices.choose_device(request.param)


@pytest.fixture(autouse=True)
def little_clutter(monkeypatch):
    monkeypatch.setattr("foveal.training.clutter.MOST", 14)


@pytest.fixture(scope="module")
def sources(tmp_path_factory, shapes, write_doodles):
    root = tmp_path_factory.mktemp("sources")
    drawings = write_doodles(root / "drawings", ["circle", "cross", "triangle"], 16)
    with open(drawings / "cross.ndjson", "a") as file:
        file.write('{"drawing": [[[5], [5]]]}\n{"drawing": [[[0, 255], [0, 9]], [[80], [200]]]}\n')
    split = formats.read(drawings, ReadOptions()).splits["train"]
    (root / "bitmaps").mkdir()
    for label in range(3):
        bitmaps = foveal.kernels.rasterize(split.samples.drawings, indices=np.flatnonzero(split.labels == label))
        np.save(root / "bitmaps" / f"{label}.npy", bitmaps.reshape(len(bitmaps), -1))
    labels = {"frames": CLASSIFICATION, "targets": SEEKER}
    frames = {name: write_data(root / name, {"training": 6, "validation": 1}, label) for name, label in labels.items()}
    return {"pictures": shapes(16), "drawings": drawings, "bitmaps": root / "bitmaps", **frames}


def prepared_task(data, settings):
    torch.manual_seed(0)
    task, dataset = new_task(data, **{"epochs": 3, "batch_size": 8} | settings)
    task.prepare(dataset.splits["train"])
    return task, dataset.splits["train"]


@pytest.fixture
def case(request, sources):
    source, settings = CASES[request.param]
    return prepared_task(sources[source], settings)


def assert_same_batches(task, train, device, orders):
    feed, feeder = task.feeder(train), task.device_feeder(train, device, 1 << 30)
    for order, made in zip(orders, feeding._made_in_bulk(feeder._replace(bulk=30), orders, device), strict=True):
        expected = feed(*order)
        places = np.argsort(order.rows < 0, kind="stable")  # the CPU puts scenes last
        assert torch.equal(made.target.cpu()[places], expected.target)
        errors = (made.inputs[0].cpu()[places] - expected.inputs[0]).abs()
        # A byte may round the other way, which local contrast then amplifies.
        assert errors.mean() < 1e-3 and errors.max() < (0.3 if task.kind == "picture" else 1.01 / 255)
        assert made.inputs[0].is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("case", ["pictures", "grey", "drawings", "bitmaps"], indirect=True)
def test_batches_made_on_the_device_are_the_kernels(case, device, monkeypatch):
    monkeypatch.setattr(sketch_changes, "PIXELS_AT_ONCE", 1 << 16)
    assert_same_batches(*case, device, list(loop._orders(*case, range(3, 15), per_epoch=5)))


@pytest.mark.parametrize("name", ["formats/gtsrb-kaggle", "formats/quickdraw/raw", "quickdraw14"])
def test_batches_of_real_data_are_the_kernels(name, device, real_data):
    task, train = prepared_task(real_data(name), {"epochs": 30})
    assert_same_batches(task, train, device, [Order(task.order(train, 0)[:100], 0)])


@pytest.mark.parametrize("case", ["pictures", "bitmaps"], indirect=True)
def test_data_that_does_not_fit_streams_from_the_kernels(case, device, monkeypatch):
    monkeypatch.setattr(devices, "room_for_data", lambda device: 1000)
    (task, train), orders = case, list(loop._orders(*case, range(6), per_epoch=5))
    for order, batch in zip(orders, feeding.batches(task, train, iter(orders), device), strict=True):
        assert batch.target.device == device
        assert torch.equal(batch.inputs[0].cpu(), task.feeder(train)(*order).inputs[0])


@pytest.mark.parametrize("case", ["drawings"], indirect=True)
def test_a_device_that_draws_wrongly_is_not_used(case, device, monkeypatch, capsys):
    right = sketch_changes.rasterize
    monkeypatch.setattr(sketch_changes, "rasterize", lambda *arguments: right(*arguments).roll(1, 3))
    (task, train), order = case, Order(np.arange(8), 0)
    (batch,) = feeding.batches(task, train, iter([order]), device)
    assert torch.equal(batch.inputs[0].cpu(), task.feeder(train)(*order).inputs[0])
    assert "differ from the CPU's" in capsys.readouterr().err


@pytest.mark.parametrize("case", ["mesh", "seeker"], indirect=True)
def test_padding_a_mesh_changes_no_gradient(case):
    task, train = case
    plain = task.feeder(train)(np.arange(3), 0)
    padded = task.padded(plain)
    assert len(padded.target) > len(plain.target)
    gradients = [
        torch.autograd.grad(task.loss(task.network(*inputs), target), list(task.network.parameters()))
        for inputs, target in (plain, padded)
    ]
    torch.testing.assert_close(*gradients)


@pytest.mark.cuda
@pytest.mark.parametrize("case", CASES, indirect=True)
def test_the_gpus_loss_and_gradients_are_the_kernels(case):
    (task, train), results = without_dropout(case), []
    for device in (CPU, devices.choose_device("cuda")):
        inputs, target = feeding.moved(task.feeder(train)(train.rows[:32], 0), device)
        loss = task.loss(task.network.to(device)(*inputs), target)
        gradients = torch.autograd.grad(loss, list(task.network.parameters()))
        results.append((loss.item(), torch.cat([gradient.flatten() for gradient in gradients]).cpu()))
    (expected_loss, expected), (loss, gradient) = results
    assert loss == pytest.approx(expected_loss, rel=0.01)
    assert torch.cosine_similarity(gradient, expected, 0) > 0.98  # cuDNN rounds to TF32
    assert 0.95 < gradient.norm() / expected.norm() < 1.05


def without_dropout(case):
    for module in case[0].network.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0
    return case


def weights(task):
    return torch.cat([weight.detach().flatten() for weight in task.network.parameters()])


@pytest.mark.parametrize("case", CASES, indirect=True)
def test_replayed_steps_are_plain_steps(case, device, monkeypatch):
    """Rounding grows from step to step, so each step starts from the same state."""
    task, train = without_dropout(case)
    monkeypatch.setattr(replay, "WARM_UP", 1)
    with replay.own_stream(device):
        task.network.to(device)
        twin = copy.copy(task)
        twin.network = copy.deepcopy(task.network)
        replayed, plain = Stepper(task, device, 7), Stepper(twin, device, 7)
        plain.take = plain._take_at_rates
        orders = [Order(train.rows[: 2 + step % 2], epoch=step) for step in range(6)]
        for step, batch in enumerate(feeding.batches(task, train, iter(orders), device)):
            before = weights(task)
            twin.network.load_state_dict(task.network.state_dict())
            plain.optimiser.restore(replayed.optimiser.state)
            replayed(batch, step)
            plain(batch, step)
            error, change = (weights(task) - weights(twin)).norm(), (weights(twin) - before).norm()
            assert error < (0.1 if device.type == "cuda" else 1e-6) * change
        torch.testing.assert_close(replayed.losses, plain.losses, rtol=1e-2, atol=0)
        torch.testing.assert_close(list(task.network.buffers()), list(twin.network.buffers()), rtol=1e-2, atol=1e-3)
    assert replayed.take.recordings


@pytest.mark.parametrize("case", CASES, indirect=True)
def test_a_step_on_meta_takes_nothing_from_the_host(case, as_accelerator, monkeypatch):
    task, train = case
    monkeypatch.setattr(replay, "Recorder", lambda: None)
    batch = feeding.moved(task.padded(task.feeder(train)(train.rows[:4], 0)), META)
    if feeder := task.device_feeder(train, META, 1 << 30):
        draws = tree_map_only(torch.Tensor, lambda x: x.to(META), feeder.draw(train.rows[:4], 0))
        with StaysOnMeta():
            batch = feeder.apply(*draws)
    task.network.to(META)
    stepper = Stepper(task, META, 2)
    stepper(batch, 0)
    with StaysOnMeta():
        stepper(batch, 1)
    assert {tensor.device for tensor in stepper.optimiser.state.values()} == {META}


@pytest.mark.cuda
@pytest.mark.parametrize("case", CASES, indirect=True)
def test_no_step_waits_for_the_gpu(case):
    (task, train), device = case, devices.choose_device("cuda")
    with replay.own_stream(device):
        task.network.to(device)
        stepper, orders = Stepper(task, device, 12), (Order(train.rows[:4], epoch) for epoch in range(12))
        stepper.take = stepper._take_at_rates  # recording would wait, once
        coming = enumerate(feeding.batches(task, train, orders, device))
        for step, batch in islice(coming, 2):
            stepper(batch, step)
        torch.cuda.set_sync_debug_mode("error")
        try:
            for step, batch in coming:
                stepper(batch, step)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert stepper.losses.isfinite().all()


@pytest.mark.parametrize("name", ["muon", "adamw"])
def test_the_optimiser_with_rates_on_the_device_is_the_cpus(name, sources, device, monkeypatch):
    monkeypatch.setattr(optimisers, "has_bfloat16", lambda device: False)
    monkeypatch.setattr(optimisers, "STACKED_SIDES", (64, 300))
    task, _ = prepared_task(sources["pictures"], {"model": "small", "optimiser": name})
    there = optimisers.optimiser_for(copy.deepcopy(task.network).to(device), task.recipe)
    here = task.optimiser()
    for step in range(3):
        for ours, theirs in zip(here.parameters.values(), there.parameters.values(), strict=True):
            ours.grad = torch.randn_like(ours)
            theirs.grad = ours.grad.to(device)
        here.step(step, 5)
        there.update(optimisers.Rates(*torch.tensor(there.rates(step, 5), device=device)))
    torch.testing.assert_close(there.parameters, here.parameters, check_device=False)


def test_other_peoples_modules_are_not_replayed(sources):
    class Own(nn.ReLU):
        pass

    network = prepared_task(sources["pictures"], {"model": "small"})[0].network
    assert replay.can_replay(network) and not replay.can_replay(nn.Sequential(network))
    for stranger in (Own(), nn.LSTM(2, 2)):
        network.extra = stranger
        assert not replay.can_replay(network)


def test_a_run_on_the_device_learns_and_goes_on_on_the_cpu(shape_folders, tmp_path, device, monkeypatch):
    config = {"model": "small", "size": 12, "batch_size": 16}
    with interrupted(step=30):
        foveal.train(shape_folders, tmp_path, epochs=12, config=config, device=str(device))
    assert Checkpoint.load(tmp_path).progress.history[-1]["validation_accuracy"] > 0.6
    monkeypatch.undo()
    assert foveal.train(shape_folders, tmp_path, resume=True, device="cpu").metrics["accuracy"] > 0.9


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("source", "settings", "score", "least"),
    [
        ("pictures", {"epochs": 40}, "accuracy", 0.9),
        ("pictures", {"epochs": 40, "optimiser": "adamw", "loss": "focal"}, "accuracy", 0.9),
        ("drawings", {"epochs": 40, "model": "doodle"}, "accuracy", 0.8),
        ("drawings", {"epochs": 40, "model": "lstm"}, "accuracy", 0.8),
        ("bitmaps", {"epochs": 40}, "accuracy", 0.8),
        ("frames", {"epochs": 30, "model": "dilated-small", "batch_size": 2}, "mean_iou", 0.7),
        ("frames", {"epochs": 60, "model": "dilated-small", "batch_size": 2, "optimiser": "adam"}, "mean_iou", 0.7),
    ],
)
def test_a_run_on_cuda_predicts_on_the_cpu(sources, source, settings, score, least, tmp_path, capsys):
    metrics = foveal.train(sources[source], tmp_path, config={"batch_size": 8} | settings, device="cuda").metrics
    assert metrics[score] >= least
    assert "differ from the CPU's" not in capsys.readouterr().err


def test_running_out_of_memory_is_a_short_error(sources, tmp_path):
    with (
        mock.patch.object(Stepper, "__call__", side_effect=torch.OutOfMemoryError),
        pytest.raises(FovealError, match="batch_size"),
    ):
        foveal.train(sources["pictures"], tmp_path, epochs=1, device="cpu")
