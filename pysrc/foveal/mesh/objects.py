"""From a seeker's field of offsets to a list of objects."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foveal.mesh.camera import Camera
from foveal.mesh.geometry import MeshSpec

MIN_CONFIDENCE = 0.3
REFINEMENTS = 2


class Find(NamedTuple):
    confidence: float
    """0 to 1: how well the nodes around the object agree on where it is."""
    pixel: tuple[float, float]
    position: tuple[float, float, float]
    """Its centre in the camera's frame, as targets are given."""
    ground: tuple[float, float]
    """Along the plane's x and y, from below the camera."""
    ray: tuple[float, float, float]
    """The unit ray to its centre, in the plane's frame."""


def find_objects(
    offsets: NDArray[np.float32],
    rays: NDArray[np.float32],
    spec: MeshSpec,
    scale: float,
    camera: Camera,
    size: tuple[int, int],
    min_confidence: float = MIN_CONFIDENCE,
    spotlit: bool = False,
) -> list[Find]:
    """The objects that `offsets` [P, 2], in units of `scale`, point to, most confident first.

    A node that puts an object beside itself proposes it. The nodes around that spot then vote, each by how closely its
    own offset leads there, which both refines the position and gives the confidence. Objects rest on the ground,
    but a spotlight's plane passes through their centres.
    """
    height, drop = camera.height, camera.height - spec.centre_height
    electorate = min(scale / 2, 1.25)  # in widths: the loss teaches exact offsets out to half the scale
    steps = offsets * scale
    lengths = np.hypot(steps[:, 0], steps[:, 1])
    waiting = lengths < max(electorate / 3, 1 / spec.intersections)
    proposers = np.flatnonzero(waiting)

    finds: list[Find] = []
    for proposer in proposers[np.argsort(lengths[proposers], kind="stable")]:
        if not waiting[proposer]:
            continue
        centre = spec.follow(rays[[proposer]], steps[[proposer]], height)
        width = 2 * spec.radius * -centre[0, 2] / drop  # the angle that one object covers there
        cone = math.cos(min(1.5 * electorate * width, math.pi)) - 1e-6
        around = np.flatnonzero(rays @ centre[0].astype(np.float32) > cone)
        for _ in range(REFINEMENTS):
            expected = spec.offsets(rays[around], centre, height)[:, 0]
            distances, misses = np.hypot(*expected.T), steps[around] - expected
            voters = distances < electorate
            votes = voters * np.exp(-0.5 * (misses**2).sum(axis=1) / (electorate / 4) ** 2)
            centre = spec.follow(centre, [votes @ misses / (votes.sum() + 1e-9)], height)
        waiting[around[distances < electorate / 2]] = False

        confidence = float(votes.sum() / max(voters.sum(), 1))
        if confidence >= min_confidence and voters.sum() >= 3:
            finds.append(_located(centre[0], confidence, height if spotlit else drop, camera, size))
    return _distinct(finds, spec, height)


def _located(ray: NDArray[np.float64], confidence: float, drop: float, camera: Camera, size: tuple[int, int]) -> Find:
    distance, seen = drop / -ray[2], ray @ camera.rotation
    pixel = camera.lens.project([seen], size)[0]
    return Find(confidence, *(tuple(part.tolist()) for part in (pixel, seen * distance, ray[:2] * distance, ray)))


def _distinct(finds: list[Find], spec: MeshSpec, height: float) -> list[Find]:
    """Two proposals can settle on one object, and the more confident stands for both."""
    kept: list[Find] = []
    for find in sorted(finds, reverse=True):
        gaps = spec.offsets([find.ray], np.reshape([other.ray for other in kept], (-1, 3)), height)
        if not (np.linalg.norm(gaps, axis=2) < 0.5).any():
            kept.append(find)
    return kept
