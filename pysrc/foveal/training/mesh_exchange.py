"""Between a run and the mesh's other files: the Visual Mesh's model.yaml, either way, and a header for C programs."""

from pathlib import Path
from typing import Any, cast

import msgspec
import torch

from foveal.data.dataset import Dataset
from foveal.data.frames import Frames
from foveal.errors import FovealError
from foveal.mesh.augment import Spotlight
from foveal.mesh.c_header import c_header_text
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


def write(task: AnyTask, path: Path, options: ExportOptions) -> None:
    """A C header if `path` ends in .h, and otherwise a model.yaml."""
    if task.kind != "mesh":
        raise FovealError(f"only a mesh network can be written as {path.name}, and this is a {task.kind} model")
    layers, label, _ = cast(MeshTask, task).layers(options)
    spec, names = task.recipe.mesh, label.names if isinstance(label, Classification) else None
    if path.suffix.lower() == ".h":
        text = c_header_text(path.stem, spec, layers, label, isinstance(task.recipe.orientation, Spotlight))
    else:
        text = model_yaml_text(EngineModel(spec, layers, names))
    write_atomically(path, text.encode())
