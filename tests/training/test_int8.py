import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from command_line import command

import foveal
from foveal import FovealError, kernels
from foveal.kernels import int8
from foveal.runtime.chain import read_chain
from foveal.training import int8_tuning, quantise
from foveal.training.checkpoint import Checkpoint


@pytest.fixture(scope="module")
def exported(shape_run, tmp_path_factory):
    path = tmp_path_factory.mktemp("int8") / "model.onnx"
    result = command("export", shape_run.path, "--out", path, "--int8")
    assert result.exit_code == 0, result.stderr
    return path, result.stdout


@pytest.fixture(scope="module")
def doubtful(shapes):
    """Blends of two shapes, for which a byte that differs would show in the probabilities."""
    images, _ = shapes(70, seed=3, size=32)
    return images[1:] // 2 + images[:-1] // 2


def plain(path, level=onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL, **feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.graph_optimization_level = 1, level
    return onnxruntime.InferenceSession(path, options).run(None, feeds)[0]


def test_both_forms_are_reported_and_the_file_is_small(exported, shape_run):
    path, printed = exported
    header, original, quantised, written = printed.splitlines()
    assert header.endswith("on 6 validation samples") and written == str(path)
    assert original.split()[0::2][:3] == ["float", "KB", "µs"] and quantised.endswith("100.00%")
    assert quantised.split()[1] == f"{path.stat().st_size / 1000:,.0f}"
    assert path.stat().st_size < 0.3 * (shape_run.path / "model.onnx").stat().st_size


def test_the_file_is_standard_and_no_pair_of_products_can_saturate(exported):
    model = onnx.load(exported[0])
    assert (model.ir_version, [(opset.domain, opset.version) for opset in model.opset_import]) == (8, [("", 18)])
    assert {node.domain for node in model.graph.node} == {""}
    tensors = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    makers = {node.output[0]: node for node in model.graph.node}
    layers = [node for node in model.graph.node if node.op_type in ("Conv", "Gemm")]
    assert len(layers) == 8
    for weights in (tensors[makers[node.input[1]].input[0]] for node in layers):
        assert weights.dtype == np.int8 and 2 * 255 * np.abs(weights.astype(int)).max() < 2**15


def test_every_way_of_running_it_agrees(exported, shape_run, doubtful):
    model, expected = foveal.load(exported[0]), plain(exported[0], image=doubtful)
    assert (expected.max(1) < 0.9).sum() > 20
    assert (model.chain is not None) == int8.is_fast()
    np.testing.assert_allclose(read_chain(model.session, model.info.chain, 32)(doubtful), expected, atol=1e-5)
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose([g.probabilities for g in pool.map(model.predict, doubtful)], expected, atol=1e-5)
    unfused = plain(exported[0], onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL, image=doubtful)
    assert np.abs(unfused - expected).mean() < 0.005
    assert np.abs(shape_run.model.probabilities(doubtful) - expected).mean() < 0.02


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_the_file_takes_any_picture(exported, shapes, channels):
    images, labels = shapes(2, seed=4, size=50)
    layout = {1: [0], 2: [0, 3], 3: [0, 1, 2], 4: [0, 1, 2, 3]}[channels]
    images = np.pad(images[:, 3:], [(0, 0), (0, 0), (0, 0), (0, 1)], constant_values=255).take(layout, 3)
    assert np.take(["disc", "ring", "stripe"], plain(exported[0], image=images).argmax(1)).tolist() == labels


def test_an_edited_graph_is_left_to_onnx_runtime_and_a_damaged_plan_refused(exported, tmp_path):
    model = onnx.load(exported[0])
    model.graph.node[-1].op_type = "LogSoftmax"
    onnx.save(model, tmp_path / "edited.onnx")
    assert foveal.load(tmp_path / "edited.onnx").chain is None

    model = foveal.load(exported[0])
    layers = model.info.chain["layers"]
    for change in ({"layers": layers[::-1]}, {"layers": layers[:1]}, {"chosen": [0]}, {"chosen": [7]}, {"zero": -1}):
        with pytest.raises(FovealError, match="damaged metadata"):
            read_chain(model.session, model.info.chain | change, 32)


def test_a_run_without_its_data_needs_some(shape_run, shape_folders, shapes, tmp_path):
    checkpoint = Checkpoint.load(shape_run.path)
    checkpoint.progress.source = (tmp_path / "gone").as_uri()
    checkpoint.save(tmp_path)
    for split in ("validation", "test"):
        shutil.copytree(shape_folders / "test", tmp_path / "only" / split)
    for data, message in [
        (None, "no longer at .*gone.*--data"),
        (tmp_path / "only", "no training"),
        (shapes(1), "too few"),
    ]:
        with pytest.raises(FovealError, match=message):
            foveal.export(tmp_path, tmp_path / "two.onnx", int8=True, data=data)
    model = foveal.load(foveal.export(tmp_path, tmp_path / "two.onnx", int8=True, data=shapes(9), classes="ring,disc"))
    assert model.labels == ["disc", "ring"] and model.info.chain["chosen"] == [0, 1]


def test_past_the_budget_it_fine_tunes_or_fails(shape_run, doubtful, tmp_path, monkeypatch):
    """The labels are the float model's own guesses, so that rounding can only lose."""
    data = np.concatenate([np.roll(doubtful, (y, x), (1, 2)) for y in range(-2, 2) for x in range(-2, 2)])
    data = data, np.take(shape_run.model.labels, shape_run.model.probabilities(data).argmax(1))
    monkeypatch.setattr(quantise, "LARGEST_WEIGHT", 1)  # a loss far greater than chance could undo
    monkeypatch.setattr(int8_tuning, "BATCH", 16)
    seen = []

    def export(steps, budget):
        monkeypatch.setattr(int8_tuning, "STEPS", steps)
        return foveal.export(shape_run.path, tmp_path / "a.onnx", int8=True, data=data, budget=budget, show=seen.append)

    with pytest.raises(FovealError, match=r"not written: int8 loses .* points, and --budget is 0"):
        export(steps=1, budget=0)
    assert not list(tmp_path.iterdir())
    assert export(steps=60, budget=seen[0].loss / 2).exists() and seen[1].loss < seen[0].loss


@pytest.mark.parametrize("kind", [None, "strokes"])
def test_a_sketch_model(doodle_run, write_doodles, tmp_path, kind):
    path = foveal.export(doodle_run.path, tmp_path / "model.onnx", int8=True, input=kind)
    files = sorted(write_doodles(tmp_path / "new", ["a", "b", "c", "d"], 3, seed=5).iterdir())
    lists = [json.loads(line)["drawing"] for file in files for line in file.read_text().splitlines()]
    model, drawings = foveal.load(path), foveal.Drawings.from_strokes(lists)
    expected = model.probabilities(drawings)
    np.testing.assert_allclose(expected, doodle_run.model.probabilities(drawings), atol=0.1)
    np.testing.assert_allclose([model.predict(drawing).probabilities for drawing in lists], expected, atol=1e-5)
    assert model.predict([]).blank
    if not kind:
        pictures = kernels.rasterize(drawings, 90, pen=3)[..., None]
        np.testing.assert_allclose(model.probabilities(pictures), plain(path, image=pictures), atol=1e-5)


@pytest.mark.parametrize(
    ("out", "options", "message"),
    [
        ("a.onnx", {"data": "x"}, "are for --int8"),
        ("a.yaml", {"int8": True}, "must end in .onnx"),
        ("a.onnx", {"int8": True, "budget": float("nan")}, "from 0 to 100"),
    ],
)
def test_bad_options(shape_run, tmp_path, out, options, message):
    with pytest.raises(FovealError, match=message):
        foveal.export(shape_run.path, tmp_path / out, **options)


def test_chosen_classes_pass_over_those_that_the_model_lacks(shape_run, shapes, tmp_path):
    images, labels = shapes(6)
    options = {"int8": True, "budget": 100, "data": (images, [name.replace("stripe", "bar") for name in labels])}
    path = foveal.export(shape_run.path, tmp_path / "two.onnx", classes="disc,ring", **options)
    assert foveal.load(path).labels == ["disc", "ring"]
    with pytest.raises(FovealError, match="none of the chosen"):
        foveal.export(shape_run.path, path, classes="stripe", **options)
