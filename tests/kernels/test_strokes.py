import json
from dataclasses import replace

import cv2
import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from foveal import FovealError, kernels
from foveal.drawings import Drawings
from foveal.kernels import StrokeJitter

EVERYTHING = StrokeJitter(0.3, 0.2, 0.5, 0.1, 0.1, 0.1, 10, 0.1, 0.05, 0.2)
LINE = Drawings.from_points([[[[0, 0], [10, 0]]]])


def scribbles(count, seed=0):
    rng = np.random.default_rng(seed)

    def stroke():
        return rng.normal(0, 12, (rng.integers(1, 24), 2)).cumsum(0) + rng.uniform(300, 400, 2)

    return Drawings.from_points([[stroke() for _ in range(rng.integers(2, 6))] for _ in range(count)])


def official(folder):
    lines = [line for path in sorted(folder.glob("*.ndjson")) for line in path.read_text().splitlines()]
    return Drawings.from_strokes(json.loads(line)["drawing"] for line in lines)


def reference(drawing, size, pen, margin, merge):
    low, high = drawing.points.min(0), drawing.points.max(0)
    centres = np.stack(np.meshgrid(np.arange(size), np.arange(size)), -1)[:, :, None] + 0.5
    covers = []
    for stroke in drawing.to_strokes()[0]:
        points = (np.array(stroke).T - (low + high) / 2) * (size - 2 * margin) / (high - low).max() + size / 2
        steps, offsets = np.diff(points, axis=0, append=points[-1:]), centres - points
        along = np.clip((offsets * steps).sum(-1) / ((steps**2).sum(-1) + 1e-20), 0, 1)
        distance = np.linalg.norm(offsets - along[..., None] * steps, axis=-1).min(-1)
        covers.append(np.clip(pen / 2 + 0.5 - distance, 0, min(pen, 1)))
    return 255 * (np.max(covers, 0) if merge else 1 - np.prod(1 - np.array(covers), 0))


