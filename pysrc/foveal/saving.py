"""The names of a run's files, and writing any file whole or not at all."""

import os
from itertools import count
from pathlib import Path

CHECKPOINT_FILE = "checkpoint.safetensors"  # the first file of a run folder, and the mark of one
MODEL_FILE = "model.onnx"
METRICS_FILE = "metrics.json"
CONFIG_FILE = "config.yaml"
REPORT_FILE = "report.html"
RUN_FILES = (CHECKPOINT_FILE, MODEL_FILE, METRICS_FILE, CONFIG_FILE, REPORT_FILE)
RUN_VERSION = 1  # of the format of a run folder's files, other than the model


def unused_path(folder: Path, stem: str, suffix: str) -> Path:
    """Inputs in different folders often share a name, and no earlier result should be overwritten."""
    folder.mkdir(parents=True, exist_ok=True)
    return next(path for n in count(1) if not (path := folder / f"{stem}{f'-{n}' * (n > 1)}{suffix}").exists())


def write_atomically(path: Path, content: bytes) -> None:
    """After a crash or a full disk, `path` holds either what it held before or all of `content`."""
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        path.write_bytes(content)
        return
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        with open(partial, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def remove_partials(path: Path) -> None:
    """What writers of `path` left when they were killed."""
    for partial in path.parent.glob(f".{path.name}.*.partial"):
        partial.unlink(missing_ok=True)
