"""From a file, a PIL image or an array to upright 8-bit pixels: the one way in, for training and for prediction."""

import os
import re
from functools import cache
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from foveal import kernels
from foveal.errors import FovealError

type Pixels = NDArray[np.uint8]

# Pillow opens these, but decodes them by running Ghostscript or not at all. IPTC can wrap any other format.
_NOT_PICTURES = {"EPS", "IPTC", "BUFR", "GRIB", "HDF5", "MPEG", "WMF"}
# Pillow needs a plug-in for these. They count as pictures, so that they are reported and not passed over.
_NEED_A_PLUGIN = {".heic", ".heif", ".jxl"}
PLAIN_SUFFIXES = (".ppm", ".pgm")
_PLAIN_HEADER = re.compile(rb"P([56])\s([1-9]\d{0,4})\s([1-9]\d{0,4})\s255\s")
_PLAIN_BYTES = 1 << 16  # beyond which Pillow's fixed cost hardly matters
_WHITES = tuple(2**bits - 1 for bits in (8, 10, 12, 16))  # not 14, which a dark 16-bit picture would pass for
# Pillow keeps only the high bytes of 16-bit colour. Told the opposite byte order, it gives the low ones.
_OPPOSITE_ORDER = {
    f"{mode};16{order}": f"{mode};16{opposite}"
    for mode in ("RGB", "RGBA")
    for order, opposite in ("BL", "LB", "NB")  # the native order is little-endian wherever foveal runs
}


@cache
def picture_suffixes() -> frozenset[str]:
    known = Image.registered_extensions()
    readable = {suffix for suffix, format in known.items() if format in Image.OPEN and format not in _NOT_PICTURES}
    return frozenset(readable | _NEED_A_PLUGIN)


def read_picture(file: str | os.PathLike[str] | IO[bytes], name: object = None, *, is_mask: bool = False) -> Pixels:
    """[H,W,C]: grey, grey and alpha, RGB or RGBA. `name` stands for the file in messages.

    A mask's values name classes, so they are never scaled.
    """
    try:
        if isinstance(file, str) and file.endswith(PLAIN_SUFFIXES) and (pixels := _read_plain(file)) is not None:
            return pixels
        with Image.open(file) as image:
            if image.format in _NOT_PICTURES:
                raise FovealError(f"{image.format} files are not read")
            low_tiles, values = _low_byte_tiles(image), _values(image)
        if low_tiles and values[..., :3].max() < 16:  # the colours fit in 12 bits
            with Image.open(file) as image:
                image.tile = low_tiles
                values = values.astype(np.uint16) << 8 | _values(image)
            return np.dstack([_in_8_bits(part, is_mask) for part in np.dsplit(values, [3]) if part.size])
        return _in_8_bits(values, is_mask)
    except UnidentifiedImageError:
        cause = "it is empty, or not in a picture format that Pillow reads"
        if os.path.splitext(str(name or file))[1].lower() in _NEED_A_PLUGIN:
            cause = "Pillow does not read this format by itself; convert it to JPEG or PNG"
    except Exception as error:  # Pillow's decoders raise many types
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
    raise FovealError(f"{name or file}: {cause}")


def _read_plain(path: str) -> Pixels | None:
    """A small PPM or PGM, as in GTSRB, is its pixels after a few numbers. Pillow takes ten times as long over one."""
    handle = os.open(path, os.O_RDONLY)
    try:
        content = os.read(handle, _PLAIN_BYTES)
    finally:
        os.close(handle)
    if header := _PLAIN_HEADER.match(content):
        height, width, channels = int(header[3]), int(header[2]), 3 if header[1] == b"6" else 1
        if len(content) == header.end() + height * width * channels:
            return np.ndarray((height, width, channels), np.uint8, content, header.end())
    return None


def _low_byte_tiles(image: Image.Image) -> list[Any]:
    """How to decode the low bytes of a PNG or TIFF in 16-bit colour; nothing for any other picture."""
    tiles = []
    for tile in getattr(image, "tile", ()) if image.format in ("PNG", "TIFF") else ():
        layout, *rest = [tile.args] if isinstance(tile.args, str) else tile.args
        if layout not in _OPPOSITE_ORDER:
            return []
        tiles.append(tile._replace(args=(_OPPOSITE_ORDER[layout], *rest)))
    return tiles


