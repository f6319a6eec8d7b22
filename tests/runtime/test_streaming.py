"""Many files at once."""

import itertools
import threading

import numpy as np

from foveal import FovealError
from foveal.runtime.predictor import PredictOptions


def test_endless_files_are_decoded_in_parallel_and_only_a_little_ahead(shape_run, set_threads, monkeypatch):
    set_threads(2)
    names, meeting = map(str, itertools.count()), threading.Barrier(2, timeout=60)

    def decode(name):
        if name in ("0", "8"):  # of different chunks
            meeting.wait()
        return np.zeros((32, 32, 3), np.uint8)

    monkeypatch.setattr("foveal.runtime.pictures.as_pixels", decode)
    answers = itertools.islice(shape_run.model.answers(names, PredictOptions()), 200)
    assert [int(answer.name) for answer in answers] == list(range(200))
    assert int(next(names)) < 260


def test_answers_and_errors_keep_their_order(shape_run, shapes, write_folders, tmp_path, set_threads):
    write_folders(tmp_path, *shapes(15))
    (tmp_path / "ring/020.png").write_bytes(b"not a picture")
    inputs = [str(tmp_path), str(tmp_path / "absent.png"), str(tmp_path / "disc")]

    def lines(threads):
        set_threads(threads)
        answers = shape_run.model.answers(inputs, PredictOptions())
        return [str(answer) if isinstance(answer, FovealError) else answer.text() for answer in answers]

    assert lines(1) == lines(3) and len(lines(3)) == 46 + 1 + 15
