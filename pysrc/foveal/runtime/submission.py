"""Answers in the form that Kaggle's doodle competition scores."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path

from foveal.errors import FovealError
from foveal.runtime.classifier import NamedGuess
from foveal.runtime.predictor import Answer
from foveal.saving import write_atomically

GUESSES = 3


def write_submission(answers: Iterable[Answer | FovealError], path: Path) -> None:
    """A row for each drawing: its key, and three guesses with underscores for their spaces. Any bad input stops it."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["key_id", "word"])
    for answer in answers:
        if isinstance(answer, FovealError):
            raise answer
        if not isinstance(answer, NamedGuess) or not (answer.key or "").isdecimal():
            raise FovealError(f"{answer.record()['input']} needs a whole number as its key_id to go in a submission")
        words = " ".join("_".join(guess.label.split()) for guess in answer.guess.top(GUESSES))
        # A spreadsheet would take these first characters for the start of a formula.
        writer.writerow([answer.key, "'" * words.startswith(("=", "+", "-", "@")) + words])
    write_atomically(path, text.getvalue().encode())
