"""The Visual Mesh's `config.yaml`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from foveal.errors import FovealError
from foveal.mesh.augment import Ground, ImageAugmentations, Orientation, Spotlight
from foveal.mesh.geometry import MeshSpec
from foveal.mesh.labels import Classification, Label, Seeker
from foveal.mesh.structure import LayerPlan, Structure, plan_layers
from foveal.yaml_files import Section, convert, merged, one_of, read_yaml

type Count = Annotated[int, msgspec.Meta(ge=1)]
type Rate = Annotated[float, msgspec.Meta(ge=0, le=1000)]

FLAVOURS = ("view", "example", "orientation", "label", "projection")


class Optimiser(Section, frozen=True):
    type: Literal["Adam", "SGD", "Ranger"]
    sync_period: Count = 6
    slow_step_size: Annotated[float, msgspec.Meta(gt=0, le=1)] = 0.5


class Static(Section, frozen=True, tag="static"):
    value: Rate

    def at(self, epoch: int, epochs: int) -> float:
        return self.value


class OneCycle(Section, frozen=True, tag="one_cycle"):
    min_learning_rate: Rate
    max_learning_rate: Rate
    decay_learning_rate: Rate
    cycle_epochs: Count
    hot_start: bool = False

    def at(self, epoch: int, epochs: int) -> float:
        low, cycle = self.min_learning_rate, self.cycle_epochs
        if epoch <= cycle:
            return low + (self.max_learning_rate - low) * (1 - abs(2 * epoch / cycle - 1))
        return low + (self.decay_learning_rate - low) * (epoch - cycle) / (epochs - cycle)


class Validation(Section, frozen=True):
    """Pacing and TensorBoard's display, which change no weight. foveal validates on the whole split."""

    samples: int | None = None
    log_frequency: str | int | None = None
    progress_images: int | None = None


class Training(Section, frozen=True):
    epochs: Count
    optimiser: Optimiser = Optimiser("Adam")
    learning_rate: Static | OneCycle = Static(1e-3)
    batches_per_epoch: Count | None = None
    validation: Validation | None = None


class SplitConfig(Section, frozen=True):
    paths: tuple[str, ...] | str = ()
    batch_size: Count | None = None
    keys: dict[str, str] = msgspec.field(default_factory=dict)
    config: dict[str, Any] | None = None


class _Datasets(Section, frozen=True):
    training: SplitConfig = SplitConfig()
    validation: SplitConfig = SplitConfig()
    testing: SplitConfig = SplitConfig()


class _Flavour(Section, frozen=True):
    type: str
    config: dict[str, Any] | None = None
    augmentations: dict[str, Any] | None = None


class _Network(Section, frozen=True):
    structure: Structure


class _Testing(Section, frozen=True):
    n_points: int | None = None


class _File(Section, frozen=True):
    label: _Flavour
    projection: _Flavour
    view: _Flavour = _Flavour("Monoscopic")
    example: _Flavour = _Flavour("Image")
    orientation: _Flavour = _Flavour("Ground")
    dataset: _Datasets = _Datasets()
    network: _Network | None = None
    training: Training | None = None
    testing: _Testing | None = None


class _Projection(Section, frozen=True):
    geometry: dict[str, Any]
    mesh: dict[str, Any] = msgspec.field(default_factory=dict)


class Flavours(NamedTuple):
    """How frames become nodes and labels."""

    spec: MeshSpec
    label: Label
    orientation: Orientation
    colours: ImageAugmentations


class MeshConfig(NamedTuple):
    path: Path
    flavours: Flavours
    """For validation, testing and the trained model: without augmentations."""
    training_flavours: Flavours
    splits: dict[str, SplitConfig]
    layers: list[LayerPlan] | None
    training: Training | None

    @property
    def augments(self) -> bool:
        return self.training_flavours != _without_augmentations(self.training_flavours)


def _nested(flavour: Any) -> Any:
    """The Visual Mesh's own examples put `augmentations` beside `config`, one level above where it is read."""
    if not isinstance(flavour, dict) or not flavour.get("augmentations"):
        return flavour
    rest = {key: value for key, value in flavour.items() if key != "augmentations"}
    return merged(rest, {"config": {"augmentations": flavour["augmentations"]}})


def _options(flavour: _Flavour, name: str, kinds: tuple[str, ...]) -> tuple[str, dict[str, Any]]:
    return one_of(flavour.type, kinds, f"{name}.type"), dict(flavour.config or {})


