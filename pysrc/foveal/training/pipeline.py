"""One training run from end to end: settle the settings, read, fit, export and score."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import torch

from foveal import evaluation, kernels, runtime, shipped
from foveal.data import formats
from foveal.data.dataset import Dataset
from foveal.data.formats import Data
from foveal.data.splits import Seen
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
from foveal.training.recipe import Choices, Effort, Settings, differences, model_settings
from foveal.training.solving import Solvable, solve
from foveal.training.task import AnyTask, ExportOptions
from foveal.training.tensorboard import curve_log
from foveal.yaml_files import convert, merged, read_yaml


@dataclass(frozen=True)
class Request:
    """What the user asked for. `options` are settings too. They and `from_` win over `config`."""

    data: Data
    test: Data | None
    config: str | os.PathLike[str] | Mapping[str, Any] | None
    options: Settings
    from_: str | os.PathLike[str] | None
    device: str | None
    resume: bool
    overwrite: bool
    tensorboard: bool = False
    module: Any = None  # the user's own, which is given the trained weights at the end

    @property
    def origin(self) -> str:
        """Where a bad setting is said to be."""
        return str(self.config) if isinstance(self.config, str | os.PathLike) else "settings"

    @cached_property
    def _document(self) -> Mapping[str, Any]:
        config = self.config
        document = read_yaml(Path(config)) if isinstance(config, str | os.PathLike) else config or {}
        if isinstance(config, str | os.PathLike) and is_mesh_config(document):
            # The reader brings its settings along with the frames.
            return {"data": {"config": os.path.abspath(config)}}
        check_version(document.get("format_version", RUN_VERSION), RUN_VERSION, self.origin)
        return document

    @property
    def configured(self) -> Settings:
        """The settings in `config`."""
        return {key: value for key, value in self._document.items() if key not in ("format_version", "from")}

    @property
    def start(self) -> Path | None:
        """Where the model to fine-tune is."""
        start = self.from_ or self._document.get("from")
        if not isinstance(start, str | os.PathLike | None):
            raise FovealError(f"{self.origin}: `from` must be a model's name or path, not {start!r}")
        return shipped.locate(start) if start else None

    @property
    def changes_effort(self) -> bool:
        """Whether the options ask for another effort than `config` was made for."""
        return len({str(layer["effort"]) for layer in (self._document, self.options) if "effort" in layer}) > 1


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
    # A resumed run has already taken what it should of a file for another effort.
    asked = request.options if resumed and request.changes_effort else requested_settings(request)
    earlier = resumed or (Checkpoint.load(request.start) if request.start and request.start.is_dir() else None)
    settings = merged(resumed.progress.recipe if resumed else fine_tuning.reading(earlier), asked)
    dataset = _read(request, convert(settings, Choices, request.origin))
    if earlier and not resumed:
        settings = _with_earlier_split(settings, earlier, request.start, dataset)
    choices, seen = convert(settings, Choices, request.origin), earlier.seen if earlier else Seen()
    say(f"Found {(dataset := choices.split(dataset, seen))}")
    if "validation" not in dataset.splits:
        warn("No samples are set aside for validation, so the probabilities will not be calibrated")

    with _torch_as_chosen(choices.seed, device):
        if resumed:
            task = _resumed_task(resumed, dataset, settings, out, request.module)
        else:
            task = new_task(request, dataset, settings, choices)
        task.check_recipe(dataset)
        # Now, so that a bad picture costs no training. Scoring then need not decode any again.
        decoded = {"test": task.graph_inputs(dataset.splits["test"])} if "test" in dataset.splits else {}
        checkpoint = resumed or run.new_checkpoint(task, dataset, request.start, seen)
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
            tallies = {
                name: evaluation.evaluate(model, dataset, [split], decoded.get(name))
                for name, split in dataset.splits.items()
                if name != "train"
            }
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
    return merged(request.configured, request.options)


def _read(request: Request, choices: Choices) -> Dataset:
    dataset = formats.read(request.data, choices.data)
    if "train" not in dataset.splits:
        raise FovealError(f"{dataset.name} has no training split")
    if request.test is not None:
        dataset = dataset.with_test(formats.read(request.test, choices.data))
    elif dataset.missing_test:
        warn(dataset.missing_test)
    task_type(dataset.kind).check(dataset)
    return dataset


def _with_earlier_split(settings: Settings, earlier: Checkpoint, origin: object, dataset: Dataset) -> Settings:
    """On a run's own data, its own split. This also serves a shipped model, and records, which have no digests."""
    then, now = convert(earlier.progress.recipe, Choices, origin), convert(settings, Choices, "settings")
    with suppress(FovealError):  # its group pattern need not fit other data
        if run.was_trained_on(earlier, then.split(dataset, earlier.seen)):
            split = {
                "data": {"group": then.data.group if now.data.group is None else now.data.group},
                "validation_share": then.validation_share if now.validation_share is None else now.validation_share,
                "split_seed": then.validation_seed if now.split_seed is None else now.split_seed,
            }
            return merged(settings, split)
    return settings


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
    if request.changes_effort:
        settings = merged(_without_effort(request, dataset, earlier, settings), request.options)
    kind, defaults = _defaults(request, dataset, earlier, choices.effort, settings)
    task = kind(convert(merged(defaults, settings), kind.recipe_type, request.origin), dataset.classes)
    if earlier:
        fine_tuning.start_from(task, earlier, dataset.splits["train"], request.start)
    return task


