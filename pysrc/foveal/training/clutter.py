"""Random things that get in a picture's way, and random scenes with nothing to recognise in them.

Scenes follow the dead leaves model (Matheron 1968): shapes of every size, heaped up, have much the statistics of a
photograph. Nothing here is taken from a data set, so a model's licence depends on its own data alone.
"""

import math
from random import Random

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from foveal import kernels

SIDE = 64  # of the canvas
MOST = 4096  # overlays in a run, and scenes
WHITE, BLACK = (255, 255, 255), (0, 0, 0)

type Colour = tuple[int, ...]


class _Canvas:
    def __init__(self, random: Random, ground: Colour = (0, 0, 0, 0)) -> None:
        self.random, self.image = random, Image.new("RGBA", (SIDE, SIDE), ground)
        self.draw = ImageDraw.Draw(self.image)

    def shape(self, colour: Colour, radius: float, spread: float = 0.6) -> None:
        """An oval, a box or a shard, at most `spread` from the middle. Lengths are fractions of the side."""
        random = self.random
        x, y = (SIDE * (0.5 + random.uniform(-spread, spread)) for _ in range(2))
        wide, tall = SIDE * radius * (stretch := random.lognormvariate(0, 0.4)), SIDE * radius / stretch
        if (choice := random.random()) < 0.6:
            paint = self.draw.ellipse if choice < 0.3 else self.draw.rectangle
            paint((x - wide, y - tall, x + wide, y + tall), colour)
        else:
            turns = sorted(random.uniform(0, math.tau) for _ in range(random.randint(4, 7)))
            self.draw.polygon([(x + 1.4 * wide * math.cos(a), y + 1.4 * tall * math.sin(a)) for a in turns], colour)

    def streak(self, colour: Colour, width: float, length: float = 1.0) -> None:
        """Half of them are upright or level, as poles and walls are."""
        random = self.random
        x, y = random.uniform(0, SIDE), random.uniform(0, SIDE)
        angle = random.uniform(0, math.pi) if random.random() < 0.5 else random.choice((0, math.pi / 2))
        dx, dy = SIDE * length * math.cos(angle), SIDE * length * math.sin(angle)
        self.draw.line((x - dx, y - dy, x + dx, y + dy), colour, max(round(width * SIDE), 1))

    def window(self, colour: Colour, margin: float) -> None:
        """Replaces all but a margin and the corners."""
        edge, radius = margin * SIDE, SIDE * self.random.uniform(0.3, 0.45)
        self.draw.rounded_rectangle((edge, edge, SIDE - edge, SIDE - edge), radius, colour)


def _colour(random: Random, vivid: float) -> Colour:
    grey, share = random.uniform(0, 255), vivid * random.random()
    return tuple(round(grey + share * (random.uniform(0, 255) - grey)) for _ in range(3))


def _scene(random: Random) -> _Canvas:
    vivid = random.random()
    canvas = _Canvas(random, _colour(random, vivid))
    count = round(100 ** random.random() ** 0.6)
    for radius in sorted((0.02 * 20 ** random.random() ** 1.5 for _ in range(count)), reverse=True):
        if random.random() < 0.3:
            canvas.streak(_colour(random, vivid), radius / 2, random.random())
        else:
            canvas.shape(_colour(random, vivid), radius)
    return canvas


def _surround(random: Random) -> _Canvas:
    """Another background: a scene, or the plain white of clip art."""
    canvas = _scene(random) if random.random() < 0.75 else _Canvas(random, WHITE)
    canvas.window((0, 0, 0, 0), random.uniform(-0.03, 0.06))
    return canvas


def _backlight(random: Random) -> _Canvas:
    """Against the sky, the outline takes nearly all the contrast, and leaves little to what is within it."""
    canvas = _Canvas(random, WHITE)
    for _ in range(random.randint(0, 3)):
        canvas.streak(_colour(random, 0.3), random.uniform(0.02, 0.3))
    canvas.window((*BLACK, 255 - round(8 * 8 ** random.random())), random.uniform(0.02, 0.15))
    return canvas


def _shade(random: Random) -> _Canvas:
    """Shadows or glare."""
    canvas, tone = _Canvas(random), BLACK if random.random() < 0.7 else WHITE
    colour, count = (*tone, random.randint(80, 210)), round(20 ** random.random())
    for _ in range(count):
        if random.random() < 0.5:
            canvas.streak(colour, random.uniform(0.2, 0.7) / count**0.8)
        else:
            canvas.shape(colour, random.uniform(0.2, 0.5) / count**0.5, 0.4)
    return canvas


def _stickers(random: Random) -> _Canvas:
    canvas = _Canvas(random)
    for _ in range(count := random.randint(1, 4)):
        canvas.shape(_colour(random, 1), random.uniform(0.05, 0.16) / count**0.4, 0.3)
    return canvas


def _branches(random: Random) -> _Canvas:
    canvas, colour = _Canvas(random), _colour(random, 0.3)
    for _ in range(random.randint(1, 4)):
        canvas.streak(colour, random.uniform(0.015, 0.07), random.uniform(0.2, 1))
    return canvas


def _specks(random: Random) -> _Canvas:
    """Snow or dirt."""
    canvas, tone = _Canvas(random), WHITE if random.random() < 0.6 else _colour(random, 0.3)
    for _ in range(count := round(6 * 12 ** random.random())):
        canvas.shape((*tone, random.randint(140, 255)), random.uniform(0.05, 0.22) / count**0.5, 0.5)
    return canvas


def count_for(size: int) -> int:
    """Fewer of larger ones, to keep to 64 MB."""
    return min(MOST, MOST * SIDE**2 // size**2)


def overlays(count: int, size: int, seed: int) -> NDArray[np.uint8]:
    """RGBA [count,size,size,4]"""
    random = Random(f"overlays {seed}")
    kinds = (_shade, _surround, _stickers, _shade, _branches, _specks, _backlight)
    drawn = (kinds[i % len(kinds)](random).image for i in range(count))
    return np.stack([np.asarray(image.resize((size, size), Image.Resampling.BILINEAR)) for image in drawn])


def scenes(count: int, size: int, seed: int) -> NDArray[np.uint8]:
    """RGB [count,size,size,3], of any contrast, and with a camera's grain."""
    random, rng = Random(f"scenes {seed}"), np.random.default_rng(seed)
    drawn = kernels.resize(np.stack([np.asarray(_scene(random).image.convert("RGB")) for _ in range(count)]), size)
    contrast, light, grain = (rng.uniform(least, 1, (count, 1, 1, 1)) for least in (0.15, 0, 0))
    lit = drawn * contrast + 255 * light * (1 - contrast) + 5 * grain**3 * rng.standard_normal((count, size, size, 1))
    return lit.clip(0, 255).astype(np.uint8)
