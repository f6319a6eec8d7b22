"""The write-ups' models, and the sign write-up's ablations, as the tables of docs/write-ups.md.

Usage: python bench/write_ups.py RUNS [NAME ...], with the data under FOVEAL_DATA. A NAME is a model or `ablations`,
and by default it makes them all. Each run gets a folder under RUNS, where an interrupted one goes on. The
seconds then leave out what was done before.
"""

import os
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

import foveal
from foveal.data import formats
from foveal.data.pictures import rgb_at
from foveal.data.splits import with_validation
from foveal.nn import published_signs, registry

DATA = Path(os.environ["FOVEAL_DATA"])
WORDS = (
    "aircraft carrier,airplane,alarm clock,ambulance,angel,animal migration,ant,anvil,apple,arm,asparagus,axe,"
    "backpack,banana,bandage,barn,baseball,baseball bat,basket,basketball"
)
MODELS = {
    "lenet": ["gtsrb"],
    "sermanet-ss": ["gtsrb"],
    "sermanet-ms": ["gtsrb"],
    "svm": ["tuberlin40", "quickdraw14"],
    "bag-of-features": ["tuberlin40"],
    "sketch-a-net": ["tuberlin40"],
    "sketch-a-net-small": ["quickdraw14"],
    "fashion-cnn": ["quickdraw14", "tuberlin40"],
    "doodle-cnn": ["quickdraw"],
    "inception": ["quickdraw"],
    "lstm": ["quickdraw"],
    "conv-lstm": ["quickdraw"],
}
SMALL_TEST_SPLITS, SLOW = {"tuberlin40", "quickdraw14"}, {"sketch-a-net"}
# The model, whether it sees the plain mean of the colours in place of luma, and whether local normalisation is on.
ABLATIONS = [
    ("lenet", True, False),
    ("lenet", False, False),
    ("sermanet-ss-no-dropout", False, False),
    ("sermanet-ss-no-dropout", False, True),
    ("sermanet-ss", False, True),
    ("sermanet-ms", False, True),
]
ABLATION_SCHEDULE = {"epochs": 1, "batch_size": 64, "validation_share": 0}


def show(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*titles: str) -> None:
    print()
    show(*titles)
    show(*["---"] * len(titles))


def models(runs: Path, names: list[str]) -> None:
    heading("model", "data", "seeds", "validation", "test", "parameters", "CPU seconds of the last seed")
    for name, data in ((model, data) for model in names for data in MODELS[model]):
        words, results = WORDS if data == "quickdraw" else None, []
        for seed in range(3 if data in SMALL_TEST_SPLITS and name not in SLOW else 1):
            start, folder = time.process_time(), runs / f"{name}.{data}.{seed}"
            results.append(foveal.train(DATA / data, folder, model=name, classes=words, seed=seed, resume=True).metrics)
        means = (np.mean([metrics[split]["accuracy"] for metrics in results]) for split in ("validation", "test"))
        scores, seconds = (f"{mean:.2%}" for mean in means), round(time.process_time() - start)
        show(name, data, len(results), *scores, f"{results[0]['parameters']:,}", seconds)


def ablations(runs: Path) -> None:
    """Trains on every second training picture, and scores tracks that were held out. The test split is not used."""
    settings = registry.find("sermanet-ss", "picture").settings
    registry.register(
        "sermanet-ss-no-dropout", "picture", partial(published_signs.single_scale, dropout=0), settings=settings
    )
    splits = with_validation(formats.read(DATA / "gtsrb"), None, seed=0, share=0.15).splits
    train, held_out = splits["train"], splits["validation"]
    colour = rgb_at(train.samples, 32)
    grey = colour.mean(3, np.float32).round().astype(np.uint8)

    heading("model", "picture", "normalisation", f"accuracy on {len(held_out):,}")
    for name, is_grey, is_local in ABLATIONS:
        words = name, "grey" if is_grey else "luma", "local and global" if is_local else "global"
        learnt, scored = (
            ((grey if is_grey else colour)[rows], train.labels[rows]) for rows in (train.rows[::2], held_out.rows)
        )
        config = ABLATION_SCHEDULE | {"model": name, "features": {"local_contrast": is_local}}
        folder = runs / ".".join(["ablation", *words]).replace(" ", "-")
        run = foveal.train(learnt, folder, test=scored, kind="picture", config=config, resume=True)
        show(*words, f"{run.metrics['accuracy']:.2%}")


if __name__ == "__main__":
    known = [*MODELS, "ablations"]
    if len(sys.argv) < 2 or not set(chosen := sys.argv[2:] or known) <= set(known):
        sys.exit(__doc__)
    models(Path(sys.argv[1]), [name for name in chosen if name in MODELS])
    if "ablations" in chosen:
        ablations(Path(sys.argv[1]))
