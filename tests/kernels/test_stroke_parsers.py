import json
import struct

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from foveal import FovealError
from foveal.drawings import Drawings
from foveal.kernels.strokes import ParseError, parse_drawing_lines, parse_drawing_records

numbers = st.one_of(st.integers(0, 300), st.integers(-(10**20), 10**20), st.floats(-1e30, 1e30))
strokes = st.integers(0, 6).flatmap(
    lambda n: st.lists(st.lists(numbers, min_size=n, max_size=n), min_size=2, max_size=3)
)
RECORD = b'{"word":"cat","drawing":[[[10,205,3.5e1],[0,-7,1234567],[0,16,33]],[[1],[2],[40]]],"key_id":"7"}'
PADDING = b" " * 80  # the last bytes of a text take a slower path


def assert_same(ours, theirs):
    np.testing.assert_allclose(ours.points, theirs.points, rtol=2e-7, atol=1e-44)
    assert ours.stroke_starts.tolist() == theirs.stroke_starts.tolist()
    assert ours.drawing_starts.tolist() == theirs.drawing_starts.tolist()
    assert (ours.times is None) == (theirs.times is None)


@given(
    st.lists(st.lists(strokes, max_size=3), max_size=4), st.sampled_from([(",", ":"), (", ", ": "), (" ,\t", " : ")])
)
def test_reads_what_json_writes(batch, separators):
    others = {"note": 'a "drawing": [\\', "nested": {"drawing": [1]}, "word": "drawing"}
    lines = [json.dumps(others | {"drawing": drawing, "last": 1}, separators=separators) for drawing in batch]
    parsed = parse_drawing_lines("\r\n\r\n".join(lines).encode())
    assert_same(parsed.drawings, Drawings.from_strokes(batch))
    rest = [json.loads(line) for line in parsed.rest.tobytes().splitlines() if line]
    assert rest == [others | {"drawing": 0, "last": 1}] * len(batch)


def test_official_raw_records_match_json(real_data):
    text = b"".join(path.read_bytes() for path in sorted(real_data("formats/quickdraw/raw").iterdir()))
    expected = Drawings.from_strokes(json.loads(line)["drawing"] for line in text.splitlines())
    drawings = parse_drawing_lines(text).drawings
    assert_same(drawings, expected)
    assert (drawings.times == expected.times).all()


@given(st.lists(st.integers(0, 10).flatmap(lambda digits: st.integers(0, 10**digits)), min_size=30), st.integers(0, 70))
def test_long_lists_of_whole_numbers(xs, spaces):
    text = json.dumps([[xs, xs[::-1]]], separators=("," + " " * (spaces % 3) * spaces, ":")).encode() + PADDING
    assert_same(parse_drawing_lines(text).drawings, Drawings.from_strokes([[[xs, xs[::-1]]]]))


@given(st.lists(st.from_regex(r"(0|[1-9][0-9]{0,8})(\.[0-9]{1,19})?", fullmatch=True), min_size=20))
def test_long_lists_of_decimals(written):
    xs = ",".join(written)
    points = parse_drawing_lines(f"[[[{xs}],[{xs}]]]".encode() + PADDING).drawings.points
    np.testing.assert_allclose(points[:, 0], [*map(float, written)], rtol=1e-7)


def test_bare_drawings_and_clock_times():
    parsed = parse_drawing_lines(b"[[[1,2],[3,4],[1800000000001,1800000000008]]]\n[]")
    assert parsed.drawings.to_strokes() == [[[[1, 2], [3, 4], [0, 7]]], []]
    assert parsed.rest.tobytes() == b"{}\n{}"


@pytest.mark.parametrize(
    ("text", "message", "position"),
    [
        ("[[[1,2],[3]]]", "differ in length", 1),
        ("[[[1,2],[3,4],[5,6],[7,8]]]", r"not \[x, y\] pairs", 19),
        ("[[[1,NaN],[3,4]]]", "expected a number", 5),
        ("[[[1,],[3,4]]]     ", "expected a number", 5),
        ("[[[01,2],[3,4]]]", "needless zero", 3),
        ("[[[1e39],[3]]]", "too large", 3),
        ("[[[1.],[3]]]", "decimal point", 5),
        ("[[[1,2],[3,", "ends in the middle", 11),
        ("[[[1],[2]]] x", "line to end", 12),
        ("[" * 100_000, "expected a number", 3),
        ('{"word":"cat"}', 'no "drawing"', 0),
        ("<html>", "expected a JSON record", 0),
        ("[]\n\0[]", "expected a JSON record", 3),
    ],
    ids=lambda value: str(value)[:30],
)
def test_faults_are_named_and_placed(text, message, position):
    with pytest.raises(ParseError, match=message) as caught:
        parse_drawing_lines(text.encode())
    assert caught.value.position == position


def test_too_many_points():
    with pytest.raises(ParseError, match="more than 100,000 points"):
        parse_drawing_lines(json.dumps([[[0] * 50_001] * 2] * 2).encode())


@settings(max_examples=400)
@given(st.integers(24, 82), st.integers(0, 3), st.text('0123456789[],.-e "\xb9', max_size=3))
@example(82, 0, "e0")  # just after the drawing
def test_damage_is_refused_exactly_when_json_refuses_it(place, cut, inserted):
    text = RECORD[:place] + inserted.encode("latin-1") + RECORD[place + cut :] + PADDING

    def outcome(read):
        try:
            return read()
        except (ValueError, KeyError):
            return None

    def with_parser():
        parsed = parse_drawing_lines(text)
        return json.loads(parsed.rest.tobytes())["drawing"] == 0 and parsed.drawings

    def with_json():
        drawing = json.loads(text)["drawing"]
        if '"' in json.dumps(drawing):
            raise FovealError("an empty string passes for an empty list")
        return Drawings.from_strokes([drawing])

    ours, theirs = outcome(with_parser), outcome(with_json)
    assert bool(ours) == bool(theirs)
    if ours:
        assert_same(ours, theirs)


def test_binary_records_stop_before_an_incomplete_one():
    record = struct.pack("<Q2sbIHH4BH2B", 99, b"AU", 1, 1234, 2, 2, 10, 20, 30, 40, 1, 5, 6)
    for cut in range(len(record)):
        drawings, headers, length = parse_drawing_records(record * 2 + record[:cut])
        assert drawings.to_strokes() == [[[[10, 20], [30, 40]], [[5], [6]]]] * 2
        assert headers.tolist() == [(99, b"AU", True, 1234)] * 2 and length == 2 * len(record)


def test_text_is_not_taken_for_binary_records():
    with pytest.raises(ParseError, match="not a Quick, Draw! record"):
        parse_drawing_records(b"<!DOCTYPE html><html><body>Not found</body></html>")
