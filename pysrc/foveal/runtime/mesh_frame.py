"""What a mesh model says about one frame."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from foveal.data.pixels import as_pixels
from foveal.errors import FovealError
from foveal.mesh.camera import Camera
from foveal.mesh.labels import Classification, Seeker, classes_of
from foveal.mesh.objects import MIN_CONFIDENCE, Find, find_objects
from foveal.mesh.overlay import class_colours, draw_nodes, offset_colours
from foveal.runtime.mesh_graph import MeshContract


@dataclass(eq=False, repr=False)
class MeshFrame:
    """Each array has a row for each of the P visible nodes."""

    camera: Camera
    size: tuple[int, int]
    contract: MeshContract
    nodes: NDArray[np.int32]
    """Their numbers in the whole mesh."""
    pixels: NDArray[np.float32]
    rays: NDArray[np.float32]
    """Unit rays in the ground's frame."""
    neighbours: NDArray[np.int32]
    """Rows of these arrays, or P for a neighbour that is off screen."""
    outputs: NDArray[np.float32]

    @property
    def is_seeker(self) -> bool:
        return isinstance(self.contract.label, Seeker)

    def _seeker(self) -> Seeker:
        if not isinstance(self.contract.label, Seeker):
            raise FovealError("this model classifies nodes; only a seeker gives offsets and objects")
        return self.contract.label

    @property
    def probabilities(self) -> NDArray[np.float32]:
        """[P, classes], with a column for each of the model's `labels`."""
        if self.is_seeker:
            raise FovealError("this model is a seeker, which gives offsets and objects instead of probabilities")
        return self.outputs

    @property
    def offsets(self) -> NDArray[np.float32]:
        """[P, 2], from each node to the nearest object, in units of the seeker's `scale` object widths."""
        self._seeker()
        return self.outputs

    @cached_property
    def objects(self) -> list[Find]:
        return self.find()

    def find(self, min_confidence: float = MIN_CONFIDENCE) -> list[Find]:
        """A seeker's objects, most confident first."""
        spec, scale = self.contract.mesh, self._seeker().scale
        spotlit = self.contract.orientation == "Spotlight"
        return find_objects(self.outputs, self.rays, spec, scale, self.camera, self.size, min_confidence, spotlit)

    def among(self, classes: Iterable[str]) -> "MeshFrame":
        """With each node's probability shared among only these classes. Sigmoid ones stay as they are."""
        chosen, kept = classes_of(self.contract.label).choose(classes, "the model"), np.zeros_like(self.probabilities)
        kept[:, chosen] = np.maximum(self.probabilities[:, chosen], np.finfo(np.float32).tiny)
        return replace(self, outputs=kept if self.contract.is_multi_label else kept / kept.sum(axis=1, keepdims=True))

    def overlay(self, image: Any) -> Image.Image:
        """The RGB or grey frame with each node drawn in its class's colour; for a seeker, its offsets and finds."""
        pixels, label = as_pixels(image), self.contract.label
        if pixels.shape[1::-1] != self.size:
            raise FovealError(f"an overlay needs the frame that was predicted, of {self.size[0]}×{self.size[1]} pixels")
        rgb = pixels if pixels.shape[2] > 2 else pixels[..., [0, 0, 0]]
        if isinstance(label, Classification):
            return draw_nodes(rgb, self.pixels, self.neighbours, class_colours(label)[self.outputs.argmax(axis=1)])
        return draw_nodes(rgb, self.pixels, self.neighbours, offset_colours(self.outputs), self.objects)

    def __repr__(self) -> str:
        return f"MeshFrame({len(self.nodes):,} nodes)"


@dataclass(frozen=True)
class NamedFrame:
    """What `foveal predict` prints for a frame."""

    name: str
    frame: MeshFrame
    with_nodes: bool
    overlay: Path | None

    def _shares(self) -> list[dict[str, Any]]:
        """For each class, the nodes that it wins and its mean probability; the most probable first."""
        probabilities, classes = self.frame.probabilities, classes_of(self.frame.contract.label)
        wins = np.bincount(probabilities.argmax(axis=1), minlength=len(classes)).tolist()
        means = (probabilities.sum(axis=0, dtype=np.float64) / max(len(probabilities), 1)).tolist()
        order = [i for i in np.argsort(np.negative(means), kind="stable").tolist() if means[i] > 0]
        return [{"label": classes.labels[i], "id": i, "probability": means[i], "nodes": wins[i]} for i in order]

    def record(self) -> dict[str, Any]:
        frame, record = self.frame, dict[str, Any](input=self.name, nodes=len(self.frame.nodes))
        if frame.is_seeker:
            record["objects"] = [find._asdict() for find in frame.objects]
        else:
            record["predictions"] = self._shares()
        if self.with_nodes:
            record["pixels"] = frame.pixels.astype(float).round(2).tolist()
            record["offsets" if frame.is_seeker else "probabilities"] = frame.outputs.astype(float).round(5).tolist()
        return record | ({"overlay": str(self.overlay)} if self.overlay else {})

    def text(self) -> str:
        count = len(self.frame.nodes)
        if self.frame.is_seeker:
            parts = [
                f"{find.confidence:.0%} at pixel {tuple(map(round, find.pixel))}, {np.hypot(*find.ground):.2f} away"
                for find in self.frame.objects
            ]
            found = "; ".join(parts) or "nothing found"
        else:
            shares = [f"{share['label']} {share['nodes'] / count:.1%}" for share in self._shares() if share["nodes"]]
            found = ", ".join(shares) or "none on screen"
        return f"{self.name}  {count:,} nodes: {found}" + (f"  -> {self.overlay}" if self.overlay else "")
