"""Puts a finished run into the package as a shipped model: an int8 file, and the weights in half precision.

python tools/ship.py RUN NAME
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw

import foveal
from foveal import kernels, shipped
from foveal.saving import MODEL_FILE
from foveal.training.checkpoint import Checkpoint

SIDES = (3, 4, 5, 6, 8, 12, 32)


def own_examples(checkpoint):
    """Polygons, for later exports to be checked on, so that the package holds no sample of anyone's data."""
    if checkpoint.progress.kind == "sketch":
        turns = [np.linspace(0, 2 * np.pi, sides + 1) for sides in SIDES]
        drawings = foveal.Drawings.from_strokes([[[np.sin(turn).tolist(), (-np.cos(turn)).tolist()]] for turn in turns])
        return {"points": torch.tensor(kernels.sequences(drawings, offsets=False))}
    size, pictures = checkpoint.progress.recipe["size"], []
    for sides in SIDES:
        draw = ImageDraw.Draw(picture := Image.new("RGB", (128, 128), "grey"))
        draw.regular_polygon((64, 64, 56), sides, fill="white", outline="red", width=12)
        draw.text((64, 64), "50", "black", anchor="mm", font_size=48)
        pictures.append(np.asarray(picture))
    return {"image": torch.tensor(kernels.resize(np.stack(pictures), size))}


def main(run, name):
    checkpoint = Checkpoint.load(Path(run))
    checkpoint.network = {key: value.half() if value.ndim > 1 else value for key, value in checkpoint.network.items()}
    with tempfile.TemporaryDirectory() as scratch:
        checkpoint.save(Path(scratch))
        model = foveal.export(scratch, Path(scratch, MODEL_FILE), int8=True, show=print)
        (folder := Path(shipped.__file__).with_name(name)).mkdir(exist_ok=True)
        shutil.copyfile(model, folder / MODEL_FILE)
    checkpoint.examples, checkpoint.digests = own_examples(checkpoint), {}
    checkpoint.progress.source = checkpoint.progress.start = None
    checkpoint.save(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
