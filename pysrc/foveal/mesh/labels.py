"""What a network is taught at each node: the classes of a mask, or the way to the nearest object."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from foveal.classes import Classes, canonical
from foveal.errors import FovealError
from foveal.mesh.camera import Camera
from foveal.mesh.geometry import MeshSpec

type Byte = Annotated[int, msgspec.Meta(ge=0, le=255)]
type Colour = tuple[int, int, int]

MAX_COLOURS = 255


class MeshClass(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str | int
    colours: tuple[tuple[Byte, Byte, Byte], ...] = ()


class Classification(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag=True):
    classes: tuple[MeshClass, ...]

    def __post_init__(self) -> None:
        if not self.classes:
            raise FovealError("there must be at least one class")
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise FovealError(f"the class {repeated[0]!r} is listed twice")

    @property
    def names(self) -> list[str]:
        return [str(entry.name) for entry in self.classes]

    @property
    def outputs(self) -> int:
        return len(self.classes)

    def only(self, names: Iterable[str], owner: str) -> "Classification":
        return Classification(tuple(self.classes[i] for i in classes_of(self).choose(names, owner)))

    def check_exclusive(self) -> None:
        """Softmax gives a node one class, so a colour must too."""
        owners: dict[Colour, str | int] = {}
        for entry in self.classes:
            for colour in entry.colours:
                if owners.setdefault(colour, entry.name) != entry.name:
                    raise FovealError(
                        f"the colour {list(colour)} is under both {owners[colour]!r} and {entry.name!r}; "
                        "give it to one, or end the network with sigmoid so that a node can be both"
                    )


def _packed(rgba: NDArray[np.uint8]) -> NDArray[np.uint32]:
    return np.ascontiguousarray(rgba).view("<u4").ravel()


class Palette:
    """Turns a mask's colours into codes of one byte, of which 0 is unlabelled.

    Codes depend only on `colours`. `membership[code]` marks the classes that a code belongs to.
    """

    def __init__(self, label: Classification) -> None:
        listed = {colour for entry in label.classes for colour in entry.colours}
        if not 0 < len(listed) <= MAX_COLOURS:
            raise FovealError(f"the classes must have 1 to {MAX_COLOURS} colours in all, not {len(listed)}")
        self.colours = sorted(listed, key=lambda colour: colour[::-1])
        self._keys = _packed(np.array([(*colour, 0) for colour in self.colours], np.uint8))
        rows = [[colour in entry.colours for entry in label.classes] for colour in [None, *self.colours]]
        self.membership = np.array(rows)

    def encode(self, mask: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], Counter[Colour]]:
        """Codes [H, W] for an RGBA mask, and how many opaque pixels have each colour that no class lists."""
        # Masks are mostly long runs, so only the first pixel of each is looked up.
        pixels = _packed(mask)
        starts = np.append(0, np.flatnonzero(pixels[1:] != pixels[:-1]) + 1)
        lengths = np.diff(starts, append=len(pixels))
        rgb, opaque = pixels[starts] & 0xFFFFFF, pixels[starts] >> 24 > 0
        places = np.searchsorted(self._keys, rgb).clip(max=len(self._keys) - 1)
        listed = self._keys[places] == rgb
        codes = np.repeat(((places + 1) * (listed & opaque)).astype(np.uint8), lengths)

        strays, groups = np.unique(rgb[opaque & ~listed], return_inverse=True)
        counts = np.bincount(groups, lengths[opaque & ~listed]).astype(int).tolist()
        colours = [(key & 255, key >> 8 & 255, key >> 16) for key in strays.tolist()]
        return codes.reshape(mask.shape[:2]), Counter(dict(zip(colours, counts, strict=True)))


def nearest_codes(codes: NDArray[np.uint8], pixels: NDArray[np.float32]) -> NDArray[np.uint8]:
    """The code at each visible node's nearest pixel, halves rounding to even."""
    nearest = np.rint(pixels).astype(np.intp)
    return codes.ravel()[nearest[:, 1] * codes.shape[1] + nearest[:, 0]]


class Seeker(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag=True):
    scale: float
    """The number of object widths that an output of 1 stands for."""
    ratio: tuple[float, float] | None = None
    """A target counts only if its distance, in camera heights, lies between these."""

    def __post_init__(self) -> None:
        if not 0 < self.scale < math.inf:
            raise FovealError(f"scale must be a positive number, not {self.scale}")
        if self.ratio and not self.ratio[0] < self.ratio[1]:
            raise FovealError(f"ratio must be [lowest, highest], not {list(self.ratio)}")

    @property
    def outputs(self) -> int:
        return 2

    def visible(self, targets: NDArray[np.float64], camera: Camera, size: tuple[int, int]) -> NDArray[np.float64]:
        """Of targets [T, 3] in the camera's frame, the rays in the plane's frame of those that count."""
        distances = np.linalg.norm(targets, axis=1)
        low, high = self.ratio or (0, math.inf)
        in_range = (distances > max(low, 0) * camera.height) & (distances < high * camera.height)
        units = targets[in_range] / distances[in_range, None]
        pixels, rays = np.rint(camera.lens.project(units, size)), units @ camera.rotation.T
        # Distortion can fold a ray from outside the lens's cone back into the image.
        in_image = ((pixels >= 0) & (pixels < size)).all(axis=1) & (units[:, 0] > math.cos(camera.lens.fov / 2))
        return rays[in_image & (rays[:, 2] < 0)]

    def candidates(
        self, rays: NDArray[np.float32], targets: NDArray[np.float64], spec: MeshSpec, height: float, seed: int = 0
    ) -> NDArray[np.float32]:
        """[P, T, 2] offsets to the visible `targets` in units of `scale`. With none, one far away in any direction."""
        if len(targets):
            return (spec.offsets(rays, targets, height) / self.scale).astype(np.float32)
        angles = np.random.default_rng(seed).random((len(rays), 1), np.float32) * (2 * math.pi)
        return math.sqrt(2) * np.stack([np.cos(angles), np.sin(angles)], axis=2)


type Label = Classification | Seeker


def classes_of(label: Label | None) -> Classes:
    """A seeker has none."""
    return Classes(tuple(map(canonical, label.names)) if isinstance(label, Classification) else ())
