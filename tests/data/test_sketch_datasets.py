import csv
import gzip
import io
import json
import os
import pickle
import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image, ImageDraw

from foveal import Drawings, FovealError
from foveal.data import formats
from foveal.data.dataset import ReadOptions
from foveal.data.sketches import files, records
from foveal.training.sketch_defaults import defaults


def line(word, x, recognized=True):
    return json.dumps({"word": word, "recognized": recognized, "drawing": [[[0, x], [0, 9]]]}) + "\n"


def contents(dataset, name="train"):
    """Each drawing's word, and the x at which it ends."""
    split = dataset.splits[name]
    ends = [drawing[-1][0][-1] for drawing in split.samples.take(split.rows).to_strokes()]
    return [(dataset.classes.labels[label], x) for label, x in zip(split.labels[split.rows], ends, strict=True)]


@pytest.fixture
def words(tmp_path):
    for word in ("ant", "hot dog", "train"):
        (tmp_path / f"{word}.ndjson").write_text("".join(line(word, x, x % 2 == 0) for x in range(1, 7)))
    return tmp_path


@pytest.mark.parametrize(
    ("path", "summary"),
    [
        ("formats/quickdraw/raw", "Quick, Draw! ndjson: 39 classes; 583 samples"),
        ("formats/quickdraw/bitmap-pairs", "Quick, Draw! ndjson: 14 classes; 612 samples"),
        ("formats/quickdraw/binary/bed.bin", "Quick, Draw! binary: 1 class; 1 sample"),
        ("formats/quickdraw/kaggle", "Kaggle doodles: 1 class; 500 samples"),
        ("formats/tuberlin/svg", "SVG drawings: 3 classes; 15 samples"),
        ("formats/tuberlin/png", "class folders: 1 class; 5 samples"),
        ("quickdraw14", "Quick, Draw! bitmaps: 14 classes; 4,046 train, 140 test"),
        ("tuberlin40", "class folders: 40 classes; 2,800 train, 400 test"),
    ],
)
def test_published_layouts_are_recognised_as_sketches(real_data, path, summary):
    dataset = formats.read(real_data(path))
    assert (dataset.kind, str(dataset)) == ("sketch", summary)


def test_sketch_rnn_matches_numpys_own_unpickling(real_data):
    path = real_data("formats/sketch-rnn/omniglot.npz")
    dataset = formats.read(path)
    assert dataset.classes.labels == ("omniglot",) and list(dataset.splits) == ["train", "validation", "test"]
    theirs = np.load(path, allow_pickle=True, encoding="latin1")["valid"]
    for drawing, steps in zip(dataset.splits["validation"].samples.drawings, theirs, strict=True):
        np.testing.assert_allclose(drawing.points, steps[:, :2].cumsum(0), atol=1e-3)
        assert drawing.stroke_starts[1:-1].tolist() == (np.flatnonzero(steps[:-1, 2]) + 1).tolist()


def test_options_pick_words_cap_them_and_keep_the_recognised(words):
    options = ReadOptions(classes=("Train", "ant"), per_class=2, recognized_only=True)
    assert contents(formats.read(words, options)) == [("ant", 2), ("ant", 4), ("train", 2), ("train", 4)]
    with pytest.raises(FovealError, match="did you mean 'hot dog'"):
        formats.read(words, ReadOptions(classes=("hotdog",)))


def test_a_word_file_is_read_only_as_far_as_it_is_wanted(words, monkeypatch):
    monkeypatch.setattr(records, "BLOCK_BYTES", 10)
    for path in words.iterdir():
        path.write_text(path.read_text() + "never reached")
    assert contents(formats.read(words, ReadOptions(classes=("ant",), per_class=2))) == [("ant", 1), ("ant", 2)]


def test_mixed_files_are_read_to_the_end_and_named_as_splits(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "BLOCK_BYTES", 10)
    (tmp_path / "train.ndjson").write_text(line("cat", 1) + line("cat", 2) + line("dog", 3))
    (tmp_path / "test.jsonl.gz").write_bytes(gzip.compress(line("dog", 4).encode()))
    dataset = formats.read(tmp_path, ReadOptions(per_class=1))
    assert contents(dataset) == [("cat", 1), ("dog", 3)] and contents(dataset, "test") == [("dog", 4)]


