"""Times are for one drawing of Quick, Draw!'s.

Each peer gets its strokes in the form that suits it, made before the clock starts: Skia whole paths, and OpenCV arrays
already scaled to the bitmap. Only Cairo and Skia draw a pen of the exact width. Raw drawings have a point for every
report of the mouse. OpenCV's simplifying leaves out the resampling that foveal does first.
"""

import cairocffi as cairo
import cv2
import numpy as np
import orjson
import pytest
import simdjson
import skia

from foveal import Drawings, kernels
from foveal.data.sketches.records import read_ndjson

BATCH_PIXELS = 500_000
SUBPIXEL_BITS = 4


@pytest.fixture(scope="module")
def doodles(data):
    """A few drawings of every word, shuffled, as lists."""
    paths = sorted((data / "quickdraw/test").iterdir())
    drawings = [orjson.loads(line)["drawing"] for path in paths for line in path.read_bytes().splitlines()[:8]]
    np.random.default_rng(0).shuffle(drawings)
    return drawings


@pytest.fixture(scope="module")
def raw(data):
    """Unsimplified drawings, moved and scaled to lie within 0 to 255."""

    def fitted(drawing):
        strokes = [np.array(stroke[:2], float) for stroke in drawing]
        points = np.hstack(strokes)
        return [((s - points.min(1, keepdims=True)) * 255 / np.ptp(points, axis=1).max()).tolist() for s in strokes]

    paths = sorted((data / "formats/quickdraw/raw").iterdir())
    return [fitted(orjson.loads(line)["drawing"]) for path in paths for line in path.read_bytes().splitlines()][:300]


def placed(drawing, size):
    """Each stroke's points in pixels, by Google's recipe."""
    strokes = [np.array(stroke[:2]).T for stroke in drawing]
    shift = (256 - np.concatenate(strokes).max(0)) / 2 + 24
    return [(stroke + shift) * size / 304 for stroke in strokes]


def with_foveal(drawings, size):
    batch = Drawings.from_strokes(drawings)
    return lambda: kernels.rasterize(batch, size)


def with_cairo(drawings, size):
    batch = [[stroke.tolist() for stroke in placed(drawing, size)] for drawing in drawings]
    surface = cairo.ImageSurface(cairo.FORMAT_A8, size, size)
    pixels = np.frombuffer(surface.get_data(), np.uint8).reshape(size, -1)[:, :size]
    context = cairo.Context(surface)
    context.set_line_width(16 * size / 304)
    context.set_line_cap(cairo.LINE_CAP_ROUND)
    context.set_line_join(cairo.LINE_JOIN_ROUND)

    def draw():
        out = np.empty((len(batch), size, size), np.uint8)
        for bitmap, strokes in zip(out, batch, strict=True):
            pixels[:] = 0
            surface.mark_dirty()
            for stroke in strokes:
                context.move_to(*stroke[0])
                for point in stroke[1:]:
                    context.line_to(*point)
                context.stroke()
            surface.flush()
            bitmap[:] = pixels
        return out

    return draw


def with_skia(drawings, size):
    def path(stroke):
        return skia.Path.Polygon([skia.Point(*point) for point in stroke.tolist()], False)

    batch = [[path(stroke) for stroke in placed(drawing, size)] for drawing in drawings]
    pixels = np.zeros((size, size), np.uint8)
    canvas = skia.Canvas(pixels, skia.kAlpha_8_ColorType)
    style = {
        "Style": skia.Paint.kStroke_Style,
        "StrokeCap": skia.Paint.kRound_Cap,
        "StrokeJoin": skia.Paint.kRound_Join,
    }
    paint = skia.Paint(AntiAlias=True, StrokeWidth=16 * size / 304, **style)

    def draw():
        out = np.empty((len(batch), size, size), np.uint8)
        for bitmap, paths in zip(out, batch, strict=True):
            pixels[:] = 0
            for stroke in paths:
                canvas.drawPath(stroke, paint)
            bitmap[:] = pixels
        return out

    return draw


def with_opencv(drawings, size):
    batch = [[((s - 0.5) * 2**SUBPIXEL_BITS).astype(np.int32) for s in placed(drawing, size)] for drawing in drawings]

    def draw():
        out = np.zeros((len(batch), size, size), np.uint8)
        for bitmap, strokes in zip(out, batch, strict=True):
            cv2.polylines(bitmap, strokes, False, 255, round(16 * size / 304), cv2.LINE_AA, SUBPIXEL_BITS)
        return out

    return draw


