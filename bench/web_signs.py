"""How a sign model holds up on spoilt copies of GTSRB, and on street scenes with no sign in them.

    python bench/web_signs.py MODEL [test]

The signs are the validation tracks of a run with the model's seed, or else the test split. They are spoilt with OpenCV
and pieces of CamVid, so none of this is the code or the data that training uses.
"""

import os
import sys
from pathlib import Path

import cv2
import numpy as np

import foveal
from foveal.data import formats
from foveal.data.splits import with_validation

DATA = Path(os.environ["FOVEAL_DATA"])
SIDE = 96  # at which the spoiling is done


def street_crops(split, count, rng):
    """Squares of 24 to 240 pixels from anywhere in CamVid's frames. The few that hold a real sign count as errors."""
    frames = [cv2.imread(str(path))[..., ::-1] for path in sorted((DATA / "camvid" / split).glob("image*"))]
    for _ in range(count):
        frame, side = frames[rng.integers(len(frames))], round(24 * 10 ** rng.random())
        y, x = (rng.integers(length - side) for length in frame.shape[:2])
        yield cv2.resize(frame[y : y + side, x : x + side], (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def highlight(sign):
    return np.percentile(sign[24:72, 24:72], 95)


def moved(sign, corners, ground):
    """The sign with its corners at these fractions of the side, fading into `ground`."""
    square = np.float32([[0, 0], [1, 0], [1, 1], [0, 1]])
    matrix = cv2.getPerspectiveTransform(square * SIDE, np.float32(corners) * SIDE)
    cover = cv2.blur(np.pad(np.ones((SIDE - 8, SIDE - 8), np.float32), 4), (7, 7))
    sign, cover = (cv2.warpPerspective(layer, matrix, (SIDE, SIDE)) for layer in (sign, cover))
    return sign * cover[..., None] + ground * (1 - cover[..., None])


def loose(sign, street, rng):
    side = rng.uniform(0.62, 0.8)
    x, y = (1 - side) * rng.uniform(0.2, 0.8, 2)
    return moved(sign, [[x, y], [x + side, y], [x + side, y + side], [x, y + side]], street * highlight(sign) / 255)


def tight(sign, street, rng):
    left, top, right, bottom = rng.integers(10, 17, 4)
    return sign[top:-bottom, left:-right]


def oblique(sign, street, rng):
    x, lean = rng.uniform(0.1, 0.2), rng.uniform(-0.1, 0.1)
    far, near = rng.permutation([rng.uniform(0.05, 0.14), -0.03])
    corners = [[x, far + lean], [1 - x, near - lean], [1 - x, 1 - near - lean], [x, 1 - far + lean]]
    return moved(sign, corners, street * highlight(sign) / 255)


def snow(sign, street, rng):
    drifts, flakes = (
        cv2.resize(rng.standard_normal((n, n)), (SIDE, SIDE), None, 0, 0, cv2.INTER_CUBIC) for n in (5, 24)
    )
    cover = np.clip(2 * (0.6 * drifts + flakes - 1.1), 0, 0.9)[..., None]
    return sign * (1 - cover) + min(1.2 * highlight(sign), 255) * cover


def stickers(sign, street, rng):
    sign = sign.copy()
    for _ in range(2):
        (x, y), (wide, tall) = rng.integers(20, 62, 2), rng.integers(9, 17, 2)
        sign[y : y + tall, x : x + wide] = (
            cv2.resize(street, (wide, tall)) * rng.uniform(0.3, 1.5, 3) * highlight(sign) / 200
        )
    return sign


def low_contrast(sign, street, rng):
    """Fog, which leaves the sign from 25 to 50 grey levels."""
    return (sign - sign.min()) / np.ptp(sign) * rng.uniform(25, 50) + rng.uniform(100, 200)


def backlit(sign, street, rng):
    """Before a sky that is 5 to 15 times as bright as the sign's lightest part."""
    middle = cv2.GaussianBlur(cv2.circle(np.zeros((SIDE, SIDE), np.float32), (48, 48), 44, 1, -1), (0, 0), 1)[..., None]
    return middle * sign * (240 / rng.uniform(5, 15) / highlight(sign)) + (1 - middle) * 240


def clip_art(sign, street, rng):
    """Flat colours, cut out along the outline of the sign's middle, on a ground that transparency makes white."""
    low, high = np.percentile(sign[24:72, 24:72], (5, 90), axis=(0, 1))
    flat = 255 / (1 + np.exp(-8 * (np.clip((sign - low.min()) / (high.max() - low.min() + 1), 0, 1) - 0.45)))
    alpha = cv2.circle(np.zeros((SIDE, SIDE), np.float32), (48, 48), 42, 255, -1)
    return np.dstack([flat, alpha])[6:-6, 6:-6]


SPOILERS = (loose, tight, oblique, snow, stickers, low_contrast, backlit, clip_art)


def spoilt(signs, spoil, streets):
    rng = np.random.default_rng(0)
    for i, sign in enumerate(signs):
        large = cv2.resize(sign, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC).astype(np.float32)
        yield spoil(large, streets[i % len(streets)].astype(np.float32), rng).clip(0, 255).astype(np.uint8)


def main(name, split="validation"):
    model = foveal.load(name)
    chosen = with_validation(formats.read(DATA / "gtsrb"), None, model.info.training["seed"]).splits[split]
    signs, labels = [chosen.samples.picture(row) for row in chosen.rows.tolist()], chosen.labels[chosen.rows]
    streets = list(street_crops({"test": "testing"}.get(split, split), 3000, np.random.default_rng(0)))

    def row(title, pictures, labels=None):
        scores = model.probabilities(pictures)
        accuracy = "" if labels is None else f"{(scores.argmax(1) == labels).mean():.2%}"
        print(f"| {title} | {accuracy} | {(scores.max(1) < model.info.unsure_below).mean():.1%} |")

    print("| pictures | accuracy | unsure |\n| --- | --- | --- |")
    row("as they are", signs, labels)
    for spoil in SPOILERS:
        row(spoil.__name__.replace("_", " "), spoilt(signs, spoil, streets), labels)
    row("no sign", streets)


if __name__ == "__main__":
    main(*sys.argv[1:])
