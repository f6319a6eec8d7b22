"""config.yaml, as upstream writes it."""

import pytest
import yaml

from foveal import FovealError
from foveal.mesh import MeshSpec
from foveal.mesh.augment import Ground, Normal, Position, Spotlight
from foveal.mesh.config import OneCycle, Optimiser, Static, read_config
from foveal.mesh.labels import Seeker

BASE = """
label: {type: Classification, config: {classes: [{name: a, colours: [[0, 0, 0]]}, {name: b, colours: [[9, 9, 9]]}]}}
projection: {type: VisualMesh, config: {mesh: {model: RING6}, geometry: {shape: SPHERE, radius: 0.1}}}
"""
OUTPUT = "output: {op: Dense, inputs: [l1], options: {units: $output_dims, activation: softmax}}"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "config.yaml").write_text(yaml.dump(yaml.safe_load(BASE) | yaml.safe_load(text)))
        return read_config(tmp_path / "config.yaml")

    return read


def test_the_example_config_is_read_whole(real_data):
    config = read_config(real_data("visualmesh/example/config.yaml"))
    assert config.flavours.spec == MeshSpec(radius=0.0949996, edge_type="SAME")
    assert config.flavours.label.names == ["ball", "goal", "line", "field", "environment"]
    assert config.training_flavours.orientation == Ground(Normal(0, 0.05), Normal(0, 0.0872665))
    assert config.flavours.orientation == Ground()
    assert [layer.units for layer in config.layers] == [16] * 7 + [8] * 5 + [5]
    assert (config.training.optimiser, config.training.learning_rate) == (Optimiser("Ranger", 6, 0.5), Static(1e-3))
    assert (config.splits["training"].paths, config.splits["training"].batch_size) == (
        ("dataset/training.tfrecord",),
        20,
    )


def test_a_split_merges_into_the_flavours_at_either_depth(read):
    config = read("""
orientation: {type: Spotlight, config: {augmentations: {rotation: {mean: 0, stddev: 1}}}}
dataset: {training: {config: {orientation: {augmentations: {position: {limits: [1, 2], generate: true}}},
                              projection: {config: {mesh: {max_distance: 3}}}}}}
""")
    assert config.training_flavours.orientation == Spotlight(Normal(0, 1), Position(limits=(1, 2), generate=True))
    assert (config.training_flavours.spec.max_distance, config.flavours.spec.max_distance) == (3, 20)


def test_a_split_overrides_an_augmentation_given_at_the_other_depth(read):
    config = read("""
orientation: {type: Ground, config: {augmentations: {height: {mean: 0, stddev: 1}}}}
dataset: {training: {config: {orientation: {augmentations: {height: {stddev: 2}}}}}}
""")
    assert config.training_flavours.orientation == Ground(Normal(0, 2))


def test_a_seeker_needs_only_its_scale(read):
    assert read("label: {type: Seeker, config: {scale: 5}}").flavours.label == Seeker(5)
    whole = "{scale: 5, ratio: [0, 9], mesh: {model: RING6}, geometry: {shape: SPHERE, radius: 0.1}}"
    assert read(f"label: {{type: Seeker, config: {whole}}}").flavours.label == Seeker(5, (0, 9))


def test_one_cycle_rises_falls_and_decays():
    schedule = OneCycle(1.0, 5.0, 0.0, cycle_epochs=4)
    assert [schedule.at(epoch, 8) for epoch in range(8)] == [1, 3, 5, 3, 1, 0.75, 0.5, 0.25]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("view: {type: Stereoscopic}", "view.type must be one of Monoscopic, not 'Stereoscopic'"),
        ("netwrok: {}", "unknown key `netwrok`.*did you mean `network`"),
        ("projection: {type: VisualMesh, config: {geometry: {shape: SPHERE}}}", "missing key `radius`"),
        ("projection: {type: VisualMesh, config: {mesh: {model: RADIAL6}, geometry: {radius: 1}}}", "RADIAL6"),
        ("example: {type: Image, config: {augmentations: {heu: {mean: 0, stddev: 1}}}}", "did you mean `hue`"),
        ("orientation: {type: Spotlight, config: {augmentations: {position: {min: 1}}}}", "unknown key `min`"),
        ("label: {type: Seeker, config: {scale: 2, geometry: {radius: 3}}}", "radius 3.0, but projection has 0.1"),
        ("training: {epochs: 1, optimiser: {type: Lion}}", "'Lion' - at `training.optimiser.type`"),
        ("training: {epochs: 1, optimiser: {type: SGD, momentum: 0.9}}", "unknown key `momentum`"),
        ("dataset: {testing: {config: {projection: {config: {mesh: {max_distance: 2}}}}}}", "dataset.testing.config"),
        (f"network: {{structure: {{{OUTPUT}}}}}", "has no layer `l1`"),
        (f"network: {{structure: {{{OUTPUT}, l1: {{op: Dropout, inputs: [X]}}}}}}", "l1.op must be one of.*Dropout"),
        (f"network: {{structure: {{{OUTPUT}, l1: {{op: Dense, inputs: [l1], options: {{units: 1}}}}}}}}", "loops at"),
        (f"network: {{structure: {{{OUTPUT}, l1: {{op: GraphConvolution, inputs: [X, G]}}}}}}", "missing key `units`"),
        ("network: {structure: {output: {op: Dense, inputs: [X], options: {units: 2}}}}", "softmax or sigmoid"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(read, text, cause):
    with pytest.raises(FovealError, match=f"config.yaml: .*{cause}"):
        read(text)
