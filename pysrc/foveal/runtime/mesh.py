"""Predicting on camera frames, from an ONNX file or the Visual Mesh's model.yaml."""

import os
import threading
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from foveal.data.pixels import as_pixels, picture_suffixes
from foveal.errors import FovealError
from foveal.kernels.graph import Layer, Network
from foveal.kernels.mesh import View, Viewfinder, sample
from foveal.mesh.camera import Camera, read_targets
from foveal.mesh.geometry import Meshes, MeshSpec
from foveal.mesh.labels import classes_of
from foveal.mesh.model_yaml import label_of, read_model_yaml
from foveal.runtime.mesh_frame import MeshFrame, NamedFrame
from foveal.runtime.mesh_graph import MeshContract, describe, known_layers
from foveal.runtime.predictor import Answer, PredictOptions, Predictor
from foveal.runtime.session import Session
from foveal.saving import unused_path
from foveal.yaml_files import convert, read_yaml


class _Scratch(threading.local):
    """Each thread's memory, sized for the largest mesh built so far."""

    def __init__(self) -> None:
        self.finder, self.rows = Viewfinder(), 0

    def reserve(self, nodes: int, degree: int, outputs: int, network: Network | None) -> None:
        if (rows := nodes + 1) > self.rows:
            self.finder.reserve(nodes, degree)
            self.features, self.outputs = np.empty((rows, 3), np.float32), np.empty((rows, outputs), np.float32)
            self.workspace = np.empty(network.workspace_bytes(rows) if network else 0, np.uint8)
            self.rows = rows


