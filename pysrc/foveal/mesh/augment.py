"""Random changes to a training frame's colours and pose, under the names that `config.yaml` gives them."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from foveal.errors import FovealError
from foveal.kernels.mesh import Recolouring
from foveal.mesh.camera import Camera
from foveal.yaml_files import Section


class Normal(Section, frozen=True):
    mean: float
    stddev: float

    def __post_init__(self) -> None:
        if not (math.isfinite(self.mean) and 0 <= self.stddev < math.inf):
            raise FovealError("mean must be finite, and stddev 0 or more")


def draw(normal: Normal | None, rng: Generator, otherwise: float) -> float:
    """A value within two standard deviations of the mean."""
    if normal is None:
        return otherwise
    while abs(deviations := rng.standard_normal()) > 2:
        pass
    return normal.mean + normal.stddev * deviations


class Gamma(Section, frozen=True):
    gamma: Normal | None = None
    gain: Normal | None = None


class ImageAugmentations(Section, frozen=True):
    brightness: Normal | None = None
    contrast: Normal | None = None
    balance: Normal | None = None
    """A factor drawn for each channel on its own, as a camera's white balance varies."""
    hue: Normal | None = None
    saturation: Normal | None = None
    gamma: Gamma = Gamma()

    def recolouring(self, rng: Generator, mean_colour: Sequence[float]) -> Recolouring:
        """`mean_colour` is the frame's, from 0 to 1, which contrast scales about."""
        brightness, contrast = draw(self.brightness, rng, 0), draw(self.contrast, rng, 1)
        balance = np.array([draw(self.balance, rng, 1) for _ in range(3)])
        return Recolouring(
            scale=tuple(balance * contrast),
            shift=tuple(balance * (brightness + np.multiply(mean_colour, 1 - contrast))),
            hue=draw(self.hue, rng, 0),
            saturation=draw(self.saturation, rng, 1),
            gamma=draw(self.gamma.gamma, rng, 1),
            gain=draw(self.gamma.gain, rng, 1),
        )


def _direction(rng: Generator) -> NDArray[np.float64]:
    vector = rng.standard_normal(3)
    return vector / np.linalg.norm(vector)


def _turn(angle: float, rng: Generator) -> NDArray[np.float64]:
    """A rotation about a uniformly random axis, by Rodrigues' formula."""
    x, y, z = _direction(rng)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + math.sin(angle) * cross + (1 - math.cos(angle)) * cross @ cross


class Ground(Section, frozen=True, tag=True):
    """The mesh lies on the plane that Hoc describes."""

    height: Normal | None = None
    rotation: Normal | None = None
    mirror: float = 0.0
    """The chance of laying the mesh out mirrored, which shows the network the scene's mirror image."""

    def pose(
        self, camera: Camera, size: tuple[int, int], targets: NDArray[np.float64], rng: Generator
    ) -> Camera | None:
        rotation = _turn(draw(self.rotation, rng, 0), rng) @ camera.rotation
        if rng.random() < self.mirror:
            rotation[1] *= -1
        return camera.posed(rotation, camera.height + draw(self.height, rng, 0))


class Position(Section, frozen=True):
    mean: float = 0.0
    stddev: float = 0.0
    limits: tuple[float, float] | None = None
    generate: bool = False

    def __post_init__(self) -> None:
        Normal(self.mean, self.stddev)
        if self.limits and not 0 <= self.limits[0] <= self.limits[1] < math.inf:
            raise FovealError(f"limits must be [nearest, furthest], not {list(self.limits)}")
        if self.generate and not self.limits:
            raise FovealError("generate needs limits, between which to place its target")


class Spotlight(Section, frozen=True, tag=True):
    """The mesh lies on a plane through one of the frame's spotlight targets, facing the camera."""

    rotation: Normal | None = None
    position: Position = Position()

    def pose(
        self, camera: Camera, size: tuple[int, int], targets: NDArray[np.float64], rng: Generator
    ) -> Camera | None:
        """None for a frame with nothing to look at."""
        position, candidates = self.position, list(targets)
        if position.generate and position.limits:
            # A pixel in a fisheye's corner may have no ray, and then there is no extra candidate this time.
            rays = camera.lens.unproject([rng.uniform((0, 0), size)], size)
            candidates += [ray * rng.uniform(*position.limits) for ray in rays if np.isfinite(ray).all()]
        if not candidates:
            return None
        target = candidates[rng.integers(len(candidates))]
        target = target + _direction(rng) * draw(Normal(position.mean, position.stddev), rng, 0)
        tilted = camera.posed(camera.rotation @ _turn(draw(self.rotation, rng, 0), rng), camera.height)
        lit = tilted.spotlight(target)
        return lit.posed(lit.rotation, float(np.clip(lit.height, *position.limits))) if position.limits else lit


Orientation = Ground | Spotlight
