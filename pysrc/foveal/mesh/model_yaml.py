"""`model.yaml`, the file that the Visual Mesh's own engines run."""

from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import yaml

from foveal.errors import FovealError
from foveal.kernels.graph import Layer, Network
from foveal.mesh.geometry import MeshSpec
from foveal.mesh.labels import Classification, Label, MeshClass, Seeker
from foveal.yaml_files import convert, read_yaml

ENGINE_ACTIVATIONS = ("selu", "relu", "tanh", "softmax")


class _Layer(msgspec.Struct, forbid_unknown_fields=True):
    weights: list[list[float]]
    biases: list[float]
    activation: str


class _Geometry(msgspec.Struct, forbid_unknown_fields=True):
    shape: str
    radius: float
    intersections: float


class _File(msgspec.Struct, forbid_unknown_fields=True):
    mesh: str
    geometry: _Geometry
    network: list[list[_Layer]]
    class_map: dict[str | int, int] = {}


class EngineModel(NamedTuple):
    spec: MeshSpec
    layers: list[Layer]
    class_names: list[str] | None
    """Older files and seekers have none."""


def _read_layer(stored: _Layer, slots: int, is_first: bool) -> Layer:
    rows, units = len(stored.weights), len(stored.biases)
    if not rows or rows % slots or any(len(row) != units for row in stored.weights):
        raise FovealError(f"weights must be {slots} × inputs rows of {units} numbers, one for each bias")
    with np.errstate(over="ignore"):
        matrix, biases = np.array(stored.weights, np.float32), np.array(stored.biases, np.float32)
    if not (np.isfinite(matrix).all() and np.isfinite(biases).all()):
        raise FovealError("weights and biases must be finite")
    weights = matrix.reshape(slots, rows // slots, units)
    if is_first and weights.shape[1] != 3:
        if weights.shape[1] != 4 or weights[:, 3].any():
            raise FovealError(f"the first layer must have {4 * slots} rows, of which every fourth is zero")
        weights = weights[:, :3].copy()
    return Layer(weights, biases, stored.activation.lower())


def read_model_yaml(path: str | Path, **settings: Any) -> EngineModel:
    """`settings` are fields of MeshSpec, for what the file leaves out or has wrong."""
    file = convert(read_yaml(path), _File, path)
    if file.geometry.intersections == file.geometry.radius and "intersections" not in settings:
        raise FovealError(
            f"{path}: geometry.intersections is {file.geometry.radius}, a copy of the radius; give the true number "
            "(6 for the Visual Mesh's example) with --intersections, or intersections= in Python"
        )
    spec = convert({"model": file.mesh, **msgspec.structs.asdict(file.geometry), **settings}, MeshSpec, path)
    layers: list[Layer] = []
    try:
        for group in file.network:
            for position, stored in enumerate(group):
                layers.append(_read_layer(stored, 1 if position else spec.degree + 1, not layers))
    except FovealError as error:
        raise FovealError(f"{path}: layer {len(layers) + 1}: {error}") from None
    try:
        outputs = Network(layers, spec.degree).outputs
    except FovealError as error:
        raise FovealError(f"{path}: {error}") from None
    if file.class_map and sorted(file.class_map.values()) != list(range(outputs)):
        raise FovealError(f"{path}: class_map must name each of the outputs 0 to {outputs - 1} once")
    names = [str(name) for name in sorted(file.class_map, key=file.class_map.__getitem__)]
    return EngineModel(spec, layers, names or None)


def _obstacle(model: EngineModel) -> str | None:
    if model.spec.edge_type != "HARD":
        return f"edge_type {model.spec.edge_type} (engines always use HARD)"
    for layer in model.layers:
        if layer.dilation != 1:
            return "dilated layers (train with --model portable)"
        if layer.activation not in ENGINE_ACTIVATIONS:
            return f"the activation {layer.activation} (engines have {', '.join(ENGINE_ACTIVATIONS)})"
    return None


def model_yaml_text(model: EngineModel) -> str:
    if obstacle := _obstacle(model):
        raise FovealError(f"model.yaml cannot hold a network with {obstacle}")
    groups: list[list[dict[str, Any]]] = []
    for layer in model.layers:
        weights = layer.weights
        if not groups:  # engines always begin with a gather, of four channels
            weights = np.pad(weights, [(0, model.spec.degree + 1 - len(weights)), (0, 1), (0, 0)])
        if len(weights) > 1:
            groups.append([])
        matrix = weights.reshape(-1, len(layer.biases)).tolist()
        groups[-1].append({"activation": layer.activation, "biases": layer.biases.tolist(), "weights": matrix})
    document = {
        "mesh": model.spec.model,
        "geometry": {key: getattr(model.spec, key) for key in _Geometry.__struct_fields__},
        **({"class_map": {name: i for i, name in enumerate(model.class_names)}} if model.class_names else {}),
        "network": groups,
    }
    return yaml.dump(document, Dumper=yaml.CSafeDumper, default_flow_style=None, sort_keys=False, width=2**20)


def label_of(model: EngineModel, scale: float | None, source: object) -> Label:
    """What the outputs mean. The file does not say whether it is a seeker, but only one of those ends in two tanh."""
    outputs, activation = len(model.layers[-1].biases), model.layers[-1].activation
    if model.class_names or (outputs, activation) != (2, "tanh"):
        if scale is not None:
            raise FovealError(f"{source} is not a seeker, so it takes no scale")
        return Classification(tuple(map(MeshClass, model.class_names or map(str, range(outputs)))))
    if scale is None:
        raise FovealError(
            f"{source} is a seeker, whose scale the file lacks; give it with --scale, or scale= in Python"
        )
    return Seeker(scale)
