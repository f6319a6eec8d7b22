"""The Visual Mesh's geometry, lookup and sampling. `foveal.mesh` gives them names, files and defaults."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from foveal.errors import FovealError
from foveal.kernels import _native
from foveal.kernels._native import dense, output

# In the order of the C enumerations.
PROJECTIONS = ("RECTILINEAR", "EQUIDISTANT", "EQUISOLID")
LAYOUTS = ("RING", "XYGRID", "XMGRID", "NMGRID")
SHAPES = ("SPHERE", "CIRCLE")
EDGE_TYPES = ("HARD", "SAME")
PIXEL_FORMATS = ("RGB", "BGR", "RGBA", "BGRA", "GREY", "RGGB", "GRBG", "GBRG", "BGGR")

MAX_NODES: int = _native.MESH_MAX_NODES

# fv_lens and fv_mesh_spec, field by field.
type LensValues = tuple[int, int, int, float, tuple[float, float], tuple[float, float], float]
type MeshValues = tuple[int, int, int, float, float, float, float]


class Recolouring(NamedTuple):
    """A change to colours of 0 to 1, applied in this order and never clipped."""

    scale: tuple[float, ...] = (1, 1, 1)
    shift: tuple[float, ...] = (0, 0, 0)
    hue: float = 0
    saturation: float = 1
    gamma: float = 1
    gain: float = 1


def rows_of(values: ArrayLike, width: int, dtype: DTypeLike, name: str) -> NDArray[Any]:
    array = dense(values, dtype)
    if array.ndim != 2 or array.shape[1] != width:
        raise FovealError(f"{name} must have shape [N, {width}], not {list(array.shape)}")
    return array


def project(rays: ArrayLike, lens: LensValues) -> NDArray[np.float32]:
    rays = rows_of(rays, 3, np.float32, "rays")
    pixels = np.empty((len(rays), 2), np.float32)
    _native.lens_project(pixels, rays, lens)
    return pixels


def unproject(pixels: ArrayLike, lens: LensValues) -> NDArray[np.float32]:
    pixels = rows_of(pixels, 2, np.float32, "pixels")
    rays = np.empty((len(pixels), 3), np.float32)
    _native.lens_unproject(rays, pixels, lens)
    return rays


def reuse_error(mesh: MeshValues, height: float) -> float:
    return _native.mesh_error(mesh, height)


def coordinates(rays: ArrayLike, mesh: MeshValues) -> NDArray[np.float64]:
    rays = rows_of(rays, 3, np.float64, "rays")
    out = np.empty((len(rays), 2))
    _native.mesh_coordinates(out, rays, mesh)
    return out


def offsets(starts: ArrayLike, ends: ArrayLike, mesh: MeshValues) -> NDArray[np.float64]:
    starts, ends = rows_of(starts, 3, np.float64, "rays"), rows_of(ends, 3, np.float64, "targets")
    out = np.empty((len(starts), len(ends), 2))
    _native.mesh_offsets(out, starts, ends, mesh)
    return out


def follow(starts: ArrayLike, steps: ArrayLike, mesh: MeshValues) -> NDArray[np.float64]:
    starts, steps = rows_of(starts, 3, np.float64, "rays"), rows_of(steps, 2, np.float64, "offsets")
    if len(starts) != len(steps):
        raise FovealError(f"there are {len(starts)} rays but {len(steps)} offsets")
    out = np.empty_like(starts)
    _native.mesh_follow(out, starts, steps, mesh)
    return out


class Mesh:
    """A whole mesh, built for one height."""

    def __init__(self, values: MeshValues) -> None:
        self.height = values[-1]
        self._mesh = _native.Mesh(values)

    def __len__(self) -> int:
        return self._mesh.count

    @property
    def rays(self) -> NDArray[np.float32]:
        """[M, 3] unit rays in the plane's frame."""
        planes = np.empty((3, len(self)), np.float32)
        self._mesh.copy_rays(planes)
        return planes.T

    @property
    def neighbours(self) -> NDArray[np.int32]:
        """[M, K], where M means none."""
        table = np.empty((len(self), self._mesh.degree), np.int32)
        self._mesh.copy_neighbours(table)
        return table


class View(NamedTuple):
    """The P nodes that a camera sees. `neighbours` has one more row, for the off-screen node P."""

    nodes: NDArray[np.int32]
    pixels: NDArray[np.float32]
    rays: NDArray[np.float32]
    neighbours: NDArray[np.int32]


class Viewfinder:
    """Looks meshes up into memory that it keeps, so each view lasts until the next."""

    def __init__(self) -> None:
        self.reserve(0, 0)

    def reserve(self, nodes: int, degree: int) -> None:
        """Room for meshes of up to `nodes`. Pages that no view reaches are never touched, and cost nothing."""
        self._room = View(
            np.empty(nodes, np.int32),
            np.empty((nodes, 2), np.float32),
            np.empty((nodes, 3), np.float32),
            np.empty((nodes + 1, degree), np.int32),
        )
        self._scratch = np.empty(2 * (nodes // _native.MESH_BLOCK + 2), np.uint64)

    def look(self, mesh: Mesh, lens: LensValues, Hoc: ArrayLike, edge_type: str = "HARD") -> View:
        native, pose = mesh._mesh, dense(Hoc, np.float64)
        if pose.shape != (4, 4):
            raise FovealError(f"Hoc must be a 4×4 matrix, not {list(pose.shape)}")
        if native.count > len(self._room.nodes) or native.degree != self._room.neighbours.shape[1]:
            self.reserve(native.count, native.degree)
        nodes, pixels, rays, neighbours = self._room
        count = native.lookup(nodes, pixels, rays, neighbours, self._scratch, lens, pose, EDGE_TYPES.index(edge_type))
        return View(nodes[:count], pixels[:count], rays[:count], neighbours[: count + 1])


def _format_of(image: NDArray[Any], name: str | None) -> int:
    channels = image.shape[2] if image.ndim == 3 else 1
    if image.dtype != np.uint8 or image.ndim not in (2, 3) or channels not in (1, 3, 4) or image.size >= 2**31:
        raise FovealError(
            f"a frame must be uint8 [H, W] or [H, W, 1, 3 or 4] under 2 GB, not {image.dtype} {list(image.shape)}"
        )
    chosen = {1: "GREY", 3: "RGB", 4: "RGBA"}[channels] if name is None else name.upper().replace("GRAY", "GREY")
    if chosen in ("RGB", "BGR") and channels == 4:
        chosen += "A"
    if chosen not in PIXEL_FORMATS:
        raise FovealError(f"unknown pixel format {name!r}; choose from {', '.join(PIXEL_FORMATS)}")
    index = PIXEL_FORMATS.index(chosen)
    if channels != (needed := 1 if index >= PIXEL_FORMATS.index("GREY") else len(chosen)):
        raise FovealError(f"a {chosen} frame has {needed} channel(s), but this one has {channels}")
    return index


def sample(
    image: ArrayLike,
    pixels: ArrayLike,
    pixel_format: str | None = None,
    recolouring: Recolouring | None = None,
    out: NDArray[np.float32] | None = None,
) -> NDArray[np.float32]:
    """Bilinear RGB / 255 at P `pixels`, then a row of −1 for the off-screen node: [P + 1, 3]."""
    image, pixels = dense(image), rows_of(pixels, 2, np.float32, "pixels")
    index = _format_of(image, pixel_format)
    features = output(out, (len(pixels) + 1, 3), np.float32, image, pixels)
    _native.mesh_sample(features, image, index, pixels, recolouring and tuple(recolouring))
    return features
