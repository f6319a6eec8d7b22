"""A run folder: starting one, picking one up again, and taking its weights elsewhere."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fcntl import LOCK_EX, LOCK_NB, flock
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
import yaml

from foveal import shipped
from foveal.data.dataset import Dataset
from foveal.data.splits import Seen
from foveal.errors import FovealError
from foveal.progress import say, warn
from foveal.runtime import is_model_yaml
from foveal.saving import (
    CHECKPOINT_FILE,
    CONFIG_FILE,
    MODEL_FILE,
    RUN_FILES,
    RUN_VERSION,
    remove_partials,
    write_atomically,
)
from foveal.training import mesh_exchange, task_type
from foveal.training.checkpoint import Checkpoint, Progress
from foveal.training.export import checked_session
from foveal.training.task import AnyTask, ExportOptions
from foveal.yaml_files import convert

RUNS = Path("runs")  # where new folders go


def _new_folder(name: str) -> Path:
    """Made as it is chosen, so that runs which start together get one each."""
    RUNS.mkdir(exist_ok=True)
    for n in count(1):
        with suppress(FileExistsError):
            (path := RUNS / (name + f"-{n}" * (n > 1))).mkdir()
            break
    return path


def check_free(folder: Path, overwrite: bool) -> None:
    """Only a run is ever overwritten. A config.yaml is the user's if it is on its own, or lacks a run's version."""
    taken = [name for name in RUN_FILES if (folder / name).exists()]
    if taken and taken[0] not in (CHECKPOINT_FILE, MODEL_FILE):
        raise FovealError(f"{folder} is not a run folder, and its {taken[0]} would be lost; choose another --out")
    if CONFIG_FILE in taken and b"format_version" not in (folder / CONFIG_FILE).read_bytes():
        raise FovealError(
            f"no run wrote {folder / CONFIG_FILE}, and it would be lost; move it, or choose another --out"
        )
    if taken and not overwrite:
        remedy = "--resume or --overwrite" if CHECKPOINT_FILE in taken else "--overwrite, as it has no checkpoint"
        raise FovealError(f"{folder} already has {taken[0]}; choose another --out, or pass {remedy}")


@contextmanager
def _lockable(folder: Path) -> Iterator[int]:
    """A handle on the folder, for `flock`. A lock ends with the block, or with the process however that ends."""
    folder.mkdir(parents=True, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        yield handle
    finally:
        os.close(handle)


@contextmanager
def claimed(out: Path | None, name: str = "run") -> Iterator[Path]:
    """`out`, or else a new folder of that `name`, with any second run kept out of it.

    A run that fails before its first save removes the folders that it made: among data, they would pass for a class.
    """
    made = [path for path in ([out, *out.parents] if out else [RUNS]) if not path.exists()]
    if not (folder := out):
        made.insert(0, folder := _new_folder(name))
    with _lockable(folder) as handle:
        try:
            flock(handle, LOCK_EX | LOCK_NB)
        except BlockingIOError:
            raise FovealError(f"another run is training in {folder}") from None
        except OSError:
            pass  # some network file systems have no locks
        for file in RUN_FILES:
            remove_partials(folder / file)
        try:
            yield folder
        except (KeyboardInterrupt, OSError):
            if (folder / CHECKPOINT_FILE).exists():
                say(f"To go on from the last checkpoint, repeat the command with --out {folder} --resume")
            raise
        finally:
            with suppress(OSError):  # at the first one that is not empty
                for path in made:
                    path.rmdir()


def _digest(dataset: Dataset) -> str:
    train = dataset.splits["train"]
    summary = hashlib.sha256(msgspec.json.encode(dataset.classes))
    for column in (train.rows, train.labels):
        summary.update(np.ascontiguousarray(column).data)
    return summary.hexdigest()[:16]


def was_trained_on(checkpoint: Checkpoint, dataset: Dataset) -> bool:
    """Whether the training split has the same classes, rows and labels."""
    return _digest(dataset) == checkpoint.progress.data


def check_same_data(checkpoint: Checkpoint, dataset: Dataset, folder: object) -> None:
    progress = checkpoint.progress
    if not was_trained_on(checkpoint, dataset):
        raise FovealError(f"{folder} was started on other data than {dataset.name}")
    if progress.samples not in (None, dataset.splits["train"].samples.checksum()):
        remedy = "to build on it, use --from and a new --out"
        raise FovealError(f"samples in {dataset.name} have changed since {folder} was started; {remedy}")


def new_checkpoint(task: AnyTask, dataset: Dataset, start: Path | None = None, seen: Seen | None = None) -> Checkpoint:
    recipe = task.settings()
    source = dataset.path.absolute().as_uri() if dataset.path else None
    data, samples = _digest(dataset), dataset.splits["train"].samples.checksum()
    progress = Progress(kind=task.kind, classes=task.classes, recipe=recipe, data=data, samples=samples, source=source)
    if start:
        name = start.name if start.parent == Path(shipped.__file__).parent else start.absolute()
        progress.start = os.fsencode(name).decode(errors="backslashreplace")  # JSON and YAML hold only Unicode
    examples = task.examples(dataset.splits["train"])
    checkpoint = Checkpoint(progress, examples={name: torch.tensor(array) for name, array in examples.items()})
    checkpoint.remember((seen or Seen()).after(dataset))
    return checkpoint


def save(folder: Path, checkpoint: Checkpoint) -> None:
    """The checkpoint, and every setting in a file that --config takes to repeat the run.

    An overwritten run's files go after the first save, when the new one is known to be able to start.
    """
    checkpoint.save(folder)
    for name in RUN_FILES[1:] if checkpoint.progress.step == 0 else ():
        (folder / name).unlink(missing_ok=True)
    start = {"from": checkpoint.progress.start} if checkpoint.progress.start else {}
    settings = {"format_version": RUN_VERSION, **start, **checkpoint.progress.recipe}
    write_atomically(folder / CONFIG_FILE, yaml.safe_dump(settings, sort_keys=False, allow_unicode=True).encode())


def restore(checkpoint: Checkpoint, origin: object, module: object = None) -> AnyTask:
    """The task that a checkpoint came from, with its weights. `module` is the user's own, if the run had one."""
    progress = checkpoint.progress
    kind = task_type(progress.kind, progress.recipe.get("model"), module)
    task = kind(convert(progress.recipe, kind.recipe_type, origin), progress.classes)
    try:
        task.network.load_state_dict(checkpoint.network)
    except RuntimeError as error:
        raise FovealError(f"{origin} has weights that do not fit its model: {error}") from None
    return task


def trainable(model: Path, dataset: Dataset | None = None, **options: Any) -> Checkpoint:
    """The weights in a run folder or a Visual Mesh model.yaml. `dataset` and `options` supply what the latter lacks."""
    if is_model_yaml(model):
        return mesh_exchange.read_checkpoint(model, dataset, **options)
    if options:
        raise FovealError(f"{next(iter(options))} is for a model.yaml, and {model} has its own settings")
    checkpoint = Checkpoint.load(model)
    if not checkpoint.progress.finished:
        warn(f"{model} is unfinished: these are its weights after {checkpoint.progress.step:,} steps, uncalibrated")
    return checkpoint


def export_checkpoint(task: AnyTask, checkpoint: Checkpoint, path: Path, options: ExportOptions) -> None:
    write_atomically(path, checked_session(task, checkpoint, path, options).content)
