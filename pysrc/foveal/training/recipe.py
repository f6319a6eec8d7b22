"""The settings of a run, and merging them from defaults, a file and options."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from foveal.data.dataset import ReadOptions
from foveal.errors import FovealError

Effort = Literal["quick", "standard", "best"]
Count = Annotated[int, Meta(ge=1, le=10**9)]
Fraction = Annotated[float, Meta(ge=0, lt=1)]
Rate = Annotated[float, Meta(ge=0, le=1e6)]
Settings = dict[str, Any]


class Choices(msgspec.Struct, frozen=True, kw_only=True):
    """The settings that are needed before the kind of input is known."""

    effort: Effort = "standard"
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    data: ReadOptions = ReadOptions()
    validation_share: Annotated[float, Meta(ge=0, le=0.33)] | None = None


class Recipe(Choices, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What every kind of input shares. Each task adds its own fields."""

    model: str
    epochs: Count
    batch_size: Count = 128
    optimiser: str = "muon"
    learning_rate: Rate = 0.003
    muon_rate: Rate = 0.03
    weight_decay: Rate = 0.05
    warmup: Fraction = 0.05


class ClassifierRecipe(Recipe, frozen=True, kw_only=True):
    loss: Literal["cross-entropy", "focal"] = "cross-entropy"
    label_smoothing: Fraction = 0.1
    gamma: Rate = 2.0
    balance: Literal["none", "batch", "classes"] = "none"


def merged(*layers: Mapping[str, Any], _depth: int = 0) -> Settings:
    """Later layers win. Mappings merge key by key."""
    if _depth > 16:
        raise FovealError("the settings are nested more than 16 deep")
    result: Settings = {}
    for layer in layers:
        for key, value in layer.items():
            both = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
            result[key] = merged(result[key], value, _depth=_depth + 1) if both else value
    return result
