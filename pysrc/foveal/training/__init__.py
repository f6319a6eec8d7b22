"""Fitting a network and exporting it.

`loop.fit` is the only training loop, `solving.solve` fits the models that need none, and `export.py` is the only
exporter. What differs between kinds of input is behind `task.Task`, and `recipe.Recipe` holds every setting.
"""

from pkgutil import resolve_name

from foveal.errors import FovealError
from foveal.nn import registry
from foveal.training.own_modules import OWN, own_task
from foveal.training.task import AnyTask

_TASKS = {
    "sketch": "foveal.training.sketches:SketchTask",
    "strokes": "foveal.training.sketch_sequences:SequenceTask",
    "picture": "foveal.training.pictures:PictureTask",
    "sketch svm": "foveal.training.svm:SketchSvmTask",
    "picture svm": "foveal.training.svm:PictureSvmTask",
    "mesh": "foveal.training.mesh:MeshTask",
}


def task_type(kind: str, model: object = None, module: object = None) -> type[AnyTask]:
    """The task for that kind of input, unless the named model has one of its own, or is the user's `module`."""
    if model == OWN and module is None:
        raise FovealError(
            "the model is a torch module of your own, and a run keeps no code; "
            "from Python, pass it again to foveal.train as model=, or to foveal.export as module="
        )
    if module is not None:
        if model != OWN:
            raise FovealError(f"the run's model is {model}, not a module of your own")
        return own_task(task_type(kind), module)
    if (found := registry.find(model, kind)) and found.task:
        kind = found.task
    if kind not in _TASKS:
        raise FovealError(f"this foveal cannot train {kind!r} models")
    return resolve_name(_TASKS[kind])
