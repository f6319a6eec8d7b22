"""Networks by name."""

from collections.abc import Callable
from importlib import import_module

from torch import nn

from foveal.errors import FovealError

Builder = Callable[..., nn.Module]

_MODULES = ("convnets", "sketch_nets", "mesh_models")  # of foveal.nn; importing one registers its networks
_BUILDERS: dict[tuple[str, str], Builder] = {}


def register(name: str, kind: str, builder: Builder) -> None:
    """The task for that kind of input decides what a builder's arguments are."""
    _BUILDERS[name, kind] = builder


def builder(name: str, kind: str) -> Builder:
    for module in _MODULES:
        import_module(f"foveal.nn.{module}")
    if (name, kind) not in _BUILDERS:
        names = ", ".join(known for known, its_kind in _BUILDERS if its_kind == kind)
        raise FovealError(f"there is no {kind} model called {name!r}; choose from {names}")
    return _BUILDERS[name, kind]
