"""Between a run and the Visual Mesh's model.yaml, for fine-tuning its networks and deploying on its engines."""

from pathlib import Path
from typing import Any, cast

import msgspec
import torch

from foveal.data.dataset import Dataset
from foveal.data.frames import Frames
from foveal.errors import FovealError
from foveal.mesh.labels import Classification, Seeker, classes_of
from foveal.mesh.model_yaml import EngineModel, label_of, model_yaml_text, read_model_yaml
from foveal.nn.graph import GraphNetwork
from foveal.saving import write_atomically
from foveal.training.checkpoint import Checkpoint, Progress
from foveal.training.mesh import EXAMPLE_NODES, MeshTask
from foveal.training.mesh_recipe import CUSTOM, MeshRecipe
from foveal.training.task import AnyTask, ExportOptions


def read_checkpoint(
    path: Path, dataset: Dataset | None = None, scale: float | None = None, **settings: Any
) -> Checkpoint:
    """A model.yaml as a finished run. The config of the `dataset` that it is to learn fills in what the file lacks."""
    samples = dataset and dataset.splits["train"].samples
    config = samples.config if isinstance(samples, Frames) else None
    if config:
        settings = {"intersections": config.flavours.spec.intersections, **settings}
        scale = config.flavours.label.scale if isinstance(config.flavours.label, Seeker) else None
    model = read_model_yaml(path, **settings)
    label = label_of(model, scale, path)
    if config and config.flavours.spec.model != model.spec.model:
        raise FovealError(f"{path} is for {model.spec.model}, but {config.path} has {config.flavours.spec.model}")
    if config and not model.class_names and config.flavours.label.outputs == label.outputs:
        label = config.flavours.label

    network, degree = GraphNetwork.of(model.layers, model.spec.degree), model.spec.degree
    recipe = MeshRecipe(model=CUSTOM, epochs=1, mesh=model.spec, label=label, layers=tuple(network.plans))
    progress = Progress(
        kind="mesh", classes=classes_of(label), recipe=msgspec.to_builtins(recipe), data="", finished=True
    )
    random = torch.Generator().manual_seed(0)  # the file comes with no frames to check an export on
    examples = {
        "features": torch.rand(EXAMPLE_NODES, 3, generator=random),
        "neighbours": torch.randint(EXAMPLE_NODES, (EXAMPLE_NODES, degree), generator=random, dtype=torch.int32),
    }
    return Checkpoint(progress, network=network.state_dict(), examples=examples)


def write_model_yaml(task: AnyTask, path: Path, options: ExportOptions) -> None:
    if task.kind != "mesh":
        raise FovealError(f"only a mesh network can be written as {path.name}, and this is a {task.kind} model")
    layers, label, _ = cast(MeshTask, task).layers(options)
    model = EngineModel(task.recipe.mesh, layers, label.names if isinstance(label, Classification) else None)
    write_atomically(path, model_yaml_text(model).encode())
