"""Small visual recognisers: train in minutes, ship one ONNX file."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from foveal.errors import FovealError

if TYPE_CHECKING:
    from foveal.api import compare, download, evaluate, export, inspect, models, train
    from foveal.drawings import Drawings
    from foveal.kernels import set_threads
    from foveal.runtime import load

__version__ = "0.1.0"
__all__ = [
    "Drawings",
    "FovealError",
    "compare",
    "download",
    "evaluate",
    "export",
    "inspect",
    "load",
    "models",
    "set_threads",
    "train",
]

# Public names load on first use, so that importing foveal costs nothing and predicting never imports torch.
_HOMES = {
    "Drawings": "drawings",
    "compare": "api",
    "download": "api",
    "evaluate": "api",
    "export": "api",
    "inspect": "api",
    "load": "runtime",
    "models": "api",
    "set_threads": "kernels",
    "train": "api",
}
_SUBMODULES = ("kernels", "losses", "mesh", "shipped")


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"foveal.{name}")
    if name in _HOMES:
        return getattr(import_module(f"foveal.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'foveal' has no attribute {name!r}")
