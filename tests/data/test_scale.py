"""What large data needs: builds that go on after an interruption, several cores, and long offsets."""

import os
import shutil

import numpy as np
import pytest
from PIL import Image

from foveal import Drawings, FovealError, kernels
from foveal.data import columns, formats, parallel, pictures, workers
from foveal.data.dataset import ReadOptions
from foveal.data.pictures import PictureFiles, rgb_at
from foveal.data.pixels import as_rgb, read_picture
from foveal.data.sketches import files, records

WORDS = ["ant", "bee", "cat", "dog"]


def stored(data, **options):
    split = formats.read(data, ReadOptions(**options)).splits["train"]
    return split.samples.take(split.rows).to_strokes(), split.labels.tolist(), split.samples.checksum()


@pytest.mark.parametrize("options", [{}, {"per_class": 5}])
def test_parsing_goes_on_from_the_file_where_it_stopped(write_doodles, tmp_path, monkeypatch, options):
    def read(path):
        opened.append(path.stem)
        for number, block in enumerate(records.read_ndjson(path)):
            if number == 2 and opened == WORDS[:3]:
                raise KeyboardInterrupt
            yield block

    opened, data = [], write_doodles(tmp_path / "data", WORDS, 9)
    expected = stored(shutil.copytree(data, tmp_path / "copy"), **options)
    monkeypatch.setattr(columns, "MARK_EVERY", 0)
    monkeypatch.setattr(records, "BLOCK_BYTES", 10)
    monkeypatch.setitem(files.READERS, ".ndjson", read)
    with pytest.raises(KeyboardInterrupt):
        stored(data, **options)
    assert stored(data, **options) == expected and opened == ["ant", "bee", "cat", "cat", "dog"]


def test_decoding_goes_on_from_the_picture_where_it_stopped(shape_folders, monkeypatch, set_threads):
    def prepare(batch):
        if len(seen) == 25:
            seen.append(None)
            raise KeyboardInterrupt
        seen.append(batch)
        return batch

    set_threads(1)
    monkeypatch.setattr(columns, "MARK_EVERY", 0)
    monkeypatch.setattr(pictures, "CHUNK", 40)
    seen, samples = [], formats.read(shape_folders).splits["train"].samples
    with pytest.raises(KeyboardInterrupt):
        samples.prepared("interrupted", prepare)
    np.testing.assert_array_equal(samples.prepared("interrupted", prepare), [*map(read_picture, samples.paths)])
    assert len(seen) == 26 + len(samples) - 20


def test_threads_give_the_same_drawings_and_the_first_fault(write_doodles, tmp_path, monkeypatch, set_threads):
    monkeypatch.setattr(records, "BLOCK_BYTES", 300)
    results = []
    for threads in (1, 3):
        set_threads(threads)
        results.append(stored(data := write_doodles(tmp_path / str(threads), WORDS, 40)))
    assert results[0] == results[1]
    lines = (data / "ant.ndjson").read_text().splitlines()
    lines[20] = lines[23] = "{"
    (data / "ant.ndjson").write_text("\n".join(lines))
    with pytest.raises(FovealError, match=r"ant\.ndjson, line 21"):
        stored(data)


def test_threads_stay_only_a_little_ahead(set_threads):
    set_threads(2)
    items = iter(range(1000))
    assert next(parallel.in_threads(abs, items)) == 0 and next(items) == 5


def test_processes_give_the_same_pictures_and_name_the_bad_ones(tmp_path, monkeypatch, set_threads):
    rng, paths = np.random.default_rng(0), [str(tmp_path / f"{i}.{('png', 'ppm')[i % 2]}") for i in range(30)]
    for i, path in enumerate(paths):
        Image.fromarray(rng.integers(0, 256, (300 if i == 3 else 9 + i, 200, 3), np.uint8)).save(path)
    set_threads(2)
    monkeypatch.setattr(pictures, "PROCESSES_PAY_FROM", 1)
    monkeypatch.setattr(pictures, "CHUNK", 16)
    expected, here = [as_rgb(read_picture(path)[None], 8)[0] for path in paths], []
    monkeypatch.setattr(pictures, "read_picture", lambda path: here.append(path) or read_picture(path))
    np.testing.assert_array_equal(rgb_at(PictureFiles(paths), 8), expected)
    assert paths[3] in here and len(here) < 8  # the large one, and the few by which all were judged small
    os.truncate(paths[5], 40), os.unlink(paths[20])
    with pytest.raises(FovealError, match=r"(?s)2 of the pictures.*5\.ppm: .*truncated.*20\.png: No such file"):
        rgb_at(PictureFiles(paths), 8)


def test_a_process_that_dies_is_an_error():
    with workers.in_processes(os._exit) as call, pytest.raises(FovealError, match="has died"):
        call(1)


def test_drawings_beyond_four_billion_points_are_reached(tmp_path):
    """The file is sparse, so it takes no room."""
    near = Drawings.from_strokes([[[[0, 90, 200], [0, 250, 10]]]])
    points = np.memmap(tmp_path / "points", np.float32, "w+", shape=(2**32 + 3, 2))
    points[-3:] = near.points
    far = Drawings(np.asarray(points), np.array([0, 2**32, 2**32 + 3]), np.array([0, 1, 2]))
    os.unlink(tmp_path / "points")
    np.testing.assert_array_equal(kernels.rasterize(far, indices=[1]), kernels.rasterize(near))
    assert far[1].to_strokes() == near.to_strokes()