def test_the_cache_is_mapped_reused_and_notices_a_change(words, monkeypatch):
    points = formats.read(words).splits["train"].samples.drawings.points
    assert not points.flags.writeable and not points.flags.owndata
    with monkeypatch.context() as patch:
        patch.setitem(files.READERS, ".ndjson", None)
        assert contents(formats.read(words))[0] == ("ant", 1)
    status = (path := words / "ant.ndjson").stat()
    path.write_text(path.read_text().replace("[0, 1]", "[0, 8]"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert contents(formats.read(words))[0] == ("ant", 8)


def test_an_empty_file_is_named(words):
    (words / "bee.ndjson").write_text("\n")
    with pytest.raises(FovealError, match=r"bee\.ndjson holds no drawings"):
        formats.read(words)


def test_downloaded_names_give_the_word(tmp_path):
    np.save(tmp_path / "full_numpy_bitmap_hot dog.npy", np.zeros((3, 784), np.uint8))
    np.save(tmp_path / "St. Paul.npy", np.ones((2, 28, 28), np.uint8))
    dataset = formats.read(tmp_path, ReadOptions(per_class=2))
    split = dataset.splits["train"]
    assert dataset.classes.labels == ("hot dog", "St. Paul")
    assert split.samples.take(split.rows).max((1, 2, 3)).tolist() == split.labels.tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize("separator", ",;\t")
def test_kaggles_layout(tmp_path, separator):
    (tmp_path / "train_simplified").mkdir()
    (tmp_path / "sample_submission.csv").write_text("key_id,word\n1,cat dog bee\n")
    long = json.dumps([[[0.123456789] * 9999 + [2], [1] * 10000]])
    with open(tmp_path / "train_simplified/cat.csv", "w", newline="", encoding="utf-8-sig") as file:
        rows = [["Drawing", "recognized", "WORD"], ["[[[0, 1], [0, 9]]]", "False", "cat"], [], [long, "TRUE", "cat"]]
        csv.writer(file, delimiter=separator).writerows(rows)
    assert contents(formats.read(tmp_path)) == [("cat", 1), ("cat", 2)]
    assert contents(formats.read(tmp_path, ReadOptions(recognized_only=True))) == [("cat", 2)]


def test_kaggle_faults_name_the_line(tmp_path):
    (path := tmp_path / "cat.csv").write_text('drawing,word\n"[[[0],[1]]]",cat\n\n"[[[0],[1,2]]]",cat\n')
    with pytest.raises(FovealError, match=r"cat\.csv, line 4: a stroke's lists differ"):
        formats.read(path)
    path.write_text('key_id,drawing\n1,"[[[0],[1]]]"\n')
    with pytest.raises(FovealError, match="no word column"):
        formats.read(path)


@pytest.mark.parametrize("layout", ["drawing", "record", "records", "lines"])
def test_json_in_class_folders(tmp_path, layout):
    record = {"drawing": [[[0, 5], [0, 9]]]}
    value = {"drawing": record["drawing"], "record": record, "records": [record] * 2}.get(layout)
    (tmp_path / "cat").mkdir()
    (tmp_path / "cat/1.json").write_text(json.dumps(value, indent=2) if value else f"{json.dumps(record)}\n" * 2)
    shutil.copytree(tmp_path / "cat", tmp_path / "dog")
    count = 2 if layout.endswith("s") else 1
    assert contents(formats.read(tmp_path)) == [("cat", 5)] * count + [("dog", 5)] * count


def npz_of(payload):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive, archive.open("train.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "|O", "fortran_order": False, "shape": (1,)})
        member.write(pickle.dumps(payload))
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cat.npz", npz_of(ReadOptions()), "only arrays are read"),
        ("cat.npz", npz_of([np.zeros((4, 5))]), "rows of"),
        ("cat.npz", npz_of([np.zeros((4, 3))])[:-30], "cut short"),
        ("cat.npz", b"<!DOCTYPE html><html>", "a web page"),
        ("cat.npy", b"", "empty"),
        (
            "cat.npy",
            b"\x93NUMPY\x01\x00\x76\x00{'descr': '|u1', 'fortran_order': False, 'shape': (9, 784)}",
            "cut short",
        ),
    ],
    ids=range(6),
)
def test_bad_numpy_files_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(FovealError, match=f"{name}.*{message}"):
        formats.read(tmp_path / name)


def test_drawings_from_python():
    dataset = formats.read((Drawings.from_strokes([[[[0, 1], [0, 9]]], [[[2], [0]]]]), ["b", "a"]))
    assert dataset.kind == "sketch" and contents(dataset) == [("b", 1), ("a", 2)]


@pytest.mark.parametrize(
    ("mode", "ground", "style", "kind"),
    [
        ("RGB", "white", {"outline": "black"}, "sketch"),
        ("RGBA", (0, 0, 0, 0), {"outline": "black", "width": 3}, "sketch"),
        ("L", "black", {"outline": "white"}, "sketch"),
        ("RGB", "white", {"outline": "red"}, "picture"),
        ("RGB", "white", {"fill": "black"}, "picture"),
    ],
)
def test_pictures_are_sketches_if_they_are_colourless_lines(mode, ground, style, kind):
    image = Image.new(mode, (90, 70), ground)
    ImageDraw.Draw(image).ellipse((10, 10, 60, 60), **style)
    assert formats.read(([image] * 2, ["a", "b"])).kind == kind
    assert formats.read(([image] * 2, ["a", "b"]), ReadOptions(kind="picture")).kind == "picture"


def test_photographs_are_not_sketches(real_data):
    assert formats.read(real_data("formats/gtsrb-kaggle")).kind == "picture"


@pytest.mark.parametrize(("first", "rest", "size"), [(28, 200, 64), (200, 28, 32)])
def test_one_odd_picture_does_not_set_the_size(first, rest, size):
    pictures = [np.zeros((side, side), np.uint8) for side in [first] + [rest] * 9]
    assert defaults(formats.read((pictures, [0, 1] * 5)), "quick", {"epochs": 1})["size"] == size