def _values(image: Image.Image) -> NDArray[Any]:
    """[H,W,C], upright, in the picture's own type of number."""
    image.load()  # some formats keep the orientation after the pixels
    if image.getexif().get(0x0112, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these
        return np.asarray(image)[..., None]
    grey = image.mode in ("1", "L", "LA", "La")
    mode = ("L" if grey else "RGB") + "A" * image.has_transparency_data
    return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))


def _in_8_bits(values: NDArray[Any], is_mask: bool = False) -> Pixels:
    """Cameras and libraries store 8 to 12 bits in wider numbers without saying so. As 16, those would be black."""
    if values.dtype == np.uint8:
        return values
    whites, most = (1,) if values.dtype.kind == "f" and not is_mask else _WHITES, values.max()
    if not 0 <= values.min() <= most <= whites[-1]:
        raise FovealError(f"its values must lie between 0 and {whites[-1]}")
    if is_mask:
        step = 257 if most > 255 else 1  # as a paint program writes the same colours in 16 bits
        if (values % step).any():
            raise FovealError("a mask's values must be whole numbers from 0 to 255")
        return (values // step).astype(np.uint8)
    white = next(white for white in whites if most <= white)
    return np.rint(values.astype(np.float32) * (255 / white)).astype(np.uint8)


def as_pixels(picture: Any) -> Pixels:
    """[H,W,C] from a path, a PIL image, or a uint8 array of [H,W] or [H,W,C]."""
    if isinstance(picture, str | os.PathLike):
        return read_picture(picture)
    if isinstance(picture, Image.Image):
        return _in_8_bits(_values(picture))
    try:
        array = np.asarray(picture)
    except FovealError:
        raise
    except ValueError:  # ragged lists, such as a drawing's
        array = np.empty(len(picture), object)
    if array.dtype != np.uint8 or array.ndim not in (2, 3) or not array.size or np.atleast_3d(array).shape[2] > 4:
        raise FovealError(
            f"a picture must be a path, a PIL image, or uint8 [H,W] or [H,W,C]; not {array.dtype} {list(array.shape)}"
        )
    return np.atleast_3d(array)


def is_pixel_array(pictures: Any) -> bool:
    """As against a sequence of paths or of separate pictures, which may be an array too."""
    return hasattr(pictures, "shape") and np.asarray(pictures).dtype.kind not in "OU"


def as_batch(pictures: NDArray[Any]) -> Pixels:
    """[N,H,W,C] from uint8 [N,H,W] or [N,H,W,C]."""
    batch = pictures[..., None] if pictures.ndim == 3 else pictures
    if batch.dtype != np.uint8 or batch.ndim != 4 or 0 in batch.shape[1:] or batch.shape[3] > 4:
        raise FovealError(
            "a batch of pictures must be uint8 [N,H,W] or [N,H,W,C], with values from 0 to 255 and the channels last; "
            f"not {pictures.dtype} {list(pictures.shape)}"
        )
    if pictures.ndim == 3 and pictures.shape[2] <= 4 and pictures.shape[1] != pictures.shape[2]:
        raise FovealError(
            f"uint8 {list(pictures.shape)} looks like one picture, not a batch; put it in a list. "
            "A batch of grey pictures so narrow must be [N,H,W,1]"
        )
    return batch


def as_rgb(batch: Pixels, size: int) -> Pixels:
    """[N,H,W,C] as [N,size,size,3], with anything transparent shown on white."""
    if batch.shape[3] in (2, 4):
        ink = (255 - batch[..., :-1]) * batch[..., -1:].astype(np.uint16)
        batch = (255 - (ink + 127) // 255).astype(np.uint8)
    if batch.shape[1:3] != (size, size):
        batch = kernels.resize(batch, size)
    return batch if batch.shape[3] == 3 else batch.repeat(3, axis=3)
