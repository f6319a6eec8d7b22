import numpy as np
import pytest
from tilted_camera import CAMERA, SIZE, SPEC, ball_at

from foveal.mesh import MeshSpec
from foveal.mesh.labels import Seeker
from foveal.mesh.objects import find_objects


@pytest.mark.parametrize("model", ["RING6", "XMGRID4"])
@pytest.mark.parametrize("scale", [1, 2, 5])
def test_objects_are_recovered_from_a_noisy_field(model, scale):
    spec, label = MeshSpec(model=model, radius=0.1, max_distance=5), Seeker(scale)
    targets, rays = np.array([ball_at(1.2, 0.3), ball_at(3, -0.02), ball_at(3, 0.5)]), spec.build(1).rays
    candidates = label.candidates(rays, label.visible(targets, CAMERA, SIZE), spec, 1.0)
    field = candidates[np.arange(len(rays)), np.linalg.norm(candidates, axis=2).argmin(axis=1)].clip(-1, 1)
    rng = np.random.default_rng(0)
    field += rng.normal(0, 0.03, field.shape)
    field[rng.integers(len(field), size=20)] = 0  # lone nodes that claim an object
    finds = sorted(find_objects(field, rays, spec, scale, CAMERA, SIZE), key=lambda find: round(sum(find.ground), 1))
    np.testing.assert_allclose([find.position for find in finds], targets, atol=0.04)
    np.testing.assert_allclose(finds[0].ground, (1.2, 0.3), atol=0.01)
    np.testing.assert_allclose(finds[0].pixel, (80, 60) - 120 * targets[0, 1:] / targets[0, 0], atol=1)
    assert min(find.confidence for find in finds) > 0.6


def test_a_blank_field_holds_no_objects():
    rays = MeshSpec(radius=0.1, max_distance=1).build(1).rays
    for value in (1, np.nan):
        assert find_objects(np.full((len(rays), 2), value, np.float32), rays, SPEC, 2, CAMERA, SIZE) == []
