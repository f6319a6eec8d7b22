"""Saying which optional packages are missing, before any work starts."""

from importlib.util import find_spec

from foveal.errors import FovealError

_MODULES = {
    "all": ("onnxruntime", "torch", "onnx", "safetensors", "sklearn"),
    "cpu": ("onnxruntime",),
    "download": ("pooch", "requests"),
    "plots": ("matplotlib",),
    "serve": ("aiohttp",),
    "tensorboard": ("tensorboard",),
}


def require(extra: str, purpose: str) -> None:
    for module in _MODULES[extra]:
        if find_spec(module) is None:
            raise FovealError(f"{purpose} needs {module}; in foveal's folder, run: pip install '.[{extra}]'")