class TestRasterize:
    def test_default_is_close_to_googles_bitmaps(self, isa, real_data):
        folder = real_data("formats/quickdraw/bitmap-pairs")
        theirs = np.concatenate([np.load(path) for path in sorted(folder.glob("*.npy"))]).reshape(-1, 28, 28)
        assert np.abs(kernels.rasterize(official(folder)) - theirs.astype(float)).mean() < 1.8

    @pytest.mark.parametrize("merge", [False, True])
    @pytest.mark.parametrize(
        ("size", "pen", "margin"), [(1, 1, 0), (3, 0.4, 0), (28, 1.47, 2), (37, 2.5, 0), (90, 33, 5)]
    )
    def test_matches_distances_worked_out_in_numpy(self, isa, size, pen, margin, merge):
        drawings = scribbles(3, size)
        ours = kernels.rasterize(drawings, size, pen=pen, margin=margin, merge=merge)
        expected = [reference(drawing, size, pen, margin, merge) for drawing in drawings]
        np.testing.assert_allclose(ours, expected, atol=2)

    @pytest.mark.parametrize("pen", [0.25, 1, 1.3, 7.75])
    def test_ink_is_in_proportion_to_a_fractional_pen(self, isa, pen):
        assert kernels.rasterize(LINE, 41, pen=pen)[0, :, 20].sum() / 255 == pytest.approx(pen, abs=0.01)

    def test_one_point_is_a_round_dot_and_none_is_blank(self, isa):
        dot, blank = kernels.rasterize(Drawings.from_points([[[[7, 9]]], []]), 32, pen=12)
        assert dot.sum() / 255 == pytest.approx(np.pi * 36, rel=0.01)
        assert (dot == dot.T).all() and (dot == dot[::-1]).all()
        assert not blank.any()

    @pytest.mark.parametrize(("scale", "shift"), [(1e-20, 0), (3, -5000), (5e35, 0)])
    def test_coordinates_do_not_matter(self, isa, scale, shift):
        drawings = scribbles(4)
        moved = replace(drawings, points=drawings.points * np.float32(scale) + shift)
        np.testing.assert_allclose(kernels.rasterize(moved), kernels.rasterize(drawings), atol=1)

    def test_a_box_keeps_the_drawings_place_and_clips_it(self, isa):
        drawings = Drawings.from_points([[[[-1e30, 2.5], [5.5, 2.5]]]])
        bitmap = kernels.rasterize(drawings, 10, box=(0, 0, 10, 10), margin=0, pen=1)[0]
        assert np.argwhere(bitmap > 127).tolist() == [[2, x] for x in range(6)]

    def test_merged_ink_ignores_order_and_retracing(self, isa):
        strokes = scribbles(1).to_strokes()[0]
        once, again = kernels.rasterize(Drawings.from_strokes([strokes, strokes[::-1] + strokes]), merge=True)
        assert (once == again).all()

    def test_order_and_time_channels(self, isa):
        strokes = [[[0, 8], [0, 0], [500, 600]], [[8, 0], [8, 8], [700, 800]]]
        options = {"pen": 1, "margin": 0.5, "channels": ["time", "ink", "order"]}
        time, ink, order = kernels.rasterize(Drawings.from_strokes([strokes]), 9, **options)[0].transpose(2, 0, 1)
        assert (ink[[0, 8]] == 255).all() and not ink[1:8].any()
        assert (order[0] == 128).all() and (order[8] == 255).all()
        np.testing.assert_allclose(time[[0, 8]] / 255, [np.linspace(0.25, 0.5, 9), np.linspace(1, 0.75, 9)], atol=0.004)

    def test_many_long_segments_overflow_no_list(self, isa):
        zigzag = Drawings.from_points([[[[x % 2 * 40, x] for x in range(41)]]])
        expected = reference(zigzag, 150, 3, 0, False)
        np.testing.assert_allclose(kernels.rasterize(zigzag, 150, pen=3, margin=0)[0], expected, atol=1)

    def test_fills_out(self):
        out = np.full((1, 28, 28), 7, np.uint8)
        assert kernels.rasterize(LINE, out=out) is out and (out == kernels.rasterize(LINE)).all()

    @pytest.mark.parametrize(
        "options",
        [
            {"size": 0},
            {"size": 28.5},
            {"pen": 0},
            {"pen": np.nan},
            {"margin": 14},
            {"channels": "ink"},
            {"box": (0, 0, 0, 5)},
            {"box": (0, 0, 5, 5), "jitter": EVERYTHING},
            {"indices": [0.5]},
            {"indices": [1]},
            {"indices": [-1]},
            {"out": np.empty((1, 28, 27), np.uint8)},
        ],
    )
    def test_bad_options_are_refused(self, options):
        with pytest.raises(FovealError):
            kernels.rasterize(LINE, **options)


