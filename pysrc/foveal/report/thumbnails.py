"""Samples and arrays as small pictures that a page can embed."""

import base64
import io
import os
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from foveal import kernels
from foveal.data.dataset import Dataset, Samples
from foveal.data.pixels import as_pixels
from foveal.drawings import Drawings

SIDE = 192
FRAME_SIDE = 800
ACCENT = (99, 91, 240)


class Shown(NamedTuple):
    caption: str
    uri: str


def sample_at(samples: Samples, row: int) -> Any:
    return samples.take(np.array([row]))[0]


def short_name(name: str, dataset: Dataset) -> str:
    """Without the data's own folder, which says nothing and may be private."""
    return name.removeprefix(os.path.join(dataset.path, "")) if dataset.path else name


def picture_of(sample: Any, side: int = SIDE) -> Image.Image:
    """A drawing or a picture, on white and no larger than `side`."""
    if isinstance(sample, Drawings):
        return Image.fromarray(255 - kernels.rasterize(sample, side, pen=side / 64, margin=side / 12, refit=True)[0])
    if isinstance(sample, str):  # a file that has been read once already, so it is sound
        with Image.open(sample) as image:
            image.draft(None, (side, side))  # a large JPEG decodes several times sooner at a fraction of its size
            return picture_of(image, side)
    pixels = as_pixels(sample)
    picture = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    picture.thumbnail((side, side))
    if picture.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA")).convert("RGB")
    return picture


def data_uri(picture: Image.Image, exact: bool = False) -> str:
    """PNG, or for a large photograph JPEG, unless it must be `exact`."""
    file = io.BytesIO()
    format = "jpeg" if picture.mode == "RGB" and max(picture.size) > 96 and not exact else "png"
    picture.save(file, format, quality=88, subsampling=0, compress_level=3)
    return f"data:image/{format};base64,{base64.b64encode(file.getbuffer()).decode()}"


def thumbnail(sample: Any, side: int = SIDE) -> str:
    return data_uri(picture_of(sample, side))


def heat_map(shades: NDArray[Any]) -> str:
    """Values from 0 to 1 as the opacity of one colour, which suits a light page and a dark one."""
    rgba = np.empty((*shades.shape, 4), np.uint8)
    rgba[..., :3], rgba[..., 3] = ACCENT, shades.clip(0, 1) * 255
    return data_uri(Image.fromarray(rgba), exact=True)
