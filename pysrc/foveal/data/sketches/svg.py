"""SVG files as strokes, in the order of their elements."""

import io
import re
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import svgelements
from numpy.typing import NDArray

from foveal.drawings import Drawings
from foveal.errors import FovealError

MAX_BYTES = 4 << 20
MAX_ELEMENTS = 20_000  # counting each copy that a <use> makes
MAX_DEPTH = 100
CURVE_STEPS = 48  # for a curve as long as the drawing; shorter curves take fewer

WHITE = svgelements.Color("white")

_DRAWN_ONLY_BY_REFERENCE = {"marker", "mask", "symbol"}
_NO_GEOMETRY = {"path": {"d": ""}, "rect": {"width": "0", "height": "0"}, "circle": {"r": "0"}}
_PLAIN_LENGTH = re.compile(r"[\d\s.eE+-]+(px|pt|pc|mm|cm|in|%)?\s*")

type Outline = list[NDArray[np.float64]]


def read_svg(path: Path) -> Drawings:
    """One drawing, with a stroke for each subpath. Filled shapes give their outlines; a backdrop gives nothing."""
    with path.open("rb") as file:
        return parse_svg(file.read(MAX_BYTES + 1), str(path))


def parse_svg(text: bytes, source: str = "the SVG") -> Drawings:
    try:
        if len(text) > MAX_BYTES:
            raise FovealError(f"it is larger than {MAX_BYTES >> 20} MB")
        _check_structure(root := ElementTree.fromstring(text))
        elements = list(svgelements.SVG.parse(io.BytesIO(_as_svgelements_needs(root)), on_error="raise").elements())
        shapes = [element for element in elements if isinstance(element, svgelements.Shape) and _is_visible(element)]
        paths = [[*shape.segments()] for shape in shapes]
        strokes = _ink(shapes, _flatten(paths))
        if not strokes and any(isinstance(element, svgelements.Image) for element in elements):
            raise FovealError("it only wraps a picture; give that picture itself")
        if not strokes and any(isinstance(element, svgelements.Text) for element in elements):
            raise FovealError("it has only text; convert that to paths")
        return Drawings.from_strokes([[stroke.T.tolist() for stroke in strokes]])
    except (FovealError, ElementTree.ParseError) as error:
        raise FovealError(f"{source}: cannot read it as an SVG drawing: {error}") from None
    except (ValueError, ArithmeticError, LookupError, TypeError, AttributeError):  # svgelements has no error of its own
        raise FovealError(f"{source}: a path, length or transform in the SVG is malformed") from None


def _check_structure(root: ElementTree.Element) -> None:
    """svgelements expands every <use> without limit, so the size of the expansion is worked out first."""
    if _local(root.tag) != "svg":
        raise FovealError(f"its outermost element is <{_local(root.tag)}>")
    by_id = {element.get("id"): element for element in root.iter()}

    @cache
    def expanded(element: ElementTree.Element, depth: int) -> int:
        if depth > MAX_DEPTH:
            raise FovealError(f"its elements nest more than {MAX_DEPTH} deep")
        links = [link[1:] for name, link in element.items() if _local(name) == "href" and _local(element.tag) == "use"]
        total = 1
        for child in [*element, *(by_id[link] for link in links if link in by_id)]:
            total += expanded(child, depth + 1)
            if total > MAX_ELEMENTS:
                raise FovealError(f"it has more than {MAX_ELEMENTS:,} elements")
        return total

    expanded(root, 1)


def _as_svgelements_needs(root: ElementTree.Element) -> bytes:
    """It draws markers and the like unless they are in <defs>, cannot size a canvas in `em` or as `auto`, and lacks
    the standard's defaults for a shape with no geometry.
    """
    for side in ("width", "height"):
        if not _PLAIN_LENGTH.fullmatch(root.get(side, "1")):
            del root.attrib[side]
    for parent in list(root.iter()):
        parent.attrib = _NO_GEOMETRY.get(_local(parent.tag), {}) | parent.attrib
        for i, child in enumerate(parent):
            if _local(child.tag) in _DRAWN_ONLY_BY_REFERENCE:
                parent[i] = ElementTree.Element("defs")
                parent[i].append(child)
    return ElementTree.tostring(root)


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _shows(paint: svgelements.Color | None) -> bool:
    return paint is not None and paint.value is not None and paint.alpha > 0