class TestJitter:
    def test_depends_only_on_seed_epoch_and_index(self, isa, set_threads):
        drawings = scribbles(40)[np.arange(1200) % 40]

        def draw(**options):
            return kernels.rasterize(drawings, jitter=EVERYTHING, **{"seed": 1, "epoch": 2, **options})

        set_threads(1)
        alone = draw()
        set_threads(4)
        assert (draw() == alone).all()
        assert (draw(indices=[900, 3]) == alone[[900, 3]]).all()
        assert len({bitmap.tobytes() for bitmap in [*alone, *draw(epoch=3), *draw(seed=2)]}) == 3600

    def changed(self, **jitter):
        copies = scribbles(1, 3)[np.zeros(200, int)]
        return kernels.sequences(copies[0], offsets=False)[0], kernels.sequences(
            copies, offsets=False, jitter=StrokeJitter(**jitter)
        )

    def test_none_changes_nothing(self, isa):
        clean, changed = self.changed()
        assert np.abs(changed - clean).max() < 1e-5

    def test_mirror(self, isa):
        clean, changed = self.changed(mirror=1)
        assert np.abs(changed - clean * [-1, 1, 1]).max() < 1e-5

    def test_rotation_is_in_degrees(self, isa):
        steps = kernels.sequences(LINE[np.zeros(300, int)], jitter=StrokeJitter(rotation=20))[:, 1]
        assert 19 < np.abs(np.degrees(np.arctan2(steps[:, 1], steps[:, 0]))).max() <= 20.001

    def test_only_bending_is_not_affine(self, isa):
        def misfit(**jitter):
            clean, changed = self.changed(**jitter)
            basis = np.c_[clean[:, :2], np.ones(len(clean))]
            return np.abs(basis @ np.linalg.pinv(basis) @ changed[..., :2] - changed[..., :2]).max()

        assert misfit(stretch=0.3, shear=0.3, rotation=30, scale=0.2, shift=0.1) < 1e-5 < 0.01 < misfit(bend=0.2) < 0.2

    def test_unfinished_drawings_are_beginnings_that_fill_the_frame(self, isa):
        clean, changed = self.changed(unfinished=1)
        lengths = (changed[..., 2] >= 0).sum(1)
        assert [lengths.min(), lengths.max()] == pytest.approx([0.3 * len(clean), 0.8 * len(clean)], abs=1.5)
        for rows, length in zip(changed, lengths, strict=True):
            assert (rows[:length, 2] == clean[:length, 2]).all()
            assert np.ptp(rows[:length, :2], axis=0).max() == pytest.approx(1, abs=1e-5)

    def test_dropping_spares_the_longest_stroke(self, isa):
        drawings = scribbles(20)
        rows = kernels.sequences(drawings, jitter=StrokeJitter(drop=1))
        longest = [np.diff(drawing.stroke_starts).max() for drawing in drawings]
        assert (rows[..., 2] >= 0).sum(1).tolist() == longest

    def test_pen(self, isa):
        bitmaps = kernels.rasterize(LINE[np.zeros(300, int)], pen=2, jitter=StrokeJitter(pen=np.log(2)))
        pens = bitmaps[:, :, 14].sum(1) / 255
        assert 0.99 < pens.min() < 1.1 and 3.8 < pens.max() < 4.01

    def test_bitmaps_and_sequences_show_the_same_changes(self, isa):
        drawings, options = scribbles(5), {"jitter": msgspec.structs.replace(EVERYTHING, pen=0), "seed": 4}
        rows = kernels.sequences(drawings, offsets=False, **options)
        strokes = [np.split(row[row[:, 2] >= 0, :2], np.flatnonzero(row[:, 2] == 0)[1:]) for row in rows]
        redrawn = kernels.rasterize(Drawings.from_points(strokes), box=(-0.5, -0.5, 0.5, 0.5))
        np.testing.assert_allclose(kernels.rasterize(drawings, **options), redrawn, atol=1)

    def test_ranges_are_checked(self):
        with pytest.raises(FovealError, match="drop must be from 0 to 1"):
            StrokeJitter(drop=2)


class TestJitterBitmaps:
    def test_without_jitter_it_copies_or_halves(self, isa):
        bitmaps = np.random.default_rng(0).integers(0, 256, (3, 22, 22), np.uint8)
        assert (kernels.jitter_bitmaps(bitmaps, 22, indices=[2, 0]) == bitmaps[[2, 0]]).all()
        halved = bitmaps.reshape(3, 11, 2, 11, 2).mean((2, 4))
        np.testing.assert_allclose(kernels.jitter_bitmaps(bitmaps, 11), halved, atol=0.51)
        assert (kernels.jitter_bitmaps(bitmaps, 22, jitter=StrokeJitter(mirror=1)) == bitmaps[:, :, ::-1]).all()

    def test_depends_only_on_seed_epoch_and_index(self, isa, set_threads):
        copies = kernels.rasterize(scribbles(1), 40).repeat(300, axis=0)
        set_threads(4)
        changed = kernels.jitter_bitmaps(copies, 30, jitter=EVERYTHING, epoch=1)
        assert (kernels.jitter_bitmaps(copies, 30, jitter=EVERYTHING, epoch=1, indices=[7]) == changed[7]).all()
        later = kernels.jitter_bitmaps(copies, 30, jitter=EVERYTHING, epoch=2)
        assert len({bitmap.tobytes() for bitmap in [*changed, *later]}) == 600

    def test_outside_is_black_and_indices_are_checked(self, isa):
        white = np.full((50, 2, 2), 255, np.uint8)
        assert kernels.jitter_bitmaps(white, 9, jitter=StrokeJitter(scale=3, shift=1, rotation=180)).min() == 0
        with pytest.raises(FovealError, match="out of range"):
            kernels.jitter_bitmaps(white, 9, indices=[50])