RASTERISERS = {"foveal": with_foveal, "Cairo": with_cairo, "Skia": with_skia, "OpenCV": with_opencv}


def race_rasteriser(race, doodles, work, contender, size, target):
    # Enough drawings, even at 225 pixels, for the batch to be typical and too long for a branch predictor to learn.
    drawings = doodles[: max(BATCH_PIXELS // size**2, 100)]
    draw = RASTERISERS[contender](drawings, size)
    assert np.corrcoef(draw().ravel(), with_foveal(drawings, size)().ravel())[0, 1] > 0.75
    race(f"rasterise at {size}, {work}", contender, draw, target=target, items=len(drawings))


@pytest.mark.parametrize("contender", ["foveal", "Cairo", "Skia"])
@pytest.mark.parametrize(("size", "target"), [(28, 25), (64, 25), (225, 12)])
def test_rasterize(race, doodles, contender, size, target):
    race_rasteriser(race, doodles, "exact pen", contender, size, target)


@pytest.mark.parametrize("contender", ["foveal", "OpenCV"])
@pytest.mark.parametrize("size", [28, 64, 225])
def test_rasterize_against_lines(race, doodles, contender, size):
    race_rasteriser(race, doodles, "any antialiased line", contender, size, 3)


@pytest.mark.parametrize("contender", ["foveal", "OpenCV", "Skia"])
@pytest.mark.parametrize("size", [28, 97])
def test_rasterize_raw_drawings(race, raw, contender, size):
    race_rasteriser(race, raw, "raw drawings", contender, size, 2)


@pytest.mark.parametrize("contender", ["foveal", "OpenCV"])
def test_simplify(race, raw, contender):
    batch = Drawings.from_strokes(raw)
    strokes = [np.array(stroke, np.float32).T.copy() for drawing in raw for stroke in drawing]
    calls = {
        "foveal": lambda: kernels.simplify(batch),
        "OpenCV": lambda: [cv2.approxPolyDP(stroke, 2, False) for stroke in strokes],
    }
    race("simplify raw drawings", contender, calls[contender], target=2, items=len(raw))


def read_with_foveal(path):
    words = []

    def blocks():
        for drawings, records in read_ndjson(path):
            words.extend([record.word for record in records])
            yield drawings

    return Drawings.concatenate(blocks()), words


def read_with_orjson(path):
    axes, stroke_starts, drawing_starts, words = ([], [], []), [0], [0], []
    xs, ys, times = axes
    with path.open("rb") as file:
        for line in file:
            record = orjson.loads(line)
            words.append(record["word"])
            for stroke in record["drawing"]:
                xs.extend(stroke[0])
                ys.extend(stroke[1])
                if len(stroke) == 3:
                    times.extend(stroke[2])
                stroke_starts.append(len(xs))
            drawing_starts.append(len(stroke_starts) - 1)
    return [np.array(axis, np.float32) for axis in axes], np.array(stroke_starts), np.array(drawing_starts), words


def read_with_simdjson(path):
    """Each drawing's numbers go straight into a buffer. Only the strokes' lengths pass through Python."""
    parser, buffers, lengths, counts, words = simdjson.Parser(), [], [], [], []

    def read(record):  # the parser cannot be used again while any part of a record is held
        drawing = record["drawing"]
        words.append(record["word"])
        buffers.append(drawing.as_buffer(of_type="d"))
        lengths.extend([len(stroke[0]) for stroke in drawing])
        counts.append(len(drawing))

    with path.open("rb") as file:
        for line in file:
            read(parser.parse(line))
    return np.frombuffer(b"".join(buffers)).astype(np.float32), np.cumsum(lengths), np.cumsum(counts), words


READERS = {"foveal": read_with_foveal, "orjson": read_with_orjson, "pysimdjson": read_with_simdjson}


@pytest.mark.parametrize("contender", READERS)
@pytest.mark.parametrize(("form", "folder"), [("simplified", "quickdraw/test"), ("raw", "formats/quickdraw/raw")])
def test_read_ndjson(race, data, tmp_path, contender, form, folder):
    text = b"".join(path.read_bytes() for path in sorted((data / folder).iterdir()))
    text *= max(20_000_000 // len(text), 1)
    (path := tmp_path / "drawings.ndjson").write_bytes(text)
    race(f"read {form} ndjson", contender, lambda: READERS[contender](path), target=5, items=text.count(b"\n"))