class MeshPredictor(Predictor):
    """Threads may share one. Layers that foveal knows run in C, and any other graph in ONNX Runtime."""

    kind = "mesh"

    def __init__(
        self,
        contract: MeshContract,
        engine: Sequence[Layer] | Session,
        height_range: tuple[float, float] | None = None,
        assumed: Container[str] = (),
    ) -> None:
        self.contract, self.spec, self.label = contract, contract.mesh, contract.label
        self.classes, self.meshes = classes_of(self.label), Meshes(self.spec, height_range)
        self.engine = engine
        self.assumed = assumed  # what a model.yaml left to be guessed, and a data set's config may know better
        self._network = None if isinstance(engine, Session) else Network(engine, self.spec.degree)
        self._scratch = _Scratch()

    @classmethod
    def from_session(
        cls, session: Session, height_range: tuple[float, float] | None = None, **settings: Any
    ) -> "MeshPredictor":
        """`settings` replace those of the model's mesh, such as `max_distance`."""
        contract = convert(session.info.input, MeshContract, f"{session.name} has damaged metadata")
        spec = convert({**msgspec.structs.asdict(contract.mesh), **settings}, MeshSpec, session.name)
        layers = known_layers(session.content, contract, session.name) if session.device == "cpu" else None
        if spec.degree != contract.mesh.degree or (layers and len(layers[-1].biases) != contract.label.outputs):
            raise FovealError(
                f"{session.name}: the network does not fit {spec.model} and {contract.label.outputs} outputs"
            )
        return cls(msgspec.structs.replace(contract, mesh=spec), layers or session, height_range)

    @classmethod
    def from_yaml(
        cls, path: Path, height_range: tuple[float, float] | None = None, scale: float | None = None, **settings: Any
    ) -> "MeshPredictor":
        model = read_model_yaml(path, **settings)
        known = {"max_distance": "max_distance" in settings, "classes": model.class_names, "orientation": False}
        contract = MeshContract(mesh=model.spec, label=label_of(model, scale, path), layers=describe(model.layers))
        return cls(contract, model.layers, height_range, [key for key, value in known.items() if not value])

    def exact(self, **settings: Any) -> "MeshPredictor":
        """A twin that builds the mesh for each frame's own height, so that no answer depends on earlier frames."""
        contract = msgspec.structs.replace(self.contract, mesh=self.spec.exact(**settings))
        return MeshPredictor(contract, self.engine, assumed=self.assumed)

    def predict(self, image: Any, camera: Camera, pixel_format: str | None = None, copy: bool = True) -> MeshFrame:
        """The network's answer at each node that `camera` sees.

        `image` is a path, a PIL image or a uint8 array. `pixel_format` is one of RGB, BGR, RGBA, BGRA, GREY, or the
        Bayer patterns RGGB, GRBG, GBRG and BGGR; by default, the one of RGB, RGBA and GREY that fits. With
        `copy=False` the result is the predictor's own memory, which this thread's next call overwrites.
        """
        if not isinstance(camera, Camera):
            raise FovealError(f"a mesh model needs a foveal.mesh.Camera with each frame, not {type(camera).__name__}")
        pixels = as_pixels(image)
        if pixels.shape[2] == 2:
            pixels = pixels[..., :1]
        size, scratch, mesh = (pixels.shape[1], pixels.shape[0]), self._scratch, self.meshes.near(camera.height)
        scratch.reserve(self.meshes.most_nodes, self.spec.degree, self.label.outputs, self._network)
        view = scratch.finder.look(mesh, camera.lens.values(size), camera.Hoc, self.spec.edge_type)
        rows = len(view.neighbours)
        features = sample(pixels, view.pixels, pixel_format, out=scratch.features[:rows])
        arrays: list[Any] = [view.nodes, view.pixels, view.rays, view.neighbours[:-1], self._run(features, view)[:-1]]
        return MeshFrame(camera, size, self.contract, *(array.copy() if copy else array for array in arrays))

    def _run(self, features: NDArray[np.float32], view: View) -> NDArray[np.float32]:
        if isinstance(self.engine, Session):
            return self.engine.run({"features": features, "neighbours": view.neighbours})
        assert self._network is not None
        return self._network(features, view.neighbours, self._scratch.outputs[: len(features)], self._scratch.workspace)

    def suffixes(self) -> Container[str]:
        return picture_suffixes()

    def _files(self, given: str, report: Callable[[FovealError], None]) -> Iterable[str]:
        """In a folder of labelled frames, the masks are not inputs."""
        files = super()._files(given, report)
        return (path for path in files if path == given or not os.path.basename(path).lower().startswith("mask"))

    def answers(self, inputs: Iterable[str], options: PredictOptions) -> Iterator[Answer | FovealError]:
        return Predictor.answers(self.exact(), inputs, options)

    def predict_all(self, image: Any, fields: Mapping[str, Any], lens_file: object) -> list[MeshFrame]:
        """Given a lens file's keys: one result, or from a spotlight model one for each of the file's targets."""
        cameras = [Camera.parse(fields, lens_file)]
        try:
            if self.contract.orientation == "Spotlight":
                cameras = [cameras[0].spotlight(point) for point in read_targets(fields, "spotlight/targets", "it")]
            return [self.predict(image, camera) for camera in cameras]
        except FovealError as error:
            raise FovealError(f"{lens_file}: {error}") from None

    def answer_file(self, path: str, options: PredictOptions) -> Iterable[NamedFrame]:
        image, lens_file = as_pixels(path), options.lens or _lens_beside(Path(path))
        frames = self.predict_all(image, read_yaml(lens_file), lens_file)
        for number, frame in enumerate(frames):
            chosen = frame.among(options.classes) if options.classes else frame
            saved = None
            if options.overlay:
                stem = Path(path).stem + f"-{number + 1}" * (len(frames) > 1)
                saved = unused_path(Path(options.overlay), f"{stem}-overlay", ".png")
                chosen.overlay(image).save(saved, compress_level=1)
            yield NamedFrame(path, chosen, options.nodes, saved)


def _lens_beside(picture: Path) -> Path:
    """lens7.yaml for image7.jpg; else the picture's own name; else one lens.yaml for the folder."""
    stems = [f"lens{picture.stem[5:]}"] * picture.stem.lower().startswith("image") + [picture.stem, "lens"]
    for stem in stems:
        for name in (f"{stem}.yaml", f"{stem}.yml", f"{stem.capitalize()}.yaml", f"{stem}.YAML"):
            if picture.with_name(name).is_file():
                return picture.with_name(name)
    raise FovealError(f"{picture} has no lens file beside it: add {stems[0]}.yaml, or name one with --lens")