def test_sequences_are_marked_padded_and_cut(isa):
    drawings = Drawings.from_points([[[[0, 0], [4, 0]], [[4, 2]]], []])
    steps = [[0, 0, 0], [1, 0, 1], [0, 0.5, 0]]
    assert kernels.sequences(drawings).tolist() == [steps, [[0, 0, -1]] * 3]
    assert kernels.sequences(drawings, 4)[0].tolist() == [*steps, [0, 0, -1]]
    assert kernels.sequences(drawings, 2, offsets=False)[0].tolist() == [[-0.5, -0.25, 0], [0.5, -0.25, 1]]


class TestSimplify:
    def test_agrees_with_the_official_pairs(self, isa, real_data):
        ours = kernels.simplify(official(real_data("formats/quickdraw/raw")))
        theirs = official(real_data("formats/quickdraw/simplified"))
        assert (ours.drawing_starts == theirs.drawing_starts).all()
        assert len(ours.points) == pytest.approx(len(theirs.points), rel=0.03)
        assert np.abs(kernels.rasterize(ours) - kernels.rasterize(theirs).astype(float)).mean() < 1.5

    def test_keeps_corners_and_dots(self, isa):
        corner = [[10 + x, 20] for x in range(30)] + [[40, 20 + y] for y in range(11)]
        simplified = kernels.simplify(Drawings.from_points([[corner, [[10, 30]]], []]))
        assert simplified.to_strokes() == [[[[0, 255, 255], [0, 0, 85]], [[0, 0], [85, 85]]], []]

    @pytest.mark.parametrize("tolerance", [0, 2, 9])
    def test_stays_within_the_tolerance(self, isa, tolerance):
        drawings = scribbles(10)
        for before, after in zip(drawings, kernels.simplify(drawings, tolerance), strict=True):
            points = (before.points - before.points.min(0)) * 255 / np.ptp(before.points, axis=0).max()
            assert (
                max(abs(cv2.pointPolygonTest(after.points, point.tolist(), True)) for point in points) < tolerance + 1.7
            )

    def test_is_the_same_on_any_number_of_threads(self, set_threads):
        drawings = scribbles(40)[np.arange(1200) % 40]
        set_threads(4)
        assert kernels.simplify(drawings).to_strokes() == kernels.simplify(drawings[:40]).to_strokes() * 30


