"""One training run from end to end: settle the settings, read, fit, export and score."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import torch

from foveal import evaluation, kernels, runtime
from foveal.data import formats
from foveal.data.dataset import Dataset
from foveal.data.formats import Data
from foveal.data.splits import with_validation
from foveal.errors import FovealError
from foveal.evaluation.seeker import SeekerTally
from foveal.evaluation.tally import Tally
from foveal.mesh.config import is_mesh_config
from foveal.nn import registry
from foveal.progress import say, warn
from foveal.runtime.metadata import check_version
from foveal.saving import CHECKPOINT_FILE, METRICS_FILE, MODEL_FILE, RUN_VERSION, write_atomically
from foveal.training import fine_tuning, own_modules, processes, run, task_type
from foveal.training.checkpoint import Checkpoint
from foveal.training.devices import choose_device
from foveal.training.loop import fit
from foveal.training.recipe import Choices, Settings, merged, model_settings
from foveal.training.solving import Solvable, solve
from foveal.training.task import AnyTask, ExportOptions
from foveal.training.tensorboard import curve_log
from foveal.yaml_files import convert, read_yaml


@dataclass(frozen=True)
class Request:
    """What the user asked for. `options` are settings too, and win over `config`."""

    data: Data
    test: Data | None
    config: str | os.PathLike[str] | Mapping[str, Any] | None
    options: Settings
    start: Path | None
    device: str | None
    resume: bool
    overwrite: bool
    tensorboard: bool = False
    module: Any = None  # the user's own, which is given the trained weights at the end

    @property
    def origin(self) -> str:
        """Where a bad setting is said to be."""
        return str(self.config) if isinstance(self.config, str | os.PathLike) else "settings"


class Outcome(NamedTuple):
    """`tally` is on the split that the metrics name, if any was held out."""

    folder: Path
    metrics: dict[str, Any]
    model: Any
    dataset: Dataset
    tally: Tally | SeekerTally | None


def train(request: Request, out: Path | None) -> Outcome | None:
    """Of several processes, only the first has an outcome."""
    _check_out(request, out)
    with processes.joined(device := choose_device(request.device)):
        return _train(request, out, device)


def _train(request: Request, out: Path | None, device: torch.device) -> Outcome | None:
    resumed = Checkpoint.load(out) if out and request.resume and (out / CHECKPOINT_FILE).exists() else None
    if out and not resumed:
        run.check_free(out, request.overwrite)
    settings = merged(
        resumed.progress.recipe if resumed else fine_tuning.reading(request.start), requested_settings(request)
    )
    choices = convert(settings, Choices, request.origin)
    dataset = _read(request, choices)

    with _torch_as_chosen(choices.seed, device):
        if resumed:
            task = _resumed_task(resumed, dataset, settings, out, request.module)
        else:
            task = new_task(request, dataset, settings, choices)
        task.check_recipe(dataset)
        checkpoint = resumed or run.new_checkpoint(task, dataset)
        if request.module is not None and not resumed:
            own_modules.check_export(task, checkpoint)
        processes.check_agreement([checkpoint.progress.recipe, checkpoint.progress.data, checkpoint.progress.step])
        if processes.rank():
            if not (checkpoint.progress.finished or isinstance(task, Solvable)):
                fit(task, dataset, checkpoint, device, save=lambda: None, log=lambda step, point: None)
            return None
        with run.claimed(out, _name(request.data)) as folder:
            if not resumed:  # another run may have come and gone while the data was read
                run.check_free(folder, request.overwrite)
            if not checkpoint.progress.finished:
                _fit(task, dataset, checkpoint, device, folder, request)
            run.export_checkpoint(task, checkpoint, folder / MODEL_FILE, ExportOptions())
            if request.module is not None:
                request.module.load_state_dict(task.network.state_dict())
            model = runtime.load(folder)
            held_out = {name: split for name, split in dataset.splits.items() if name != "train"}
            tallies = {name: evaluation.evaluate(model, dataset, [split]) for name, split in held_out.items()}
            metrics = _metrics({name: tally.summary() for name, tally in tallies.items()}, checkpoint, task)
            write_atomically(folder / METRICS_FILE, msgspec.json.format(msgspec.json.encode(metrics)) + b"\n")
    return Outcome(folder, metrics, model, dataset, tallies.get(metrics["split"]))


def _fit(
    task: AnyTask, dataset: Dataset, checkpoint: Checkpoint, device: torch.device, folder: Path, request: Request
) -> None:
    save = partial(run.save, folder, checkpoint)
    if isinstance(task, Solvable):
        solve(task, dataset, checkpoint, save)
        return
    where = f"{device.type}, in {processes.count()} processes" if processes.count() > 1 else device
    say(f"Training {task.recipe.model} ({_parameters(task):,} parameters) for {task.recipe.epochs} epochs on {where}")
    with curve_log(folder / "tensorboard" if request.tensorboard else None, checkpoint.progress.step) as log:
        fit(task, dataset, checkpoint, device, save, log)


def _parameters(task: AnyTask) -> int:
    return sum(tensor.numel() for tensor in task.network.parameters())


def _check_out(request: Request, out: Path | None) -> None:
    if request.resume and request.overwrite:
        raise FovealError("choose either --resume or --overwrite")
    if out is None and (request.resume or request.overwrite):
        raise FovealError("--resume and --overwrite need --out, to say which run")
    if out and out.exists() and not out.is_dir():
        raise FovealError(f"{out} is a file, and --out needs a folder")


def _name(data: Data) -> str:
    return (Path(os.path.abspath(data)).name.partition(".")[0] if isinstance(data, str | os.PathLike) else "") or "run"


def requested_settings(request: Request) -> Settings:
    return merged(_config(request), request.options)


def _config(request: Request) -> Settings:
    config = request.config
    settings = read_yaml(Path(config)) if isinstance(config, str | os.PathLike) else config or {}
    if isinstance(config, str | os.PathLike) and is_mesh_config(settings):
        return {"data": {"config": os.path.abspath(config)}}  # the reader brings its settings along with the frames
    check_version(settings.get("format_version", RUN_VERSION), RUN_VERSION, request.origin)
    return {key: value for key, value in settings.items() if key != "format_version"}


def _read(request: Request, choices: Choices) -> Dataset:
    dataset = formats.read(request.data, choices.data)
    if "train" not in dataset.splits:
        raise FovealError(f"{dataset.name} has no training split")
    if request.test is not None:
        dataset = dataset.with_test(formats.read(request.test, choices.data))
    elif dataset.missing_test:
        warn(dataset.missing_test)
    task_type(dataset.kind).check(dataset)
    dataset = with_validation(dataset, choices.data.group, choices.seed, choices.validation_share)
    say(f"Found {dataset}")
    if "validation" not in dataset.splits:
        warn("No samples are set aside for validation, so the probabilities will not be calibrated")
    return dataset


@contextmanager
def _torch_as_chosen(seed: int, device: torch.device) -> Iterator[None]:
    """The run's seed and foveal's thread limit, with the caller's put back afterwards."""
    threads = torch.get_num_threads()
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        torch.set_num_threads(min(threads, kernels.threads()))
        try:
            yield
        finally:
            torch.set_num_threads(threads)


