"""The settings of a run, and merging them from defaults, a file and options."""

from collections.abc import Container, Mapping
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta

from foveal.data.dataset import Dataset, ReadOptions
from foveal.data.splits import Seen, with_validation
from foveal.nn.registry import Model

type Effort = Literal["quick", "standard", "best"]
type Count = Annotated[int, Meta(ge=1, le=10**9)]
type Fraction = Annotated[float, Meta(ge=0, lt=1)]
type Strength = Annotated[float, Meta(ge=0, le=1)]
type Rate = Annotated[float, Meta(ge=0, le=1e6)]
type Seed = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Settings = dict[str, Any]

MOST_EPOCHS = 200
VIEWS_BY_EFFORT = {"quick": 0.5, "standard": 1, "best": 8}  # as multiples of a named model's own schedule


class Choices(msgspec.Struct, frozen=True, kw_only=True):
    """The settings that are needed before the kind of input is known."""

    effort: Effort = "standard"
    seed: Seed = 0
    data: ReadOptions = ReadOptions()
    validation_share: Annotated[float, Meta(ge=0, le=0.33)] | None = None
    split_seed: Seed | None = None  # where it is not `seed`

    @property
    def validation_seed(self) -> int:
        return self.seed if self.split_seed is None else self.split_seed

    def split(self, dataset: Dataset, seen: Seen | None = None) -> Dataset:
        return with_validation(dataset, self.data.group, self.validation_seed, self.validation_share, seen)


class Recipe(Choices, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What every kind of input shares. Each task adds its own fields."""

    model: str
    epochs: Count
    batch_size: Count = 128
    optimiser: str = "muon"
    learning_rate: Rate = 0.003
    muon_rate: Rate = 0.03
    momentum: Fraction = 0.9
    weight_decay: Rate = 0.05
    warmup: Fraction = 0.05


class ClassifierRecipe(Recipe, frozen=True, kw_only=True):
    loss: Literal["cross-entropy", "focal"] = "cross-entropy"
    label_smoothing: Fraction = 0.1
    gamma: Rate = 2.0
    balance: Literal["none", "batch", "classes"] = "none"


class Plan(NamedTuple):
    """An effort makes `epochs` passes, or as many as it takes to see from `fewest` to `most` samples."""

    model: str
    epochs: int
    fewest: int
    most: int

    def epochs_for(self, samples: int) -> int:
        seen = min(max(self.epochs * samples, self.fewest), self.most)
        return min(max(round(seen / samples), 1), MOST_EPOCHS)


def ranges_in[S: msgspec.Struct](epoch: int, epochs: int, ranges: S, final_strength: float, kept: Container[str]) -> S:
    """An augmentation's ranges in that epoch. Over the last third of a run all but the `kept` shrink."""
    if 3 * epoch < 2 * epochs - 1:
        return ranges
    reaches = msgspec.structs.asdict(ranges)
    return type(ranges)(**{name: reach if name in kept else reach * final_strength for name, reach in reaches.items()})


def model_settings(model: Model, effort: Effort, samples: int) -> Settings:
    """What a named model brings with it, for a training split of that many samples."""
    if model.views is None:
        return dict(model.settings)
    views = round(model.views * VIEWS_BY_EFFORT[effort])
    return {"epochs": Plan(model.name, 1, views, views).epochs_for(samples), **model.settings}


def chosen_count(chosen: Settings, name: str) -> int | None:
    """The user's value, unless it is one that the recipe is about to refuse."""
    value = chosen.get(name)
    return value if isinstance(value, int) and 0 < value <= 10**9 else None


def differences(settings: Mapping[str, Any], base: Mapping[str, Any]) -> Settings:
    """The least that gives `settings` when it is merged over `base`."""
    result: Settings = {}
    for key, value in settings.items():
        if isinstance(value, Mapping) and isinstance(base.get(key), Mapping):
            if inner := differences(value, base[key]):
                result[key] = inner
        elif key not in base or value != base[key]:
            result[key] = value
    return result
