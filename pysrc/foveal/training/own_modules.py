"""Training a user's own torch module. It is code, so a run keeps only its weights."""

import copy
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from foveal.data.dataset import Dataset
from foveal.errors import FovealError
from foveal.saving import MODEL_FILE
from foveal.training.checkpoint import Checkpoint
from foveal.training.export import checked_session
from foveal.training.recipe import Effort, Settings
from foveal.training.task import AnyTask, ExportOptions
from foveal.yaml_files import merged

OWN = "own"  # what a recipe calls such a model

# Muon's rates suit only layers that are normalised afterwards.
SETTINGS: Settings = {"optimiser": "adamw", "learning_rate": 0.003, "weight_decay": 0.05, "label_smoothing": 0.1}
FOR_PICTURES: Settings = {"augmentation": {"colourless": 0}}


def _usual_input(channels: int, _network: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    """Colour without the luma before it, in torch's usual memory order, which `view` depends on."""
    return inputs[0][:, -channels:].clone(memory_format=torch.contiguous_format)


def own_task(base: type[AnyTask], module: object) -> type[AnyTask]:
    """The task `base`, with a copy of `module` for its network."""
    if not isinstance(module, nn.Module):
        raise FovealError(f"a model must be a name or an instance of torch.nn.Module, not {type(module).__name__}")
    if base.kind == "mesh":
        raise FovealError("a module of your own can learn pictures or sketches; for a mesh, list `layers` in a config")
    original: nn.Module = module

    class OwnTask(base):  # type: ignore[valid-type, misc]
        @classmethod
        def defaults(cls, dataset: Dataset, effort: Effort, chosen: Settings) -> Settings:
            particular = FOR_PICTURES if cls.kind == "picture" else {}
            return merged(base.defaults(dataset, effort, chosen), SETTINGS, particular)

        def build_network(self) -> nn.Module:
            channels = 3 if self.kind == "picture" and self.recipe.features.colour else 1
            network = copy.deepcopy(original).cpu()
            network.register_forward_pre_hook(partial(_usual_input, channels))
            _check_shapes(network, [2, channels, self.recipe.size, self.recipe.size], len(self.classes))
            return network

    return OwnTask


def _check_shapes(network: nn.Module, shape: list[int], classes: int) -> None:
    """This also gives lazy layers their shapes."""
    if not any(weight.requires_grad for weight in network.parameters()):
        raise FovealError("the module has no weights to train")
    try:
        with torch.no_grad():
            output: Any = network.eval()(torch.zeros(shape))
    except (RuntimeError, ValueError) as error:
        raise FovealError(
            f"the module cannot take float32 {shape}: {error}. The settings `size` and `features` choose that shape"
        ) from error
    if not isinstance(output, Tensor) or output.shape != (shape[0], classes):
        found = list(output.shape) if isinstance(output, Tensor) else type(output).__name__
        raise FovealError(f"the module must give logits {[shape[0], classes]} for {classes} classes, not {found}")


def check_export(task: AnyTask, checkpoint: Checkpoint) -> None:
    """Before training, so that no run is spent on a module that cannot be shipped."""
    try:
        checked_session(task, checkpoint, Path(MODEL_FILE), ExportOptions())
    except Exception as error:  # the tracer and ONNX Runtime have no common type of error
        raise FovealError(f"the module cannot be exported to ONNX, so it was not trained: {error}") from error
