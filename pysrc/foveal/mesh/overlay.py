"""Drawing nodes and finds over a frame."""

import colorsys
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from foveal.mesh.labels import Classification
from foveal.mesh.objects import Find

MAX_DOT_RADIUS = 6


def class_colours(label: Classification) -> NDArray[np.uint8]:
    """[classes, 3]: each class's first mask colour, or where it has none, a hue unlike its neighbours'."""
    spare = [np.multiply(colorsys.hsv_to_rgb(index * 0.382 % 1, 0.9, 1), 255) for index in range(label.outputs)]
    return np.array([[*entry.colours, spare[i]][0] for i, entry in enumerate(label.classes)], np.uint8)


def offset_colours(offsets: NDArray[np.float32]) -> NDArray[np.uint8]:
    """[P, 4] RGBA for a seeker's output: hue for direction, fading out as the object gets far."""
    hue = np.arctan2(offsets[:, 1], offsets[:, 0])[:, None] - np.array([0, 2, 4]) * np.pi / 3
    nearness = (1 - np.abs(offsets).max(axis=1) / 0.75).clip(0, 1)
    return (np.nan_to_num(np.column_stack([0.5 + 0.5 * np.cos(hue), np.sqrt(nearness)])) * 255).astype(np.uint8)


def draw_nodes(
    image: NDArray[np.uint8],
    pixels: NDArray[np.float32],
    neighbours: NDArray[np.int32],
    colours: NDArray[np.uint8],
    finds: Sequence[Find] = (),
) -> Image.Image:
    """An RGB frame with a dot of RGB or RGBA `colours` [P, 3 or 4] at each node, and a cross at each find."""
    height, width = image.shape[:2]
    # Dots shrink with the gaps between nodes, so that the picture shows through both near and far.
    ends = np.vstack([pixels, [np.inf, np.inf]])[neighbours[: len(pixels)]]
    gaps = np.linalg.norm(ends - pixels[:, None], axis=2)
    radii = (0.35 * np.where(gaps > 0, gaps, np.inf).min(axis=1)).clip(max=MAX_DOT_RADIUS)
    opacity = colours[:, 3:] / 255 if colours.shape[1] == 4 else np.ones((len(colours), 1))

    canvas, centres = image[..., :3].copy(), np.rint(pixels).astype(np.intp)
    for step in np.mgrid[-MAX_DOT_RADIUS : MAX_DOT_RADIUS + 1, -MAX_DOT_RADIUS : MAX_DOT_RADIUS + 1].reshape(2, -1).T:
        reached = np.flatnonzero(radii >= np.hypot(*step))
        x, y = (centres[reached] + step).clip(0, (width - 1, height - 1)).T
        canvas[y, x] = image[y, x, :3] * (1 - opacity[reached]) + colours[reached, :3] * opacity[reached]

    picture = Image.fromarray(canvas)
    pen = ImageDraw.Draw(picture)
    for find in finds:
        across, down = find.pixel
        for colour, thickness in (("black", 3), ("white", 1)):
            pen.line([across - 6, down, across + 6, down], colour, thickness)
            pen.line([across, down - 6, across, down + 6], colour, thickness)
        pen.text((across + 9, down - 16), f"{find.confidence:.0%}", "white", stroke_width=1, stroke_fill="black")
    return picture
