"""Writing a trained network as one ONNX file, once it is shown to give the same answers."""

import io
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from foveal import __version__
from foveal.errors import FovealError
from foveal.runtime.metadata import IR_VERSION, OPSET, ModelInfo
from foveal.runtime.session import Session
from foveal.training.checkpoint import Checkpoint
from foveal.training.task import AnyTask, ExportOptions

TOLERANCE = 1e-3


def to_onnx(
    module: nn.Module, inputs: Mapping[str, tuple[Tensor, dict[int, str]]], output: tuple[str, Sequence[int | str]]
) -> onnx.ModelProto:
    """Trace `module`. Each input has an example and names for its free axes; the output has a name and a shape."""
    file, (output_name, output_shape) = io.BytesIO(), output
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the check that follows is a better judge than the tracer's doubts
        torch.onnx.export(
            module.eval(),
            tuple(example for example, _ in inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=[output_name],
            dynamic_axes={name: axes for name, (_, axes) in inputs.items()},
            opset_version=OPSET,
            dynamo=False,  # the other exporter fixes a recurrent network's length, and takes seconds to load
        )
    model = onnx.load_model_from_string(file.getvalue())
    model.graph.output[0].CopyFrom(
        onnx.helper.make_tensor_value_info(output_name, onnx.TensorProto.FLOAT, output_shape)
    )
    return model


def checked_session(task: AnyTask, checkpoint: Checkpoint, path: Path, options: ExportOptions) -> Session:
    """The file for `path`, not yet written, if ONNX Runtime reproduces the network on each of the task's checks."""
    calibration = checkpoint.progress.calibration
    examples = {name: tensor.numpy() for name, tensor in checkpoint.examples.items()}
    if options.input not in (None, *task.other_inputs):
        raise FovealError(f"a {task.kind} model cannot be exported with {options.input!r} as its input")
    task.network.cpu().eval()
    with torch.no_grad():
        graph = task.graph(calibration, examples, options)
        checks = list(graph.checks)
    # Only the recipe: where the data was, and how it was chosen and split, is nobody else's business.
    training = {key: value for key, value in task.settings().items() if key not in ("data", "split_seed")}
    training["temperature"] = calibration.temperature
    info = ModelInfo(
        kind=task.kind,
        classes=graph.classes,
        input=graph.contract,
        unsure_below=calibration.unsure_below,
        training=training,
    )
    model = graph.model
    model.ir_version, model.producer_name, model.producer_version = IR_VERSION, "foveal", __version__
    onnx.helper.set_model_props(model, info.properties())
    onnx.checker.check_model(model)

    session = Session(model.SerializeToString(), path)
    for feeds, expected in checks:
        actual = session.run(feeds)
        error = np.abs(actual - expected).max(initial=0) if actual.shape == expected.shape else np.inf
        if not error <= TOLERANCE:
            shapes = ", ".join(f"{name} {list(array.shape)}" for name, array in feeds.items())
            raise FovealError(f"{path} was not written: on {shapes} it differs from the trained network by {error:.2g}")
    return session