class TestFrameInk:
    STYLE = {"size": 32, "pen": 2, "margin": 1.5}  # noqa: RUF012

    def picture(self, drawing, pen, side=430, corner=40, canvas=(512, 512), mode="L", ground=255, ink=0):
        image = Image.new(mode, canvas, ground)
        low, extent = drawing.points.min(0), np.ptp(drawing.points, axis=0).max()
        draw = ImageDraw.Draw(image)
        for stroke in drawing.to_strokes()[0]:
            points = ((np.array(stroke).T - low) * side / extent + corner).round()
            draw.line(points.ravel().tolist() * (2 if len(points) == 1 else 1), ink, pen)
            for point in points.tolist():
                draw.circle(point, (pen - 1) / 2, ink)
        return np.asarray(image)

    @pytest.mark.parametrize(
        "options", [{"pen": 1}, {"pen": 9}, {"pen": 29}, {"pen": 3, "side": 120, "corner": 610, "canvas": (1001, 750)}]
    )
    def test_gives_the_strokes_bitmap_for_any_pen_and_place(self, isa, options):
        drawings = scribbles(4)
        framed = kernels.frame_ink([self.picture(drawing, **options) for drawing in drawings], **self.STYLE)
        assert np.abs(framed * 255 - kernels.rasterize(drawings, merge=True, **self.STYLE)).mean() < 5

    @pytest.mark.parametrize(
        ("mode", "ground", "ink"),
        [
            ("L", 0, 255),
            ("L", 200, 150),
            ("LA", (0, 0), (0, 255)),
            ("RGB", "white", "yellow"),
            ("RGBA", (0, 0, 0, 0), "black"),
            ("RGBA", (255, 255, 255, 0), "white"),
            ("RGBA", "white", "navy"),
        ],
    )
    def test_colours_do_not_matter(self, isa, mode, ground, ink):
        drawing = scribbles(1)
        framed = kernels.frame_ink([self.picture(drawing, 5, mode=mode, ground=ground, ink=ink)])
        np.testing.assert_allclose(framed, kernels.frame_ink([self.picture(drawing, 5)]), atol=1e-4)

    def test_ink_all_round_the_edge_is_still_ink(self, isa):
        square = np.pad(np.full((1, 60, 60), 255, np.uint8), [(0, 0), (2, 2), (2, 2)])
        padded = np.pad(square, [(0, 0), (9, 30), (5, 0)], constant_values=255)
        np.testing.assert_allclose(kernels.frame_ink(square), kernels.frame_ink(padded), atol=1e-4)

    def test_blank_pictures_give_zeros(self, isa):
        noise = np.random.default_rng(0).integers(0, 256, (1, 20, 30, 4), np.uint8)
        assert not kernels.frame_ink(noise * np.uint8([1, 1, 1, 0])).any()
        assert not kernels.frame_ink(250 - noise[..., :3] // 32).any()

    @given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 4), st.integers(1, 35), st.floats(1, 50))
    def test_any_picture_gives_coverage(self, isa, height, width, channels, size, pen):
        noise = np.random.default_rng(height).integers(0, 256, (2, height, width, channels), np.uint8)
        framed = kernels.frame_ink(noise, size, pen=pen)
        assert ((framed >= 0) & (framed <= 1)).all()
        assert (framed[1] == kernels.frame_ink(noise[1:], size, pen=pen)).all()


STROKE_KERNELS = [kernels.rasterize, kernels.sequences, kernels.simplify]


@pytest.mark.parametrize("kernel", STROKE_KERNELS)
@pytest.mark.parametrize(
    "damage",
    [
        {"points": np.float32([[0, 0], [1, np.nan], [2, 2]])},
        {"points": np.float32([[0, 0], [1, 1], [np.inf, 2]])},
        {"stroke_starts": np.array([0, 2**40, 3])},
        {"stroke_starts": np.array([0, -(2**63), 3])},
        {"stroke_starts": np.array([-1, 1, 3])},
        {"stroke_starts": np.array([0, 0, 3])},
        {"stroke_starts": np.array([0, 1, 4])},
        {"drawing_starts": np.array([0, 3])},
        {"drawing_starts": np.array([0, 2, 1, 2])},
        {"points": np.zeros((100_001, 2), np.float32), "stroke_starts": np.array([0, 1, 100_001])},
    ],
)
def test_damaged_drawings_are_refused(isa, kernel, damage):
    with pytest.raises(FovealError, match="a drawing has"):
        kernel(replace(Drawings.from_points([[[[0, 0]], [[1, 1], [2, 2]]]]), **damage))


extreme = st.floats(allow_nan=False, allow_infinity=False, width=32)


@given(st.lists(st.lists(st.lists(st.tuples(extreme, extreme), min_size=1, max_size=18), max_size=3), max_size=3))
def test_any_finite_drawing_stays_in_its_frame(isa, batch):
    drawings = Drawings.from_points(batch)
    assert kernels.rasterize(drawings, 30, jitter=EVERYTHING).any((1, 2)).tolist() == [bool(one) for one in batch]
    assert (np.abs(kernels.sequences(drawings, offsets=False)[..., :2]) <= 0.501).all()
    points = kernels.simplify(drawings).points
    assert ((points >= 0) & (points <= 255)).all()
