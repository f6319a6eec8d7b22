"""Loading a model and predicting with it. Nothing here needs torch."""

import os
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from foveal.errors import FovealError
from foveal.runtime.session import Session

MODEL_FILE = "model.onnx"

# By name, so that a model loads only the code for its own kind of input.
_PREDICTORS = {"picture": "foveal.runtime.pictures:PictureClassifier"}


def load(model: str | os.PathLike[str], **options: Any) -> Any:
    """The predictor for an `.onnx` file or a run folder. Its type, and its `options`, depend on the kind of input."""
    path = Path(model)
    if path.is_dir():
        path /= MODEL_FILE
        if not path.is_file():
            raise FovealError(f"{model} has no {MODEL_FILE}; finish an interrupted run with train --resume")
    elif not path.is_file():
        raise FovealError(f"{model} does not exist")
    return predictor_for(Session(path.read_bytes(), path), **options)


def predictor_for(session: Session, **options: Any) -> Any:
    if session.info.kind not in _PREDICTORS:
        raise FovealError(f"{session.name} is a {session.info.kind!r} model, which this foveal cannot run")
    return resolve_name(_PREDICTORS[session.info.kind])(session, **options)
