"""Writing files whole or not at all."""

import os
from itertools import count
from pathlib import Path


def unused_path(folder: Path, stem: str, suffix: str) -> Path:
    """Inputs in different folders often share a name, and no earlier result should be overwritten."""
    folder.mkdir(parents=True, exist_ok=True)
    return next(path for n in count(1) if not (path := folder / f"{stem}{f'-{n}' * (n > 1)}{suffix}").exists())


def write_atomically(path: Path, content: bytes) -> None:
    """After a crash or a full disk, `path` holds either what it held before or all of `content`."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with open(partial, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)
