"""model.yaml, as upstream writes it."""

import numpy as np
import pytest
import yaml

from foveal import FovealError
from foveal.kernels.graph import Layer, Network
from foveal.mesh import MeshSpec
from foveal.mesh.model_yaml import EngineModel, model_yaml_text, read_model_yaml


def test_the_example_models_slip_is_refused_until_overridden(real_data):
    path = real_data("visualmesh/example/model.yaml")
    with pytest.raises(FovealError, match=r"geometry\.intersections .* --intersections"):
        read_model_yaml(path)
    assert read_model_yaml(path, intersections=6).spec == MeshSpec(radius=0.0949996)


def test_a_published_network_is_written_back_as_it_was(real_data):
    path = real_data("visualmesh/pretrained/WebotsNetwork.yaml")
    written, original = (
        yaml.load(text, yaml.CSafeLoader) for text in (model_yaml_text(read_model_yaml(path)), path.read_text())
    )
    assert written == original


def small_model(**settings):
    rng = np.random.default_rng(0)
    shapes = [(1, 3, 4), (5, 4, 6), (1, 6, 2)]
    layers = [Layer(rng.random(shape, np.float32), rng.random(shape[2], np.float32), "tanh") for shape in shapes]
    return EngineModel(MeshSpec(model="XYGRID4", radius=0.1, **settings), layers, ["no", "7"])


def test_dense_layers_survive_the_round_trip(tmp_path):
    model, rng = small_model(), np.random.default_rng(1)
    (tmp_path / "model.yaml").write_text(model_yaml_text(model))
    again, inputs = read_model_yaml(tmp_path / "model.yaml"), (rng.random((9, 3)) - 0.5, rng.integers(9, size=(9, 4)))
    assert (again.spec, again.class_names) == (model.spec, ["no", "7"])
    np.testing.assert_allclose(Network(again.layers, 4)(*inputs), Network(model.layers, 4)(*inputs), atol=1e-6)


def test_only_what_engines_can_run_is_written():
    with pytest.raises(FovealError, match="edge_type SAME"):
        model_yaml_text(small_model(edge_type="SAME"))
    for change, cause in ({"dilation": 2}, "dilated"), ({"activation": "sigmoid"}, "sigmoid"):
        model = small_model()
        model.layers[1] = model.layers[1]._replace(**change)
        with pytest.raises(FovealError, match=cause):
            model_yaml_text(model)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: file["network"][1][0]["weights"].pop(), "layer 2: weights must be 5 × inputs rows"),
        (lambda file: file["network"][1][1]["weights"].pop(), "layer 3 takes 5 channels but is given 6"),
        (lambda file: file["network"][0][0].update(biases=[1e99] * 4), "finite"),
        (lambda file: file["network"][0][0].update(activation="gelu"), "unknown activation 'gelu'"),
        (lambda file: file.update(class_map={"a": 0}), "class_map"),
        (lambda file: file.pop("mesh"), "missing key `mesh`"),
    ],
)
def test_a_damaged_model_is_named_with_its_cause(tmp_path, damage, cause):
    file = yaml.safe_load(model_yaml_text(small_model()))
    damage(file)
    (tmp_path / "model.yaml").write_text(yaml.dump(file))
    with pytest.raises(FovealError, match=f"model.yaml: .*{cause}"):
        read_model_yaml(tmp_path / "model.yaml")
