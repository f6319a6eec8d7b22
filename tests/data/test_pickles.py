import io
import os
import pickle

import numpy as np
import pytest

from foveal import FovealError
from foveal.data.pickles import load_arrays


def load(content):
    return load_arrays(io.BytesIO(content), "train.p")


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_arrays_come_back_as_pickle_would_give_them(protocol):
    grid = np.arange(24).reshape(2, 3, 4)
    ragged = np.fromiter([grid, grid[0]], object)
    plain = {"c": grid.astype(np.uint8), "f": np.asfortranarray(grid, ">f4"), "none": grid[:0], "one": np.int16(7)}
    loaded = load(pickle.dumps(plain | {"ragged": ragged}, protocol))
    for key, array in plain.items():
        np.testing.assert_array_equal(loaded[key], array)
    np.testing.assert_equal(list(loaded["ragged"]), list(ragged))


class Call:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


def test_any_other_object_is_refused_and_never_run(tmp_path):
    with pytest.raises(FovealError, match=r"train.p is refused: .*mkdir"):
        load(pickle.dumps({"features": Call(os.mkdir, (str(tmp_path / "ran"),))}))
    assert not (tmp_path / "ran").exists()


def test_bytes_cannot_pose_as_objects():
    with pytest.raises(FovealError):
        load(pickle.dumps(Call(np.ndarray, ((1,), np.dtype(object), b"\1" * 8))))


@pytest.mark.parametrize("content", [b"", b"<html>", pickle.dumps(np.zeros(99))[:-40]])
def test_a_damaged_pickle_is_named(content):
    with pytest.raises(FovealError, match=r"train\.p is not a whole pickle"):
        load(content)


def test_a_deep_tuple_is_no_key():
    with pytest.raises(FovealError, match="not a whole pickle"):
        load(b"}N" + pickle.TUPLE1 * 10 + b"Ns.")
