"""The write-ups' networks: their layers, their own settings, and their files."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import yaml
from command_line import command
from training_parts import new_task

import foveal
from foveal import Drawings, FovealError, kernels
from foveal.nn import recurrent, registry, sketch_inputs
from foveal.training import run
from foveal.training.checkpoint import Checkpoint

WORDS = ["circle", "cross", "triangle"]

# The weights of each convolution and dense layer but the last, from the sources' tables of output shapes.
WEIGHTS = {
    "lenet": [(6, 1, 5, 5), (16, 6, 5, 5), (120, 5 * 5 * 16), (84, 120)],
    "sermanet-ss": [(108, 1, 5, 5), (200, 108, 5, 5), (57, 5 * 5 * 200)],
    "sermanet-ms": [(108, 1, 5, 5), (108, 108, 5, 5), (57, 14 * 14 * 108 + 5 * 5 * 108)],
    "sketch-a-net": [
        *[(64, 1, 15, 15), (128, 64, 5, 5), (256, 128, 3, 3), (256, 256, 3, 3), (256, 256, 3, 3)],
        *[(512, 7 * 7 * 256), (512, 512)],
    ],
    "sketch-a-net-small": [
        *[(32, 1, 2, 2), (64, 32, 3, 3), (128, 64, 3, 3), (128, 128, 3, 3), (128, 128, 3, 3)],
        *[(256, 128), (256, 256), (256, 256)],
    ],
    "fashion-cnn": [(32, 1, 3, 3), (32, 32, 3, 3), (64, 32, 3, 3), (64, 64, 3, 3)],
    "doodle-cnn": [(32, 1, 3, 3), (64, 32, 3, 3), (128, 64, 3, 3), (256, 4 * 4 * 128), (128, 256)],
    "inception": [
        *[(32, 1, 3, 3), (32, 32, 1, 1), (32, 32, 3, 1), (32, 32, 1, 3), (32, 32, 3, 3), (128, 128, 3, 3)],
        (256, 4 * 4 * 128),
    ],
}


@pytest.fixture(scope="module")
def doodles(tmp_path_factory, write_doodles):
    return write_doodles(tmp_path_factory.mktemp("doodles"), WORDS, 20)


@pytest.mark.parametrize("name", WEIGHTS)
def test_the_file_has_the_sources_layers_and_passes_its_check(name, doodles, shape_folders, tmp_path):
    task, dataset = new_task(shape_folders if registry.find(name, "picture") else doodles, model=name)
    train = dataset.splits["train"]
    inputs, target = task.feeder(train)(train.rows[:: len(train) // 4], 0)
    task.loss(task.network.train()(*inputs), target).backward()  # which also gives the normalisation its averages
    assert all(weight.grad.any() for weight in task.network.parameters() if weight.ndim > 1)

    run.export_checkpoint(task, run.new_checkpoint(task, dataset), path := tmp_path / "a.onnx", run.ExportOptions())
    graph = onnx.load(path).graph
    shapes = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Flatten" and node.input[0] in shapes:
            shapes[node.output[0]] = shapes[node.input[0]][:2]
    layers = [node for node in graph.node if node.op_type in ("Conv", "Gemm")]
    assert [shapes[layer.input[1]] for layer in layers[:-1]] == WEIGHTS[name]


def test_a_models_own_settings_lie_between_the_defaults_and_the_users(shape_folders):
    recipe = new_task(shape_folders, model="sermanet-ss", augmentation={"rotation": 3})[0].recipe
    assert recipe.features == kernels.PictureFeatures(local_contrast=True, standardize=True, colour=False)
    assert (recipe.augmentation.rotation, recipe.augmentation.shift, recipe.augmentation.blur) == (3, 2 / 32, 0)
    with pytest.raises(FovealError, match="a size of 12 is too small"):
        new_task(shape_folders, model="sermanet-ms", size=12)


def test_a_models_schedule_follows_the_effort(tmp_path, write_doodles):
    data = write_doodles(tmp_path, WORDS, 1500)
    quick, standard, best = (
        new_task(data, model="fashion-cnn", effort=effort)[0].recipe.epochs for effort in ("quick", "standard", "best")
    )
    assert quick < standard < best and standard == round(registry.find("fashion-cnn", "sketch").views / 4500)


@pytest.fixture(scope="module", params=["lstm", "conv-lstm"])
def recurrent_run(request, doodles, tmp_path_factory):
    settings = {"batch_size": 27, "both_ways": request.param == "lstm"}
    return foveal.train(doodles, tmp_path_factory.mktemp("run"), model=request.param, epochs=3, config=settings)


def test_a_recurrent_model_learns_and_reads_every_point(recurrent_run):
    assert recurrent_run.metrics["accuracy"] == 1
    assert yaml.safe_load((recurrent_run.path / "config.yaml").read_text())["length"] < 20
    line = np.random.default_rng(0).uniform(0, 99, (2, 60)).cumsum(1)
    turned = np.concatenate([line[:, :40], line[:, :39:-1]], 1)
    assert np.ptp(recurrent_run.model.probabilities([[line.tolist()], [turned.tolist()]]), axis=0).max() > 1e-3
    with pytest.raises(FovealError, match="only strokes"):
        recurrent_run.model.predict(np.zeros((9, 9), np.uint8))


@pytest.mark.parametrize(("count", "length"), [(1, 1), (2, 13), (7, 13), (1, 300)])
def test_padding_anywhere_never_changes_an_answer(recurrent_run, count, length):
    session, rng = onnxruntime.InferenceSession(recurrent_run.path / "model.onnx"), np.random.default_rng(length)
    batch, alone = np.full((count + 1, length + 5, 3), [np.nan, 1e30, -1], np.float32), []
    for row, points in zip(batch, [length, *rng.integers(1, length + 1, count - 1)], strict=False):
        marks = (rng.random(points) > 0.2) * (np.arange(points) > 0)
        drawing = np.column_stack([rng.normal(0, 9, (points, 2)).cumsum(0), marks]).astype(np.float32)
        row[np.sort(rng.choice(len(row), points, replace=False))] = drawing
        alone += list(session.run(None, {"points": drawing[None]})[0])
    together = session.run(None, {"points": batch})[0]
    np.testing.assert_allclose(together, [*alone, np.zeros(3)], atol=1e-5)  # the last row is blank
    np.testing.assert_allclose(together[:-1].sum(1), 1, atol=1e-5)


def test_a_graph_that_minds_padding_leaves_no_file(recurrent_run, tmp_path, monkeypatch):
    monkeypatch.setattr(
        recurrent, "sequences", lambda points: torch.cat([sketch_inputs.fitted(points, 1), points[..., 2:]], 2)
    )
    with pytest.raises(FovealError, match="was not written"):
        foveal.export(recurrent_run.path, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_batches_of_sequences_are_whole_and_alike_in_length(doodles):
    task, dataset = new_task(doodles, model="lstm", batch_size=7)
    train = dataset.splits["train"]
    order, feed = task.order(train, 1), task.feeder(train)
    assert len(set(order)) == len(order) == 56 and not np.array_equal(order, task.order(train, 2))
    lengths = [feed(rows, 1).inputs[0].shape[1] for rows in order.reshape(-1, 7)]
    assert min(lengths) == 4 and max(lengths) == 16


def test_a_recurrent_model_needs_strokes_and_can_be_inspected(doodles, shape_folders, tmp_path):
    with pytest.raises(FovealError, match="lstm reads strokes"):
        foveal.train(shape_folders, tmp_path / "run", model="lstm", kind="sketch")
    foveal.inspect(doodles, page := tmp_path / "page.html", config={"model": "lstm"})
    assert "data:image/png" in page.read_text() and not (tmp_path / "run").exists()


def test_models_lists_each_name_with_its_input_and_size(recurrent_run):
    listed = json.loads(command("models", "--json").stdout)
    rows = {(row["name"], row["input"]): row for row in listed}
    assert len(rows) == len(registry.models()) and all(row["summary"] for row in listed)
    assert rows["svm", "sketch"]["parameters"] is None and rows["sketch-a-net", "sketch"]["side"] == 225
    name = Checkpoint.load(recurrent_run.path).progress.recipe["model"]
    assert rows[name, "strokes"]["parameters"] == recurrent_run.metrics["parameters"] + (10 - 3) * 129


def test_a_blank_drawing_in_the_data_does_not_fail_a_recurrent_export(tmp_path):
    drawings = Drawings.from_strokes([[], *([[[0, 9, i], [0, i, 9]]] for i in range(5))])
    result = foveal.train((drawings, [0, 1] * 3), tmp_path, model="lstm", epochs=1, config={"validation_share": 0})
    assert result.model.predict([]).blank
