"""From what a request holds to what the API answers. Nothing here knows about HTTP, and no input is ever a path."""

import io
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from PIL import Image

from foveal.data.pixels import Pixels, read_picture
from foveal.drawings import Drawings
from foveal.errors import FovealError
from foveal.report.thumbnails import thumbnail
from foveal.runtime.classifier import Classifier, NamedGuess
from foveal.runtime.mesh import MeshPredictor
from foveal.runtime.mesh_frame import NamedFrame
from foveal.yaml_files import parse_yaml

MOST_PIXELS = 64_000_000
MOST_LENS_BYTES = 1 << 16
PREVIEW_SIDE = 1280

type Record = dict[str, Any]


class Options(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The query's parameters."""

    top: Annotated[int, msgspec.Meta(ge=1)] = 5
    classes: list[str] | None = None
    crop: Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,9}(,[0-9]{1,9}){3}$")] | None = None
    preview: bool = False
    nodes: bool = False


class _Body(msgspec.Struct):
    drawing: list[list[list[float]]]


_decode_body = msgspec.json.Decoder(_Body).decode


def for_drawing(model: Classifier, body: bytes, options: Options) -> Record:
    try:
        strokes = _decode_body(body).drawing
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise FovealError(f'the body must be {{"drawing": [[xs, ys], ...]}}: {error}') from None
    return _guess(model, Drawings.from_strokes([strokes]), options)


def for_picture(model: Classifier, content: bytes, options: Options) -> Record:
    pixels = part = _pixels(content)
    if options.crop:
        left, top, right, bottom = map(int, options.crop.split(","))
        if not (left < right <= pixels.shape[1] and top < bottom <= pixels.shape[0]):
            raise FovealError(f"crop must be left,top,right,bottom within {pixels.shape[1]}×{pixels.shape[0]} pixels")
        part = pixels[top:bottom, left:right]
    record = _guess(model, part, options) | {"size": pixels.shape[1::-1]}
    return record | ({"preview": thumbnail(pixels, PREVIEW_SIDE)} if options.preview else {})


def for_frame(model: MeshPredictor, content: bytes, lens: bytes, options: Options) -> Record:
    if options.crop:
        raise FovealError("a frame cannot be cropped, since its lens file describes all of it")
    if len(lens) > MOST_LENS_BYTES:
        raise FovealError(f"a lens file is limited to {MOST_LENS_BYTES:,} bytes")
    pixels, records = _pixels(content), []
    for frame in model.predict_all(pixels, parse_yaml(lens, "the lens file"), "the lens file"):
        chosen = frame.among(options.classes) if options.classes else frame
        record = NamedFrame("", chosen, options.nodes, None).record()
        del record["input"]
        records.append(
            record | ({"preview": thumbnail(chosen.overlay(pixels), PREVIEW_SIDE)} if options.preview else {})
        )
    return {"views": records, "size": pixels.shape[1::-1]}


def _guess(model: Classifier, sample: Drawings | Pixels, options: Options) -> Record:
    record = NamedGuess("", model.predict(sample, options.classes), options.top).record()
    del record["input"]
    return record


def _pixels(content: bytes) -> Pixels:
    """A small file can hold a vast picture, so its size is checked from the header."""
    area = 0
    with suppress(Exception), Image.open(io.BytesIO(content)) as header:  # read_picture says what is wrong
        area = header.width * header.height
    if area > MOST_PIXELS:
        raise FovealError(f"a picture is limited to {MOST_PIXELS // 10**6} million pixels")
    return read_picture(io.BytesIO(content), "the picture")
