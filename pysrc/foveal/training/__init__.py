"""Fitting a network and exporting it.

`loop.fit` is the only training loop and `export.export` the only exporter. What differs between kinds of input is
behind `task.Task`, and `recipe.Recipe` holds every setting.
"""

from pkgutil import resolve_name

from foveal.errors import FovealError
from foveal.training.task import AnyTask

_TASKS = {
    "sketch": "foveal.training.sketches:SketchTask",
    "picture": "foveal.training.pictures:PictureTask",
    "mesh": "foveal.training.mesh:MeshTask",
}


def task_type(kind: str) -> type[AnyTask]:
    if kind not in _TASKS:
        raise FovealError(f"this foveal cannot train {kind!r} models")
    return resolve_name(_TASKS[kind])
