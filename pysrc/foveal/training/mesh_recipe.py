"""A mesh run's settings, and their defaults from the data's config.yaml."""

from typing import Literal

import msgspec

from foveal.mesh.augment import Gamma, Ground, ImageAugmentations, Normal, Orientation
from foveal.mesh.config import Flavours, MeshConfig, OneCycle, Static
from foveal.mesh.geometry import MeshSpec
from foveal.mesh.labels import Label, Seeker
from foveal.mesh.structure import LayerPlan
from foveal.training.recipe import Count, Effort, Fraction, Plan, Rate, Recipe, Settings

CUSTOM = "custom"  # the model whose layers are listed in the recipe

COLOURS = ImageAugmentations(
    brightness=Normal(0, 0.02),
    contrast=Normal(1, 0.1),
    balance=Normal(1, 0.03),
    hue=Normal(0, 0.015),
    saturation=Normal(1, 0.15),
    gamma=Gamma(Normal(1, 0.1), Normal(1, 0.15)),
)

CLASSIFIER_PLANS = {
    "quick": Plan("dilated-small", 1, 2500, 20_000),
    "standard": Plan("dilated", 3, 9000, 100_000),
    "best": Plan("dilated-large", 10, 30_000, 1_000_000),
}
SEEKER_PLANS = {
    "quick": Plan("seeker", 1, 3000, 20_000),
    "standard": Plan("seeker", 3, 7500, 100_000),
    "best": Plan("dilated", 10, 30_000, 1_000_000),
}


class MeshRecipe(Recipe, frozen=True, kw_only=True):
    """`batch_size` counts frames. `orientation` and `colours` hold the augmentations."""

    mesh: MeshSpec
    label: Label
    training_mesh: MeshSpec | None = None
    orientation: Orientation = Ground()
    colours: ImageAugmentations = ImageAugmentations()
    layers: tuple[LayerPlan, ...] = ()
    activation: Literal["softmax", "sigmoid"] = "softmax"  # of a named classifier's output
    gamma: Rate = 1.0
    balance: Literal["visualmesh", "batch"] | Fraction = 0.4  # a number weighs each class by its rarity to that power
    batches_per_epoch: Count | None = None
    schedule: Static | OneCycle | None = None  # this and the next two are for adam, sgd and ranger
    sync_period: Count = 6
    slow_step_size: Rate = 0.5

    def flavours(self, augmented: bool) -> Flavours:
        if augmented:
            return Flavours(self.training_mesh or self.mesh, self.label, self.orientation, self.colours)
        return Flavours(self.mesh.exact(), self.label, type(self.orientation)(), ImageAugmentations())


def default_settings(config: MeshConfig | None, frames: int, effort: Effort, chosen: Settings) -> Settings:
    """foveal's recipe, under whatever the config asks for. Choosing an effort sets its `training` section aside."""
    given = config.flavours.label if config else chosen.get("label")
    is_seeker = isinstance(given, Seeker) or (isinstance(given, dict) and "scale" in given)
    plan = (SEEKER_PLANS if is_seeker else CLASSIFIER_PLANS)[effort]
    settings: Settings = {
        "model": plan.model,
        "epochs": plan.epochs_for(frames),
        "batch_size": 2,
        "muon_rate": 0.02,
        "learning_rate": 0.003,
        "weight_decay": 0.1,
        "warmup": 0.05,
    }
    if chosen.get("layers"):  # from a model.yaml, whose long training a short run could easily undo
        settings |= {"learning_rate": 0.001, "muon_rate": 0.003, "weight_decay": 0.0}
    if config is None:
        return settings

    spec, label, orientation, colours = config.training_flavours
    training = None if "effort" in chosen else config.training
    if not (training or config.augments):
        colours = COLOURS
        if isinstance(orientation, Ground):
            orientation = Ground(Normal(0, 0.4 * spec.radius), Normal(0, 0.02), mirror=0.5)
    settings |= {"mesh": config.flavours.spec, "label": label, "orientation": orientation, "colours": colours}
    if spec != config.flavours.spec:
        settings["training_mesh"] = spec
    if config.layers and "model" not in chosen:
        settings |= {"model": CUSTOM, "layers": config.layers}
    if "effort" not in chosen and (size := config.splits["training"].batch_size):
        settings["batch_size"] = size
    if training:
        settings |= {
            "epochs": training.epochs,
            "batches_per_epoch": training.batches_per_epoch,
            "optimiser": training.optimiser.type.lower(),
            "sync_period": training.optimiser.sync_period,
            "slow_step_size": training.optimiser.slow_step_size,
            "schedule": training.learning_rate,
            "weight_decay": 0.0,
            "gamma": 2.0,
            "balance": "visualmesh",
        }
    return msgspec.to_builtins(settings)
