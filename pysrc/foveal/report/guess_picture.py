"""A sample beside its five most probable classes, as a PNG file."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from foveal.errors import FovealError
from foveal.progress import say
from foveal.report.thumbnails import picture_of
from foveal.runtime.classifier import NamedGuess
from foveal.runtime.predictor import Answer
from foveal.saving import unused_path
from foveal.text import printable

BARS = 5


def saving(answers: Iterable[Answer | FovealError], folder: Path) -> Iterator[Answer | FovealError]:
    """The same answers, with each guess saved as it passes."""
    for answer in answers:
        if isinstance(answer, NamedGuess):
            say(f"Saved {printable(str(_save(answer, folder)))}")
        yield answer


def _save(answer: NamedGuess, folder: Path) -> Path:
    """Under the input's name, without overwriting any file."""
    figure = Figure(figsize=(7.2, 3), dpi=120)
    picture, bars = figure.add_axes((0.025, 0.06, 0.367, 0.88)), figure.add_axes((0.43, 0.06, 0.54, 0.88))
    picture.imshow(picture_of(answer.batch[answer.row], 320).convert("RGB"), interpolation="antialiased")
    bars.set(xlim=(0, 1), ylim=(BARS - 0.5, -0.5))
    for place, (label, _, probability) in enumerate(answer.guess.top(BARS)):
        colours = ["#ececf3", "#aeb2c4" if place else "#635bf0"]
        bars.barh(place + 0.22, [1, probability], height=0.2, color=colours)
        style: dict[str, Any] = {"fontsize": 11, "weight": "normal" if place else "bold", "parse_math": False}
        bars.text(0, place - 0.02, textwrap.fill(printable(label), 34, max_lines=1, placeholder="…"), **style)
        bars.text(1, place - 0.02, f"{probability:.1%}", ha="right", **style)
    if answer.guess.blank:
        bars.text(0, 2, "blank", fontsize=11)
    for axes in (picture, bars):
        axes.set_axis_off()

    stem = re.sub(r"\.\w+(?=(\[\d+\])?$)", "", Path(answer.name).name).replace("[", "-").replace("]", "")
    path = unused_path(folder, f"{stem}-top", ".png")
    figure.savefig(path)
    return path
