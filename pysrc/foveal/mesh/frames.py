"""Labelled frames, and the batches of nodes that training makes of them."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from foveal.errors import FovealError
from foveal.kernels.mesh import Viewfinder, sample
from foveal.mesh.augment import Spotlight
from foveal.mesh.camera import Camera
from foveal.mesh.config import Flavours
from foveal.mesh.geometry import Meshes
from foveal.mesh.labels import Classification, Palette, Seeker, nearest_codes


class LabelledFrame(NamedTuple):
    name: str
    camera: Camera
    image: NDArray[np.uint8]
    """[H, W, 3]."""
    codes: NDArray[np.uint8] | None
    """[H, W], from a Palette; None in a seeker's data."""
    targets: NDArray[np.float64]
    """A seeker's, [T, 3] in the camera's frame."""
    spotlights: NDArray[np.float64]

    @property
    def size(self) -> tuple[int, int]:
        return self.image.shape[1], self.image.shape[0]


class NodeBatch(NamedTuple):
    """Each frame's nodes and then its own off-screen node, which is unlabelled."""

    features: NDArray[np.float32]
    neighbours: NDArray[np.int32]
    labels: NDArray[Any]
    """Bool [N, classes], or a seeker's candidates [N, T, 2] padded with NaN."""


class NodeBatcher:
    """Lays an augmented mesh over frames. A frame's nodes depend only on (seed, epoch, its index).

    Indices wrap round, so that an epoch can show one frame several times, each differently.
    """

    def __init__(self, frames: Sequence[LabelledFrame], flavours: Flavours, seed: int = 0) -> None:
        self.frames, self.flavours, self.seed = frames, flavours, seed
        self._meshes, self._finder = Meshes(flavours.spec), Viewfinder()
        if isinstance(flavours.label, Classification):
            self._membership = Palette(flavours.label).membership

    def _nodes(self, index: int, epoch: int) -> NodeBatch | None:
        spec, label, orientation, colours = self.flavours
        frame, rng = self.frames[index % len(self.frames)], np.random.default_rng([self.seed, epoch, index])
        camera = orientation.pose(frame.camera, frame.size, frame.spotlights, rng)
        if camera is None or camera.height <= spec.lowest_height:
            return None
        mesh = self._meshes.at(spec.rung(camera.height))
        view = self._finder.look(mesh, camera.lens.values(frame.size), camera.Hoc, spec.edge_type)

        mean_colour = (
            (frame.image[::7, ::7].reshape(-1, 3).T.copy().mean(axis=1) / 255).tolist()
            if colours.contrast
            else (0, 0, 0)
        )
        features = sample(frame.image, view.pixels, recolouring=colours.recolouring(rng, mean_colour))
        labels: NDArray[Any]
        if isinstance(label, Seeker):
            targets = label.visible(frame.targets, camera, frame.size)
            labels = label.candidates(view.rays, targets, spec, camera.height, int(rng.integers(2**62)))
        else:
            assert frame.codes is not None
            labels = self._membership.take(nearest_codes(frame.codes, view.pixels), axis=0)
        return NodeBatch(features, view.neighbours.copy(), labels)

    def __call__(self, indices: Iterable[int], epoch: int) -> NodeBatch:
        """Frames that an augmented pose leaves with nothing to see add nothing."""
        spec, label = self.flavours.spec, self.flavours.label
        parts = [part for index in indices if (part := self._nodes(int(index), epoch))]
        rows = sum(len(part.features) for part in parts) or 1
        labels: NDArray[Any] = np.zeros((rows, label.outputs), bool)
        if isinstance(label, Seeker):
            labels = np.full((rows, max((part.labels.shape[1] for part in parts), default=1), 2), np.nan, np.float32)
        batch = NodeBatch(np.full((rows, 3), -1, np.float32), np.zeros((rows, spec.degree), np.int32), labels)
        start = 0
        for part in parts:
            end = start + len(part.features)
            batch.features[start:end] = part.features
            np.add(part.neighbours, start, out=batch.neighbours[start:end])
            labels[start : end - 1, : part.labels.shape[1]] = part.labels
            start = end
        return batch


def check_in_view(frames: Iterable[LabelledFrame], flavours: Flavours) -> None:
    """Refuse a frame that the mesh cannot be laid over, which nearly always means a mistake in its lens or pose."""
    # Any mesh within the usual tolerance will do, and a real robot has a new height in every frame.
    spec = msgspec.structs.replace(flavours.spec, intersection_tolerance=0.5, cached_meshes=100)
    meshes, finder, lit = Meshes(spec), Viewfinder(), isinstance(flavours.orientation, Spotlight)
    for frame in frames:
        try:
            # A spotlight's target may well be out of sight, but not every one of a frame's.
            cameras = [frame.camera.spotlight(target) for target in frame.spotlights] if lit else [frame.camera]
            lens = frame.camera.lens.values(frame.size)
            counts = [len(finder.look(meshes.near(camera.height), lens, camera.Hoc).nodes) for camera in cameras]
            if counts and not any(counts):
                raise FovealError("no node of the mesh is on screen; check Hoc, fov, focal_length and max_distance")
        except FovealError as error:
            raise FovealError(f"{frame.name}: {error}") from None
