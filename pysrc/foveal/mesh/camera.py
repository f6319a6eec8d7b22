"""Lenses and poses. A camera looks along x, with y to its left and z up; the plane's z is its upward normal."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from foveal.errors import FovealError
from foveal.kernels import mesh as kernels
from foveal.yaml_files import convert, one_of, read_yaml

# Poses are often written to three or four decimals. A scaled or mistyped matrix is much further out than this.
ROTATION_TOLERANCE = 0.02


class Lens(msgspec.Struct, frozen=True):
    """Sizes are (width, height), and pixels (x, y) from the centre of the top left one."""

    projection: str
    focal_length: float
    """In pixels."""
    fov: float
    """The full angle of the usable cone, in radians."""
    centre: tuple[float, float] = (0.0, 0.0)
    """The axis meets the image at its middle minus this."""
    k: tuple[float, float] = (0.0, 0.0)
    """A radius s in the image is s (1 + k₁s² + k₂s⁴) through an ideal lens."""

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "projection", one_of(self.projection, kernels.PROJECTIONS, "projection"))
        if not 0 < self.focal_length < math.inf:
            raise FovealError(f"focal_length must be a positive number of pixels, not {self.focal_length}")
        if not 0 < self.fov < 6.3:
            raise FovealError(f"fov must be in radians, above 0 and up to 2π, not {self.fov}")
        for key in ("centre", "k"):
            pair = tuple(map(float, getattr(self, key)))
            if len(pair) != 2 or not all(map(math.isfinite, pair)):
                raise FovealError(f"{key} must be two finite numbers, not {list(pair)}")
            msgspec.structs.force_setattr(self, key, pair)

    def values(self, size: tuple[int, int]) -> kernels.LensValues:
        return kernels.PROJECTIONS.index(self.projection), *size, self.focal_length, self.centre, self.k, self.fov

    def project(self, rays: ArrayLike, size: tuple[int, int]) -> NDArray[np.float32]:
        """Unit rays [N, 3] in the camera's frame to pixels [N, 2]."""
        return kernels.project(rays, self.values(size))

    def unproject(self, pixels: ArrayLike, size: tuple[int, int]) -> NDArray[np.float32]:
        return kernels.unproject(pixels, self.values(size))


def _pose(Hoc: ArrayLike) -> NDArray[np.float64]:
    try:
        pose = np.array(Hoc, np.float64, order="C").reshape(4, 4)
    except (TypeError, ValueError, OverflowError):
        raise FovealError("Hoc must be four rows of four numbers") from None
    if not np.isfinite(pose).all():
        raise FovealError("Hoc must hold finite numbers")
    if np.abs(pose[:3, :3] @ pose[:3, :3].T - np.eye(3)).max() > ROTATION_TOLERANCE:
        raise FovealError("the first three rows and columns of Hoc must be a rotation")
    pose.flags.writeable = False
    return pose


class Camera:
    """A lens and its pose. `Hoc` takes the camera's frame to the plane's; only its rotation and height matter."""

    __slots__ = ("Hoc", "lens")

    def __init__(self, lens: Lens | Mapping[str, Any], Hoc: ArrayLike) -> None:
        self.lens = lens if isinstance(lens, Lens) else convert(dict(lens), Lens, "the lens")
        self.Hoc = _pose(Hoc)

    @classmethod
    def read(cls, path: str | Path) -> "Camera":
        """From a lens file."""
        return cls.parse(read_yaml(path), path)

    @classmethod
    def parse(cls, fields: Mapping[str, Any], source: object) -> "Camera":
        """From a lens file's keys. All are required, because a misspelt `centre` or `k` would silently move nodes."""
        for key in (*Lens.__struct_fields__, "Hoc"):
            if key not in fields:
                raise FovealError(f"{source}: missing key `{key}`")
        lens = convert({key: fields[key] for key in Lens.__struct_fields__}, Lens, source)
        try:
            return cls(lens, fields["Hoc"])
        except FovealError as error:
            raise FovealError(f"{source}: {error}") from None

    @property
    def rotation(self) -> NDArray[np.float64]:
        return self.Hoc[:3, :3]

    @property
    def height(self) -> float:
        return float(self.Hoc[2, 3])

    def at(self, Hoc: ArrayLike) -> "Camera":
        """The same lens in a new pose."""
        return Camera(self.lens, Hoc)

    def posed(self, rotation: ArrayLike, height: float) -> "Camera":
        Hoc = np.eye(4)
        Hoc[:3, :3], Hoc[2, 3] = rotation, height
        return self.at(Hoc)

    def spotlight(self, target: ArrayLike) -> "Camera":
        """The pose over a plane that passes through `target`, a point in the camera's frame, and faces the camera."""
        point = np.asarray(target, np.float64)
        distance = float(np.linalg.norm(point))
        if point.shape != (3,) or not 0 < distance < math.inf:
            raise FovealError(f"a spotlight's target must be a point away from the camera, not {point.tolist()}")
        z = -point / distance
        y = np.cross(z, self.rotation[2])
        if np.linalg.norm(y) < 1e-6:  # straight up or down, where the ground's own y serves
            y = self.rotation[1] - (self.rotation[1] @ z) * z
        y /= np.linalg.norm(y)
        return self.posed([np.cross(y, z), y, z], distance)

    def __repr__(self) -> str:
        return f"Camera({self.lens!r}, {self.Hoc.tolist()})"


def read_targets(fields: Mapping[str, Any], key: str, source: object) -> NDArray[np.float64]:
    """[T, 3] points in the camera's frame, from rows of three numbers or one flat list."""
    if key not in fields:
        raise FovealError(f"{source}: missing key `{key}`; a frame without targets needs an empty list")
    try:
        targets = np.array(fields[key] or [], np.float64)
    except (TypeError, ValueError, OverflowError):
        targets = np.array(np.nan)
    if not np.isfinite(targets).all() or targets.size % 3 or targets.shape[1:] not in ((), (3,)):
        raise FovealError(f"{source}: `{key}` must be a list of points, each three finite numbers")
    return targets.reshape(-1, 3)
