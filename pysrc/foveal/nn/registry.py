"""Models by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from torch import nn

from foveal.errors import FovealError

type Builder = Callable[..., nn.Module]

# Of foveal.nn; importing one registers its models.
_MODULES = (
    "convnets",
    "sketch_nets",
    "svm",
    "published_signs",
    "published_sketches",
    "recurrent",
    "mesh_models",
)


@dataclass(frozen=True)
class Model:
    """The task for a `kind` of input decides what a builder's arguments are. `task` names another to train it.

    When the user names the model, its `settings` win over the task's defaults, and lose to the user's own. `views`
    is how many samples its standard schedule shows it, which sets the epochs to suit the data and the effort.
    """

    name: str
    kind: str
    builder: Builder
    summary: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)
    views: int | None = None
    task: str | None = None


_MODELS: dict[tuple[str, str], Model] = {}


def register(name: str, kind: str, builder: Builder, summary: str = "", **details: Any) -> None:
    _MODELS[name, kind] = Model(name, kind, builder, summary, **details)


def models() -> list[Model]:
    for module in _MODULES:
        import_module(f"foveal.nn.{module}")
    return list(_MODELS.values())


def find(name: object, kind: str) -> Model | None:
    return next((model for model in models() if (model.name, model.kind) == (name, kind)), None)


def builder(name: str, kind: str) -> Builder:
    if model := find(name, kind):
        return model.builder
    names = ", ".join(model.name for model in models() if model.kind == kind)
    raise FovealError(f"there is no {kind} model called {name!r}; choose from {names}")