def _is_visible(shape: svgelements.Shape) -> bool:
    hidden = shape.values.get("visibility") in ("hidden", "collapse") or shape.values.get("opacity") in ("0", "0.0")
    return not hidden and (_shows(shape.stroke) or _shows(shape.fill))


def _flatten(paths: list[list[svgelements.PathSegment]]) -> list[Outline]:
    ends = [(segment.end.x, segment.end.y) for path in paths for segment in path]
    extent = max(np.ptp(ends, axis=0)) if ends else 0
    outlines = []
    for path in paths:
        strokes: list[list[tuple[float, float]]] = []
        for segment in path:
            if isinstance(segment, svgelements.Move):
                strokes.append([])
                continue
            if not strokes[-1]:
                strokes[-1].append((segment.start.x, segment.start.y))
            if isinstance(segment, svgelements.Curve):
                strokes[-1] += _within_curve(segment, extent)
            strokes[-1].append((segment.end.x, segment.end.y))
        outlines.append([np.array(stroke, float) for stroke in strokes if stroke])
    return outlines


def _within_curve(curve: svgelements.Curve, extent: float) -> list[tuple[float, float]]:
    """A chord strays from its curve by the square of its length, so the steps needed grow as a square root."""
    if isinstance(curve, svgelements.Arc):
        length = max(curve.rx, curve.ry) * abs(curve.sweep)
    else:
        controls = list(curve)
        length = sum(map(svgelements.Point.distance, controls, controls[1:]))
    steps = int(CURVE_STEPS * (length / max(extent, length, 1e-30)) ** 0.5) + 1
    return curve.npoint(np.arange(1, steps) / steps).tolist() if steps > 1 else []


def _has_outline(shape: svgelements.Shape, paper: svgelements.Color, is_alone: bool) -> bool:
    """One that can be seen. A lone shape in a colour other than the paper's is the drawing, whatever its edge."""
    if not _shows(shape.stroke) or shape.stroke_width == 0:
        return False
    blends_in = _shows(shape.fill) and shape.stroke.rgb in (shape.fill.rgb, paper.rgb)
    return not blends_in or (is_alone and shape.fill.rgb != paper.rgb)


def _ink(shapes: list[svgelements.Shape], outlines: list[Outline], paper: svgelements.Color = WHITE) -> Outline:
    """Drawing programs paint the canvas first, as a rectangle with no outline around everything else.

    Their erasers draw lines in its colour. Such a line is ink only if there is no other, or a filled shape to show it.
    """
    strokes = [stroke for outline in outlines for stroke in outline]
    if strokes and len(outlines[0]) == 1 and not _has_outline(shapes[0], paper, len(shapes) == 1):
        first = strokes[0]
        corners = {(x, y) for x in (min(first[:, 0]), max(first[:, 0])) for y in (min(first[:, 1]), max(first[:, 1]))}
        is_rectangle = isinstance(shapes[0], svgelements.Rect) or (len(strokes) > 1 and {*map(tuple, first)} == corners)
        if is_rectangle and (np.ptp(first, axis=0) >= 0.9 * np.ptp(np.concatenate(strokes), axis=0)).all():
            return _ink(shapes[1:], outlines[1:], shapes[0].fill if _shows(shapes[0].fill) else paper)
    if any(_shows(shape.fill) for shape in shapes):
        return strokes
    seen = (outline for shape, outline in zip(shapes, outlines, strict=True) if shape.stroke.rgb != paper.rgb)
    return [stroke for outline in seen for stroke in outline] or strokes
