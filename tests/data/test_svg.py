import numpy as np
import pytest
from PIL import Image

from foveal import FovealError, kernels
from foveal.data.sketches.svg import parse_svg, read_svg


def strokes(body):
    text = f'<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink">{body}</svg>'
    return parse_svg(text.encode()).to_strokes()[0]


@pytest.mark.parametrize("number", range(81, 86))
def test_tu_berlin_svgs_lie_on_their_official_pictures(real_data, number):
    folder = real_data("formats/tuberlin")
    picture = np.asarray(Image.open(folder / f"png/alarm clock/{number}.png").convert("L"))
    drawing = read_svg(folder / f"svg/alarm clock/{number}.svg")
    ours = kernels.rasterize(drawing, 64, pen=2, merge=True, refit=True)
    assert np.abs(ours - 255 * kernels.frame_ink([picture], 64, pen=2)).mean() < 2
    assert len(drawing.stroke_starts) - 1 == (folder / f"svg/alarm clock/{number}.svg").read_text().count("<path")


def test_nested_transforms_and_order():
    inner = '<g transform="scale(2)"><path d="M1 1 l2 0 m0 3 h1" stroke="red"/></g>'
    body = f'<g transform="translate(10 20)">{inner}</g><polyline points="0,0 5,6" stroke="red"/>'
    assert strokes(body) == [[[12, 16], [22, 22]], [[16, 18], [28, 28]], [[0, 5], [0, 6]]]


def test_curves_are_followed():
    circle, parabola = strokes('<circle r="100" stroke="red"/><path d="M-100 100 Q0 -100 100 100" stroke="red"/>')
    middles = (np.array(circle)[:, 1:] + np.array(circle)[:, :-1]) / 2
    np.testing.assert_allclose(np.hypot(*middles), 100, atol=0.1)
    assert len(parabola[0]) > 20
    np.testing.assert_allclose(parabola[1], np.square(parabola[0]) / 100, atol=1e-3)


def test_only_what_is_drawn_counts():
    backdrop = '<rect width="100%" height="100%" fill="white"/><defs><path id="a" d="M0 0 L1 2" stroke="red"/></defs>'
    unseen = '<path d="M0 0 L9 9" fill="none"/><path d="M0 0 L8 8" stroke="red" display="none"/>'
    assert strokes(backdrop + unseen + '<use xlink:href="#a" x="5"/>') == [[[5, 6], [0, 2]]]
    assert strokes(backdrop) == []


LINE = '<path d="M1 1 L5 3" stroke="red"/>'


@pytest.mark.parametrize("tag", ["marker", "mask", "symbol"])
def test_what_is_only_defined_is_not_drawn(tag):
    assert strokes(f'<g><{tag} id="a"><circle r="90"/></{tag}></g>{LINE}') == strokes(LINE)


def test_a_symbol_is_drawn_where_it_is_used():
    assert strokes(f'<symbol id="a">{LINE}</symbol><use href="#a"/>') == strokes(LINE)


@pytest.mark.parametrize(
    "paint", ['fill="white" stroke="white"', 'fill="#eee" stroke="#eee"', 'fill="white" stroke="red" stroke-width="0"']
)
def test_a_backdrop_may_have_an_outline_that_does_not_show(paint):
    assert strokes(f'<rect width="9" height="9" {paint}/>{LINE}') == strokes(LINE)


def test_a_rectangle_that_shows_is_ink():
    assert len(strokes(f'<rect width="9" height="9" fill="white" stroke="black"/>{LINE}')) == 2
    assert len(strokes('<rect width="9" height="9" fill="black" stroke="black"/>')) == 1


@pytest.mark.parametrize("tag", ["path", "polyline", "polygon", "rect", "circle"])
def test_a_shape_without_geometry_draws_nothing(tag):
    assert strokes(f'<{tag} stroke="red"/>{LINE}') == strokes(LINE)


def test_a_backdrop_may_be_a_path():
    assert strokes(f'<path d="M0 9 L9 9 L9 0 L0 0 z" fill="white"/>{LINE}') == strokes(LINE)
    assert len(strokes(f'<path d="M0 9 L9 9 L9 0 z" fill="grey"/>{LINE}')) == 2


@pytest.mark.parametrize("size", ['width="1em" height="1em"', 'width="100%" height="auto"', 'width="2cm" height="2cm"'])
def test_the_canvas_may_have_any_units(size):
    drawing = parse_svg(f'<svg {size} viewBox="0 0 9 9">{LINE}</svg>'.encode())
    across, down = np.ptp(drawing.points, axis=0)
    assert across == pytest.approx(2 * down) and down > 0


def test_a_path_of_no_length_is_a_dot():
    assert strokes('<path d="M3 4 l0 0" stroke="red"/>') == [[[3, 3], [4, 4]]]


DOUBLING = "".join(f'<g id="g{i + 1}"><use href="#g{i}"/><use href="#g{i}"/></g>' for i in range(40))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("<path", "not well-formed"),
        ('<path d="M0 0 L1" stroke="red"/>', "malformed"),
        ('<path d="M0 0 L1e300 0" stroke="red"/>', "finite"),
        ('<g id="a"><use href="#a"/></g>', "nest more than 100"),
        (DOUBLING, "more than 20,000 elements"),
        ('<image href="cat.png" width="5" height="5"/>', "only wraps a picture"),
        ("<text>house</text>", "only text"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_svgs_are_refused(body, message):
    with pytest.raises(FovealError, match=message):
        strokes(body)


def test_entities_cannot_read_files(tmp_path):
    (tmp_path / "part.xml").write_text('<path d="M0 0 L1 1" stroke="red"/>')
    (path := tmp_path / "a.svg").write_text(f'<!DOCTYPE svg [<!ENTITY e SYSTEM "{tmp_path}/part.xml">]><svg>&e;</svg>')
    with pytest.raises(FovealError, match=r"a\.svg.*undefined entity"):
        read_svg(path)


def test_an_erasers_lines_are_not_ink():
    def line(colour, x):
        return f'<path d="M{x} 1 L5 3" fill="none" stroke="{colour}"/>'

    black, white, night = line("black", 1), line("#FFF", 2), '<rect width="9" height="9" fill="black"/>'
    assert strokes(black + white) == strokes(black)
    assert strokes(night + black + white) == strokes(white) == [[[2, 5], [1, 3]]]
    assert len(strokes('<circle r="9"/>' + white)) == 2
