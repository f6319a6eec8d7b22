import gzip
import json
import tracemalloc

import pytest

from foveal import Drawings, FovealError
from foveal.data import parallel
from foveal.data.sketches import records
from foveal.data.sketches.records import read_binary, read_ndjson

CAT = '{"word":"cat","recognized":false,"key_id":"12","drawing":[[[1,2],[3,4]]]}'


def everything(blocks):
    blocks = list(blocks)
    fields = [(record.word, record.key_id, record.recognized) for block in blocks for record in block.records]
    return Drawings.concatenate(block.drawings for block in blocks).to_strokes(), fields


@pytest.fixture(autouse=True)
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(records, "BLOCK_BYTES", 100)


@pytest.mark.parametrize("form", ["raw", "simplified"])
def test_official_records(real_data, form):
    path = real_data(f"formats/quickdraw/{form}/ant.ndjson")
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    strokes, fields = everything(read_ndjson(path))
    assert strokes == Drawings.from_strokes(line["drawing"] for line in lines).to_strokes()
    assert fields == [(line["word"], line["key_id"], line["recognized"]) for line in lines]


@pytest.mark.parametrize("name", ["cat.ndjson", "cat.ndjson.GZ"])
def test_marks_blank_lines_and_gzip_change_nothing(tmp_path, name):
    text = ("\ufeff" + f"{CAT} \r\n\r\n  " * 4 + CAT).encode()
    (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith("GZ") else text)
    assert everything(read_ndjson(tmp_path / name)) == ([[[[1, 2], [3, 4]]]] * 5, [("cat", "12", False)] * 5)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (CAT[:-5], "ends in the middle"),
        (CAT[:-1], "truncated"),
        (CAT + CAT, "trailing characters"),
        (CAT.replace('"cat"', "[1]"), r"\$\.word"),
        (CAT[:-1] + ',"drawing":[]}', r"\$\.drawing"),
        (CAT.replace("cat", "caf\xe9"), "UTF-8"),
    ],
)
def test_faults_name_the_line(tmp_path, line, message):
    (tmp_path / "cat.ndjson").write_bytes("\n".join([CAT, "", CAT, CAT, line, CAT]).encode("latin-1"))
    with pytest.raises(FovealError, match=rf"cat\.ndjson, line 5: .*{message}"):
        everything(read_ndjson(tmp_path / "cat.ndjson"))


def test_a_cut_gzip_file_and_an_endless_line_are_named(tmp_path):
    (tmp_path / "cat.ndjson.gz").write_bytes(gzip.compress(CAT.encode())[:-9])
    with pytest.raises(FovealError, match=r"cat\.ndjson\.gz is damaged"):
        everything(read_ndjson(tmp_path / "cat.ndjson.gz"))
    (tmp_path / "long.ndjson").write_bytes(b" " * 9_000_000)
    with pytest.raises(FovealError, match="line 1: the line is longer than 8 MB"):
        everything(read_ndjson(tmp_path / "long.ndjson"))


def test_reading_needs_little_more_memory_than_the_result(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "BLOCK_BYTES", 1 << 12)
    monkeypatch.setattr(parallel.kernels, "threads", lambda: 2)  # each has a few blocks in hand, whatever the file
    (path := tmp_path / "cat.ndjson").write_text(f"{json.dumps([[list(range(50))] * 2])}\n" * 10_000)
    tracemalloc.start()
    drawings = Drawings.concatenate(block.drawings for block in read_ndjson(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.4 * drawings.points.nbytes


def test_binary_records_hold_the_same_drawings_as_the_csv(real_data, tmp_path):
    path = real_data("formats/quickdraw/binary/airplane.bin")
    strokes, fields = everything(read_binary(path))
    text = real_data("formats/quickdraw/kaggle/airplane.csv").read_text()
    assert f'"{json.dumps(strokes[0]).replace(".0", "")}",{fields[0][1]},' in text
    (tmp_path / "cut.bin").write_bytes(path.read_bytes()[:-1])
    with pytest.raises(FovealError, match=r"cut\.bin is cut short"):
        everything(read_binary(tmp_path / "cut.bin"))


@pytest.mark.parametrize(("value", "message"), [("null", "line 5: expected a number"), ("NaN", "line 5: JSON is malf")])
def test_a_fault_in_a_json_file_has_its_line(tmp_path, value, message):
    text = '[\n{"drawing":\n[[[1], [2]]]},\n{"drawing": [[[1],\n[7]]]}\n]'
    (path := tmp_path / "a.json").write_text(text.replace("7", value))
    with pytest.raises(FovealError, match=message):
        list(records.read_json(path))
