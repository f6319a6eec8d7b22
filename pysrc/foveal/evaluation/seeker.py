"""A seeker's metrics: its offsets node by node, and its finds object by object."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from foveal.evaluation.tally import fraction
from foveal.mesh.frames import LabelledFrame
from foveal.mesh.geometry import MeshSpec
from foveal.mesh.labels import Seeker
from foveal.runtime.mesh_frame import MeshFrame

NEAR = (0.5, 0.75)
HOURGLASS_BINS = 1001
FOUND_WITHIN = 1.0  # object widths


def _both_ways(confusion: NDArray[np.int64], axis: int) -> float | None:
    """Precision (axis 0) or recall (axis 1), averaged over the near and the far class."""
    totals = confusion.sum(axis=axis)
    return float((confusion.diagonal() / totals).mean()) if totals.all() else None


class SeekerTally:
    def __init__(self, label: Seeker, spec: MeshSpec) -> None:
        self.label, self.spec = label, spec
        self.confusions = np.zeros((len(NEAR), 2, 2), np.int64)  # [threshold, truly near, predicted near]
        self.squares = np.zeros(len(NEAR))
        self.hourglass = np.zeros((HOURGLASS_BINS, HOURGLASS_BINS), np.int64)  # [predicted, true], from −1 to 1
        self.errors: list[float] = []  # of each true find, in widths
        self.frames = self.targets = self.finds = 0
        self.examples: list[tuple[MeshFrame, LabelledFrame]] = []

    def add_frame(self, result: MeshFrame, frame: LabelledFrame) -> None:
        height, targets = result.camera.height, self.label.visible(frame.targets, result.camera, frame.size)
        self.add_offsets(result.offsets, self.label.candidates(result.rays, targets, self.spec, height, self.frames))
        rays = np.reshape([find.ray for find in result.objects], (-1, 3))
        ranges = np.hypot(targets[:, 0], targets[:, 1]) / -targets[:, 2] * (height - self.spec.centre_height)
        self.add_finds(
            np.linalg.norm(self.spec.offsets(targets, rays, height), axis=2).T, ranges > self.spec.max_distance
        )
        self.frames += 1

    def add_offsets(self, predicted: NDArray[np.float32], candidates: NDArray[np.float32]) -> None:
        """As in the loss, each node is judged by the candidate [P, T, 2] nearest to its prediction."""
        nearest = np.square(candidates - predicted[:, None]).sum(axis=2).argmin(axis=1)
        true = candidates[np.arange(len(predicted)), nearest].clip(-1, 1)
        reach, predicted_reach = (np.maximum(*np.abs(offsets).T) for offsets in (true, predicted))
        for index, limit in enumerate(NEAR):
            claimed = predicted_reach <= limit
            self.confusions[index] += np.bincount(2 * (reach <= limit) + claimed, minlength=4).reshape(2, 2)
            self.squares[index] += np.square(predicted - true)[claimed].sum()
        bins = np.rint((np.stack([predicted, true]).clip(-1, 1) + 1) * (HOURGLASS_BINS // 2)).astype(np.intp)
        np.add.at(self.hourglass.reshape(-1), (bins[0] * HOURGLASS_BINS + bins[1]).ravel(), 1)

    def add_finds(self, distances: NDArray[np.float64], beyond_mesh: NDArray[np.bool_] | None = None) -> None:
        """[finds, targets] in widths, most confident find first. Each takes the nearest target still free.

        A target beyond the mesh counts only if it is found.
        """
        free = list(range(distances.shape[1]))
        for row in distances:
            if free and row[nearest := min(free, key=row.__getitem__)] <= FOUND_WITHIN:
                self.errors.append(float(row[nearest]))
                free.remove(nearest)
        self.finds += distances.shape[0]
        self.targets += distances.shape[1] - (0 if beyond_mesh is None else int(beyond_mesh[free].sum()))

    def summary(self) -> dict[str, Any]:
        """Fractions are 0 to 1, or None where nothing was counted. `count` is of nodes."""
        offsets = {}
        for limit, confusion, squares in zip(NEAR, self.confusions, self.squares, strict=True):
            claimed = confusion[:, 1].sum()
            offsets[str(limit)] = {
                "precision": _both_ways(confusion, 0),
                "recall": _both_ways(confusion, 1),
                "stddev": float(np.sqrt(squares / (claimed - 1))) if claimed > 1 else None,
            }
        return {
            "count": int(self.confusions[0].sum()),
            "frames": self.frames,
            "objects": self.targets,
            "finds": self.finds,
            "found": fraction(len(self.errors), self.targets),
            "false_finds": fraction(self.finds - len(self.errors), self.finds),
            "median_error": float(np.median(self.errors)) if self.errors else None,
            "offsets": offsets,
        }
