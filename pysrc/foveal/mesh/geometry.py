"""A mesh's settings, its coordinates, and the reuse of meshes across heights."""

import math
import threading
from bisect import bisect_left, insort
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from foveal.errors import FovealError
from foveal.kernels import mesh as kernels
from foveal.kernels.mesh import Mesh
from foveal.yaml_files import one_of

MODELS = tuple(f"{layout}{degree}" for layout in kernels.LAYOUTS for degree in (4, 6, 8))
MAX_PREBUILT = 1000


class MeshSpec(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Everything about a mesh but the camera's height. The names are those of `config.yaml`."""

    model: str = "RING6"
    shape: str = "SPHERE"
    radius: float
    intersections: float = 6.0
    max_distance: float = 20.0
    edge_type: str = "HARD"
    intersection_tolerance: float = 0.5
    cached_meshes: int = 100

    def __post_init__(self) -> None:
        for key, choices in (("model", MODELS), ("shape", kernels.SHAPES), ("edge_type", kernels.EDGE_TYPES)):
            msgspec.structs.force_setattr(self, key, one_of(getattr(self, key), choices, key))
        for key in ("radius", "intersections", "max_distance", "cached_meshes"):
            if not 0 < getattr(self, key) < math.inf:
                raise FovealError(f"{key} must be a positive number, not {getattr(self, key)}")
        if not 0 <= self.intersection_tolerance < math.inf:
            raise FovealError(f"intersection_tolerance must be 0 or more, not {self.intersection_tolerance}")

    @property
    def degree(self) -> int:
        return int(self.model[-1])

    @property
    def centre_height(self) -> float:
        """Of the object, above the plane."""
        return self.radius if self.shape == "SPHERE" else 0.0

    @property
    def lowest_height(self) -> float:
        """The camera must be above this."""
        return 2 * self.radius if self.shape == "SPHERE" else self.radius if self.model.startswith("RING") else 0.0

    def exact(self, **settings: Any) -> Self:
        """With a mesh built for each frame's own height, so that no frame's depends on those before it."""
        return msgspec.structs.replace(self, intersection_tolerance=0.0, cached_meshes=8, **settings)

    def values(self, height: float) -> kernels.MeshValues:
        if not self.lowest_height < height < math.inf:
            raise FovealError(
                f"the camera's height (Hoc[2][3]) is {height:g}, but must be above {self.lowest_height:g} "
                f"for a {self.shape.lower()} of radius {self.radius:g}"
            )
        layout, shape = kernels.LAYOUTS.index(self.model[:-1]), kernels.SHAPES.index(self.shape)
        return layout, self.degree, shape, self.radius, self.intersections, self.max_distance, height

    def build(self, height: float) -> Mesh:
        values = self.values(height)
        try:
            return Mesh(values)
        except FovealError:
            raise FovealError(
                f"at height {height:g} the mesh would pass the limit of {kernels.MAX_NODES:,} nodes; "
                f"lower max_distance ({self.max_distance:g}) or intersections ({self.intersections:g})"
            ) from None

    def error(self, built_for: float, height: float) -> float:
        """How many intersections a mesh gains or loses at another height."""
        return kernels.reuse_error(self.values(built_for), height)

    def coordinates(self, rays: ArrayLike, height: float) -> NDArray[np.float64]:
        """[N, 2] object widths, for rays [N, 3] in the plane's frame."""
        return kernels.coordinates(rays, self.values(height))

    def offsets(self, rays: ArrayLike, targets: ArrayLike, height: float) -> NDArray[np.float64]:
        """[N, T, 2] object widths from each ray to each target's ray."""
        return kernels.offsets(rays, targets, self.values(height))

    def follow(self, rays: ArrayLike, offsets: ArrayLike, height: float) -> NDArray[np.float64]:
        """The unit ray that each of `offsets` [N, 2] leads to from its own ray."""
        return kernels.follow(rays, offsets, self.values(height))

    def rung(self, height: float) -> float:
        """The nearest of a fixed ladder of heights, whose mesh is well within the tolerance at `height`.

        Training builds its meshes there, so that a frame's mesh does not depend on which frames came before it.
        """
        floor, step = self.lowest_height, math.log1p(self.intersection_tolerance / self.intersections) / 2
        if step == 0 or height <= floor:
            return height
        return floor + math.exp(round(math.log(height - floor) / step) * step)

    def ladder(self, low: float, high: float) -> list[float]:
        """Heights whose meshes cover a range: both ends, and midpoints until each is within the tolerance."""
        heights, gaps = {low, high}, [(low, high)]
        while gaps:
            below, above = gaps.pop()
            middle = (below + above) / 2
            error = max(self.error(below, middle), self.error(above, middle))
            if error > self.intersection_tolerance and middle not in heights:
                heights.add(middle)
                gaps += [(below, middle), (middle, above)]
            if len(heights) > MAX_PREBUILT:
                raise FovealError(
                    f"heights {low:g} to {high:g} need over {MAX_PREBUILT} meshes; raise intersection_tolerance"
                )
        return sorted(heights)


class Meshes:
    """The meshes of one spec. Threads may share it.

    With `height_range` they are all built at once, and a frame takes the nearest. Without it, a frame takes the cached
    mesh of least error if that is within the tolerance, and otherwise has one built.
    """

    def __init__(self, spec: MeshSpec, height_range: tuple[float, float] | None = None) -> None:
        self.spec = spec
        self._prebuilt = height_range is not None
        if height_range is not None and not (len(height_range) == 2 and height_range[0] <= height_range[1]):
            raise FovealError(f"height_range must be (lowest, highest), not {height_range}")
        self.heights = spec.ladder(*height_range) if height_range is not None else []
        self._meshes = {height: spec.build(height) for height in self.heights}  # least recently used first
        self.most_nodes = max(map(len, self._meshes.values()), default=0)
        self._lock = threading.Lock()

    def near(self, height: float) -> Mesh:
        with self._lock:
            place = bisect_left(self.heights, height)
            either_side = self.heights[max(place - 1, 0) : place + 1]
            if self._prebuilt:
                return self._meshes[min(either_side, key=lambda built: abs(built - height))]
        error, built = min(((self.spec.error(built, height), built) for built in either_side), default=(math.inf, 0))
        reusable = error <= self.spec.intersection_tolerance and height > self.spec.lowest_height
        return self.at(built if reusable else height)

    def at(self, height: float) -> Mesh:
        """The mesh of exactly this height."""
        with self._lock:
            mesh = self._meshes.pop(height, None)
            if mesh is None:
                mesh = self.spec.build(height)
                self.most_nodes = max(self.most_nodes, len(mesh))
                insort(self.heights, height)
            self._meshes[height] = mesh
            if len(self._meshes) > self.spec.cached_meshes and not self._prebuilt:
                oldest = next(iter(self._meshes))
                del self._meshes[oldest]
                self.heights.remove(oldest)
            return mesh