def _defaults(
    request: Request, dataset: Dataset, earlier: Checkpoint | None, effort: Effort, chosen: Settings
) -> tuple[type[AnyTask], Settings]:
    """The type of task, and what its data, its model and the run that it starts from put under the `chosen`."""
    name = chosen.get("model") or (earlier and earlier.progress.recipe.get("model"))
    kind, samples, brought = task_type(dataset.kind, name, request.module), len(dataset.splits["train"]), Settings()
    if earlier:
        if earlier.progress.kind != dataset.kind:
            raise FovealError(f"{request.start} is a {earlier.progress.kind} model, and this is {dataset.kind} data")
        named = (each for each in (name, earlier.progress.recipe.get("model")) if each != own_modules.OWN)
        if any(issubclass(task_type(dataset.kind, each), Solvable) for each in named):
            raise FovealError("--from is for neural networks; an SVM is always fitted afresh, and passes nothing on")
        # Through the recipe's type, which fills in any setting that is newer than the run.
        recipe = msgspec.to_builtins(convert(earlier.progress.recipe, kind.recipe_type, request.start))
        tuning = fine_tuning.settings(dataset.kind, effort, samples)
        brought = merged(tuning, {key: recipe[key] for key in kind.inherited})
    if model := registry.find(name, dataset.kind):
        brought = merged(model_settings(model, effort, samples), brought)
    return kind, merged(kind.defaults(dataset, effort, merged(brought, chosen)), brought)


def _without_effort(request: Request, dataset: Dataset, earlier: Checkpoint | None, settings: Settings) -> Settings:
    """A run's config.yaml lists all that its effort chose. This leaves only what the user did, less the epochs."""
    then = merged(request.options, request.configured, {} if request.module is None else {"model": own_modules.OWN})
    kind, defaults = _defaults(request, dataset, earlier, convert(then, Choices, request.origin).effort, then)
    fields = msgspec.structs.fields(kind.recipe_type)
    unset = {field.name: field.default for field in fields if field.default is not msgspec.NODEFAULT}
    own = differences(settings, merged(_plain(unset), _plain(defaults)))
    return {key: value for key, value in own.items() if key != "epochs"}


def _plain(settings: Settings) -> Settings:
    """As a file would hold them."""
    return msgspec.json.decode(msgspec.json.encode(settings))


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
