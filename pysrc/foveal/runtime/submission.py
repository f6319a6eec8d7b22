"""Answers in the form that Kaggle's doodle competition scores."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path

from foveal.errors import FovealError
from foveal.runtime.classifier import NamedGuess
from foveal.runtime.predictor import Answer
from foveal.saving import write_atomically
from foveal.text import spreadsheet_cell

GUESSES = 3
HEADER = "key_id,word"


def _check_replaceable(path: Path) -> None:
    """With its own file name forgotten, --submission takes that of the first input."""
    if path.is_file():
        with path.open("rb") as file:
            if file.readline(len(HEADER) + 2).strip() not in (b"", HEADER.encode()):
                raise FovealError(f"{path} is not a submission, and would be lost; choose another --submission")


def write_submission(answers: Iterable[Answer | FovealError], path: Path) -> None:
    """A row for each drawing: its key, and three guesses with underscores for their spaces. Any bad input stops it."""
    _check_replaceable(path)
    (text := io.StringIO()).write(HEADER + "\n")
    writer = csv.writer(text, lineterminator="\n")
    for answer in answers:
        if isinstance(answer, FovealError):
            raise answer
        if not isinstance(answer, NamedGuess) or not (answer.key or "").isdecimal():
            raise FovealError(f"{answer.record()['input']} needs a whole number as its key_id to go in a submission")
        words = " ".join("_".join(guess.label.split()) for guess in answer.guess.top(GUESSES))
        writer.writerow([answer.key, spreadsheet_cell(words)])
    write_atomically(path, text.getvalue().encode())