def _augmentations(options: dict[str, Any], kind: Any, name: str) -> Any:
    wrapper = msgspec.defstruct("Options", [("augmentations", kind | None, None)], forbid_unknown_fields=True)
    return msgspec.structs.astuple(convert(options, wrapper, f"{name}.config"))[0] or kind()


def _label(flavour: _Flavour, spec: MeshSpec) -> Label:
    kind, options = _options(flavour, "label", ("Classification", "Seeker"))
    if kind == "Classification":
        return convert(options, Classification, "label.config")
    # A seeker may repeat the projection's mesh and geometry. Offsets in any other units would not fit the nodes.
    repeated = {key: options.pop(key, None) or {} for key in ("mesh", "geometry")}
    own = convert(repeated, _Projection, "label.config")
    stated = convert({**msgspec.structs.asdict(spec), **own.mesh, **own.geometry}, MeshSpec, "label.config")
    for key in ("model", "shape", "radius"):
        if getattr(stated, key) != getattr(spec, key) and (key != "model" or stated.model[:-1] != spec.model[:-1]):
            raise FovealError(f"label.config has {key} {getattr(stated, key)}, but projection has {getattr(spec, key)}")
    return convert(options, Seeker, "label.config")


def _resolve(file: _File, changes: dict[str, Any] | None) -> Flavours:
    if unknown := [name for name in changes or {} if name not in FLAVOURS]:
        raise FovealError(f"a split's config can change {', '.join(FLAVOURS)}, but not `{unknown[0]}`")
    base = {name: _nested(msgspec.to_builtins(getattr(file, name))) for name in FLAVOURS}
    sections = merged(base, {name: _nested(change) for name, change in (changes or {}).items() if change})
    view, example, orientation, label, projection = (convert(sections[name], _Flavour, name) for name in FLAVOURS)
    convert(_options(view, "view", ("Monoscopic",))[1], Section, "view.config")
    parts = convert(_options(projection, "projection", ("VisualMesh",))[1], _Projection, "projection.config")
    spec = convert({**parts.mesh, **parts.geometry}, MeshSpec, "projection.config")
    kind, options = _options(orientation, "orientation", ("Ground", "Spotlight"))
    return Flavours(
        spec,
        _label(label, spec),
        _augmentations(options, Ground if kind == "Ground" else Spotlight, "orientation"),
        _augmentations(_options(example, "example", ("Image",))[1], ImageAugmentations, "example"),
    )


def _without_augmentations(flavours: Flavours) -> Flavours:
    return flavours._replace(orientation=type(flavours.orientation)(), colours=ImageAugmentations())


def _interpret(file: _File, path: Path, classes: Sequence[str] | None) -> MeshConfig:
    splits: dict[str, SplitConfig] = msgspec.structs.asdict(file.dataset)
    training, validation, testing = (_resolve(file, split.config) for split in splits.values())
    base = _resolve(file, None)
    for name, flavours in (("validation", validation), ("testing", testing)):
        if flavours not in (base, _without_augmentations(base)):
            raise FovealError(
                f"dataset.{name}.config cannot be honoured: models are scored on their own mesh, as it is"
            )
    if training.label != base.label or training.spec.degree != base.spec.degree:
        raise FovealError("dataset.training.config cannot change the label or the number of neighbours")

    if classes is not None:
        if not isinstance(base.label, Classification):
            raise FovealError("a seeker has no classes to choose from")
        base = base._replace(label=base.label.only(classes, "it"))
        training = training._replace(label=base.label)
    layers = plan_layers(file.network.structure, base.label) if file.network else None
    return MeshConfig(path, _without_augmentations(base), training, splits, layers, file.training)


def is_mesh_config(document: Mapping[str, Any]) -> bool:
    """Whether a file is this one, as opposed to foveal's own settings, which have no flavour sections."""
    return "projection" in document or (isinstance(label := document.get("label"), dict) and "config" in label)


def read_config(path: str | Path, classes: Sequence[str] | None = None) -> MeshConfig:
    """With `classes`, the colours of all others are unlabelled."""
    file = convert(read_yaml(path), _File, path)
    try:
        return _interpret(file, Path(path), classes)
    except FovealError as error:
        raise FovealError(f"{path}: {error}") from None
