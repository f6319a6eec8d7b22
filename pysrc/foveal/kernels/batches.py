"""The fused call that turns sample indices into an augmented, normalised batch of pictures."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from foveal.errors import FovealError
from foveal.kernels import _native
from foveal.kernels._native import checked_images, dense, output


class PictureAugmentation(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How far each random change may go, either way. Zero changes nothing.

    `rotation` is in degrees and `shift` a fraction of the side. Those from `blur` on are chances. The rest are natural
    logarithms of the largest factor, so 0.1 is about 10%. An `extreme` sample has 2.5 times the reach in scale, aspect,
    shear, shift, brightness and contrast.
    """

    rotation: float = 0.0
    scale: float = 0.0
    aspect: float = 0.0
    shear: float = 0.0
    shift: float = 0.0
    perspective: float = 0.0
    brightness: float = 0.0
    contrast: float = 0.0
    saturation: float = 0.0
    tint: float = 0.0
    gamma: float = 0.0
    blur: float = 0.0
    erase: float = 0.0
    colourless: float = 0.0
    extreme: float = 0.0
    overlay: float = 0.0
    sharpen: float = 0.0

    def __post_init__(self) -> None:
        for name, value in msgspec.structs.asdict(self).items():
            most = {"rotation": 180, "perspective": 0.4}.get(name, 1)
            if not 0 <= value <= most:
                raise FovealError(f"augmentation {name} must lie between 0 and {most}, not {value}")


class PictureFeatures(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a network sees: luma after the chosen steps, and with `colour` three more channels.

    Those are RGB, standardised to a deviation of 0.4 and with the picture's brightness added back, so that black and
    white stay apart. They are faint because a network otherwise takes the colour of a scene for a short cut.
    """

    local_contrast: bool = True
    standardize: bool = False
    colour: bool = True

    @property
    def channels(self) -> int:
        return 4 if self.colour else 1


# image.h's fv_picture_draw
PICTURE_DRAW = np.dtype(
    [
        ("matrix", np.float64, (3, 3)),
        ("overlay", np.int32),
        ("tone", np.float32, 6),
        ("blur", np.float32),
        ("blur_reach", np.int32),
        ("sharpness", np.float32),
        ("white", np.float32),
        ("box", np.int32, 4),
        ("box_light", np.float32),
        ("mirrored", np.bool_),
        ("colourless", np.bool_),
    ],
    align=True,
)

_UNCHANGED, _DEFAULT_FEATURES = PictureAugmentation(), PictureFeatures()


def picture_batch(
    images: ArrayLike,
    indices: ArrayLike,
    augmentation: PictureAugmentation = _UNCHANGED,
    features: PictureFeatures = _DEFAULT_FEATURES,
    *,
    seed: int = 0,
    epoch: int = 0,
    mirror: NDArray[np.bool_] | None = None,
    overlays: ArrayLike | None = None,
    out: NDArray[np.float32] | None = None,
) -> NDArray[np.float32]:
    """Rows `indices` of uint8 RGB `images`, as float32 [B,H,W,features.channels].

    Each sample's draw depends only on `seed`, `epoch` and its index. `mirror` has a flag per index: it says which
    samples may be mirrored, and is overwritten with which ones were. `overlays` are uint8 RGBA of the images' size,
    for `augmentation.overlay` to choose from.
    """
    images, indices = checked_images(images), np.asarray(indices)
    if images.dtype != np.uint8 or images.shape[3:] != (3,):
        raise FovealError(f"images must be uint8 [N,H,W,3], not {images.dtype} {list(images.shape)}")
    if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
        raise FovealError("indices must be a list of whole numbers")
    indices = dense(indices, np.int64)
    inputs = [images, indices]
    if overlays is not None or augmentation.overlay:
        shape = (*images.shape[1:3], 4)
        overlays = None if overlays is None else checked_images(overlays)
        if overlays is None or overlays.shape[1:] != shape or overlays.dtype != np.uint8 or not len(overlays):
            raise FovealError(f"overlays must be one or more uint8 pictures of shape {list(shape)}")
        inputs.append(overlays)
    out = output(out, (len(indices), *images.shape[1:3], features.channels), np.float32, *inputs)
    if mirror is not None:
        output(mirror, indices.shape, np.bool_, *inputs, out)
    settings = msgspec.structs.asdict(augmentation), msgspec.structs.asdict(features)
    _native.picture_batch(out, mirror, images, indices, overlays, *settings, seed % 2**64, epoch % 2**64)
    return out


def picture_draws(
    size: int,
    indices: NDArray[np.int64],
    augmentation: PictureAugmentation,
    *,
    seed: int,
    epoch: int,
    mirror: NDArray[np.bool_],
    overlays: int,
) -> NDArray[Any]:
    """The changes that `picture_batch` would make to square pictures, given so many overlays, as PICTURE_DRAW."""
    indices = dense(indices, np.int64).ravel()
    mirror, out = dense(np.broadcast_to(mirror, indices.shape), np.bool_), np.empty(len(indices), PICTURE_DRAW)
    ranges = msgspec.structs.asdict(augmentation)
    _native.picture_draws(out, mirror, indices, size, overlays, ranges, seed % 2**64, epoch % 2**64)
    return out