def new_task(request: Request, dataset: Dataset, settings: Settings, choices: Choices) -> AnyTask:
    earlier = run.trainable(request.start, dataset) if request.start else None
    name = settings.get("model") or (earlier and earlier.progress.recipe.get("model"))
    kind = task_type(dataset.kind, name, request.module)
    if earlier:
        if earlier.progress.kind != dataset.kind:
            raise FovealError(f"{request.start} is a {earlier.progress.kind} model, and this is {dataset.kind} data")
        named = (each for each in (name, earlier.progress.recipe.get("model")) if each != own_modules.OWN)
        if any(issubclass(task_type(dataset.kind, each), Solvable) for each in named):
            raise FovealError("--from is for neural networks; an SVM is always fitted afresh, and passes nothing on")
        # Through the recipe's type, which fills in any setting that is newer than the run.
        recipe = msgspec.to_builtins(convert(earlier.progress.recipe, kind.recipe_type, request.start))
        tuning = fine_tuning.settings(dataset.kind, choices.effort, len(dataset.splits["train"]))
        settings = merged(tuning, {key: recipe[key] for key in kind.inherited}, settings)
    if model := registry.find(name, dataset.kind):
        settings = merged(model_settings(model, choices.effort, len(dataset.splits["train"])), settings)
    settings = merged(kind.defaults(dataset, choices.effort, settings), settings)
    task = kind(convert(settings, kind.recipe_type, request.origin), dataset.classes)
    if earlier:
        fine_tuning.start_from(task, earlier, dataset.splits["train"], request.start)
    return task


def _resumed_task(checkpoint: Checkpoint, dataset: Dataset, settings: Settings, folder: object, module: Any) -> AnyTask:
    task = run.restore(checkpoint, folder, module)
    asked = convert(settings, task.recipe_type, "settings")
    if changed := [key for key in asked.__struct_fields__ if getattr(asked, key) != getattr(task.recipe, key)]:
        raise FovealError(f"{folder} was started with another {changed[0]}; to build on it, use --from and a new --out")
    run.check_same_data(checkpoint, dataset, folder)
    return task


def _metrics(scores: dict[str, dict[str, Any]], checkpoint: Checkpoint, task: AnyTask) -> dict[str, Any]:
    """The exported model's scores on each held-out split. The top level repeats the test's, or else validation's."""
    headline = "test" if "test" in scores else next(iter(scores), None)
    return {
        "format_version": RUN_VERSION,
        "split": headline,
        **{name: value for name, value in scores.get(headline or "", {}).items() if isinstance(value, int | float)},
        "parameters": _parameters(task),
        "training_seconds": checkpoint.progress.seconds,
        "share_waiting_for_data": checkpoint.progress.waiting / max(checkpoint.progress.seconds, 1e-9),
        **scores,
        "history": checkpoint.progress.history,
        **({"search": checkpoint.progress.search} if checkpoint.progress.search else {}),
    }
