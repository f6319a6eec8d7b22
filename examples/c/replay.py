"""Stands in for robot.c's camera: sends a folder's frames (image7.jpg with lens7.yaml...) to standard output."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

from foveal.mesh import Camera

if len(sys.argv) != 2 or not (pictures := sorted(Path(sys.argv[1]).glob("image*"))):
    sys.exit("usage: python replay.py FOLDER, with files such as image7.jpg and lens7.yaml")
for picture in pictures:
    image = Image.open(picture).convert("RGB")
    camera = Camera.read(picture.with_name(f"lens{picture.stem.removeprefix('image')}.yaml"))
    numbers = np.hstack([*camera.lens.values(image.size), *camera.Hoc])
    sys.stdout.buffer.write(" ".join(f"{number:.17g}" for number in numbers).encode() + b"\n" + image.tobytes())
