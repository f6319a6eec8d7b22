"""Loading a model and predicting with it. Nothing here needs torch."""

import os
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from foveal import shipped
from foveal.errors import FovealError
from foveal.runtime.session import Session
from foveal.saving import CHECKPOINT_FILE, MODEL_FILE

# By name, so that a model loads only the code for its own kind of input.
_PREDICTORS = {
    "sketch": "foveal.runtime.sketches:SketchClassifier",
    "picture": "foveal.runtime.pictures:PictureClassifier",
    "mesh": "foveal.runtime.mesh:MeshPredictor.from_session",
}


def is_model_yaml(path: Path) -> bool:
    """Whether the name is that of a Visual Mesh model.yaml."""
    return path.suffix.lower() in (".yaml", ".yml") and not path.is_dir()


def load(model: str | os.PathLike[str], device: str | None = None, **options: Any) -> Any:
    """The predictor for an `.onnx` file, a run folder, a Visual Mesh `model.yaml`, "signs" or "doodles".

    Its type depends on the kind of input. `device` is "cpu", "cuda" or "cuda:N"; by default CUDA with the gpu extra.
    `options` are for meshes: `height_range`, a `model.yaml` seeker's `scale`, and any of the mesh's settings, such as
    `max_distance`.
    """
    path = shipped.locate(model)
    if path.is_dir():
        path /= MODEL_FILE
        if not path.is_file():
            if path.with_name(CHECKPOINT_FILE).exists():
                raise FovealError(f"{model} has no {MODEL_FILE}; finish an interrupted run with train --resume")
            raise FovealError(f"{model} is not a run folder: it has no {MODEL_FILE}")
    elif not path.is_file():
        raise FovealError(f"{model} does not exist")
    elif is_model_yaml(path):
        if device not in (None, "cpu"):
            raise FovealError(f"a model.yaml runs only on the CPU; for {device}, export it as an .onnx file")
        return resolve_name("foveal.runtime.mesh:MeshPredictor.from_yaml")(path, **options)
    return predictor_for(Session(path.read_bytes(), path, device), **options)


def predictor_for(session: Session, **options: Any) -> Any:
    if session.info.kind not in _PREDICTORS:
        raise FovealError(f"{session.name} is a {session.info.kind!r} model, which this foveal cannot run")
    if options and session.info.kind != "mesh":
        raise FovealError(
            f"{next(iter(options))} is for mesh models, and {session.name} is a {session.info.kind} model"
        )
    return resolve_name(_PREDICTORS[session.info.kind])(session, **options)
