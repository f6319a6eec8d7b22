"""The models that come with foveal. Each is a run folder here, with only its model file and its weights."""

import os
from pathlib import Path

from foveal.saving import CHECKPOINT_FILE, MODEL_FILE

NAMES = ("signs", "doodles")


def locate(model: str | os.PathLike[str]) -> Path:
    """Where MODEL is. A path that holds a model wins over a shipped name, but a folder of pictures does not."""
    path = Path(model)
    is_own = path.is_file() or any((path / name).exists() for name in (MODEL_FILE, CHECKPOINT_FILE))
    return Path(__file__).with_name(path.name) if os.fspath(model) in NAMES and not is_own else path
