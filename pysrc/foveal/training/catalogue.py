"""What `foveal models` lists."""

from typing import Any

import torch
from torch import nn

from foveal.classes import Classes
from foveal.nn import registry
from foveal.training import task_type
from foveal.training.solving import Solvable
from foveal.yaml_files import convert

CLASSES = 10  # that parameters are counted for
NEIGHBOURS = 6  # of a mesh's nodes, likewise


def catalogue() -> list[dict[str, Any]]:
    with torch.random.fork_rng([]):
        rows = [_row(model) for model in registry.models()]
    return sorted(rows, key=lambda row: ("picture", "sketch", "strokes", "mesh").index(row["input"]))


def _row(model: registry.Model) -> dict[str, Any]:
    network = _network(model)
    return {
        "name": model.name,
        "input": "strokes" if model.task == "strokes" else model.kind,
        "side": model.settings.get("size"),
        "parameters": None if network is None else sum(weight.numel() for weight in network.parameters()),
        "summary": model.summary,
    }


def _network(model: registry.Model) -> nn.Module | None:
    """None for a model whose size depends on its data."""
    if model.kind == "mesh":
        return model.builder(NEIGHBOURS, CLASSES, "softmax")
    kind = task_type(model.kind, model.name)
    if issubclass(kind, Solvable):
        return None
    recipe = convert({"model": model.name, "epochs": 1, **model.settings}, kind.recipe_type, model.name)
    return kind(recipe, Classes.from_names(range(CLASSES))).network
