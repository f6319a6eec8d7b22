"""How a sketch model fares on drawings as people have them. Pictures are drawn by OpenCV, not by foveal.

Usage: python bench/own_drawings.py MODEL DATA [COUNT], where DATA has a test split of strokes.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np

import foveal
from foveal.data import formats

SUBPIXEL_BITS = 4

Strokes = list[list[list[float]]]


def ink(strokes: Strokes, pen: int = 6, side: int = 430, corner: int = 41, canvas: int = 512) -> np.ndarray:
    lines = [((np.array(stroke[:2]).T * side / 255 + corner) * 2**SUBPIXEL_BITS).astype(np.int32) for stroke in strokes]
    return cv2.polylines(np.zeros((canvas, canvas), np.uint8), lines, False, 255, pen, cv2.LINE_AA, SUBPIXEL_BITS)


def on_white(strokes: Strokes, **style: int) -> np.ndarray:
    return 255 - ink(strokes, **style)


def as_svg(strokes: Strokes) -> str:
    points = (" ".join(f"{x:g},{y:g}" for x, y in zip(*stroke[:2], strict=True)) for stroke in strokes)
    lines = "".join(f'<polyline points="{line}"/>' for line in points)
    return f'<svg><g fill="none" stroke="black" transform="translate(70 9) scale(3)">{lines}</g></svg>'


FORMS: dict[str, Callable[[Strokes], Any]] = {
    "strokes in other coordinates, drawn backwards": lambda strokes: [
        (np.array(stroke[:2])[:, ::-1] * 3.7 - 900).tolist() for stroke in strokes[::-1]
    ],
    "SVG": as_svg,
    "black on white": on_white,
    "white on black": ink,
    "ink only in alpha": lambda strokes: cv2.merge([np.zeros((512, 512), np.uint8)] * 3 + [ink(strokes)]),
    "150 pixels, off-centre on 1,024": partial(on_white, pen=3, side=150, corner=800, canvas=1024),
    **{f"pen of {pen} on 512": partial(on_white, pen=pen) for pen in (1, 15, 22, 30)},
}


def main(model_path: str, data: str, count: int = 3000) -> None:
    model, dataset = foveal.load(model_path), formats.read(data)
    split = dataset.splits["test"]
    rows = np.random.default_rng(0).permutation(split.rows)[:count]
    drawings, truth = (
        split.samples.take(rows),
        dataset.positions_in(model.classes, split, "the model")[split.labels[rows]],
    )
    clean, lists = model.probabilities(drawings).argmax(1), drawings.to_strokes()

    print("| form | top-1 | same answer as for the strokes |\n| --- | --- | --- |")
    print(f"| strokes | {np.mean(clean == truth):.1%} | |")
    for name, form in FORMS.items():
        guesses = model.probabilities(map(form, lists)).argmax(1)
        print(f"| {name} | {np.mean(guesses == truth):.1%} | {np.mean(guesses == clean):.1%} |", flush=True)
    top_five = model.probabilities(drawings.beginnings(0.5)).argsort(1)[:, -5:]
    print(f"\nFrom the first half of the points, in the top five: {np.mean((top_five == truth[:, None]).any(1)):.1%}")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], *map(int, sys.argv[3:]))
