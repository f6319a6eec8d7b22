"""Meshes against the output of upstream's engine."""

import numpy as np
import pytest
from scipy.spatial import KDTree

from foveal import FovealError
from foveal.mesh import Meshes, MeshSpec
from foveal.mesh.geometry import MODELS

BALL = MeshSpec(radius=0.1, max_distance=3)


@pytest.fixture(params=[f"mesh_{model.lower()}_{shape}" for model in MODELS for shape in ("sphere", "circle")])
def golden_mesh(request, golden):
    settings, arrays = golden(request.param)
    height, _ = settings.pop("height"), settings.pop("nodes")
    return MeshSpec(**settings), height, arrays


def test_meshes_equal_the_goldens(golden_mesh):
    spec, height, expected = golden_mesh
    mesh = spec.build(height)
    distance, theirs = KDTree(expected["rays"]).query(mesh.rays)
    assert distance.max() < 1e-6
    assert sorted(theirs) == list(range(len(expected["rays"])))
    assert np.array_equal(np.append(theirs, len(mesh))[mesh.neighbours], expected["neighbours"][theirs])
    if spec.model.startswith("RING"):
        assert np.array_equal(theirs, np.arange(len(mesh)))


def test_coordinates_and_offsets_equal_the_goldens(golden_mesh):
    spec, height, expected = golden_mesh
    a, b = expected["probe_a"], expected["probe_b"]
    np.testing.assert_allclose(spec.coordinates(a, height), expected["unmap_a"], atol=1e-6)
    offsets = spec.offsets(b, a, height)[np.arange(len(a)), np.arange(len(a))]
    np.testing.assert_allclose(spec.follow(b, offsets, height), a, atol=1e-9)
    if spec.model.startswith("RING"):  # upstream multiplies by the azimuth of one object where it should divide
        offsets[:, 1] *= (np.arctan2(b[:, 1], b[:, 0]) % (2 * np.pi) / spec.coordinates(b, height)[:, 1]) ** 2
    np.testing.assert_allclose(offsets, expected["difference_a_minus_b"], atol=1e-6)


@pytest.mark.parametrize("model", ["RING6", "XMGRID6", "NMGRID4"])
@pytest.mark.parametrize("distance", [2, 6, 18])
def test_touching_balls_are_one_width_apart_at_any_distance(model, distance):
    offset = MeshSpec(model=model, radius=0.1).offsets([[distance, 0, -0.9]], [[distance, 0.2, -0.9]], 1.0)
    assert offset[0, 0, 1] == pytest.approx(1, abs=0.12)


def test_rings_of_circles_exist_where_upstream_has_nan():
    mesh = MeshSpec(shape="CIRCLE", radius=0.3, intersections=11, max_distance=2).build(1.0)
    np.testing.assert_allclose(np.linalg.norm(mesh.rays, axis=1), 1, atol=1e-6)
    assert 0 <= mesh.neighbours.min() <= mesh.neighbours.max() == len(mesh)


@pytest.mark.parametrize("model", MODELS)
def test_a_mesh_of_one_node_and_a_mesh_of_too_many(model):
    assert MeshSpec(model=model, radius=0.1, max_distance=1e-3).build(1).neighbours.tolist() == [[1] * int(model[-1])]
    with pytest.raises(FovealError, match="limit of 8,388,608 nodes"):
        MeshSpec(model=model, radius=1e-4, max_distance=1e4).build(1)


def test_a_low_camera_is_refused():
    with pytest.raises(FovealError, match=r"height .* is 0.2, but must be above 0.2"):
        BALL.build(0.2)


def test_meshes_are_reused_within_the_tolerance():
    assert BALL.error(1.0, 1.3) == pytest.approx(6 * (1 - np.log(1 - 0.2 / 1.3) / np.log(1 - 0.2 / 1.0)))
    assert MeshSpec(shape="CIRCLE", radius=0.1).error(1.0, 1.25) == pytest.approx(6 * 0.2)
    meshes = Meshes(MeshSpec(radius=0.1, max_distance=3, cached_meshes=2))
    assert [meshes.near(height).height for height in (1.0, 1.05, 1.12, 1.07, 2.0)] == [1.0, 1.0, 1.12, 1.12, 2.0]
    assert meshes.heights == [1.12, 2.0]


def test_a_range_of_heights_is_covered_and_clamped():
    meshes = Meshes(BALL, (0.5, 1.5))
    assert max(BALL.error(meshes.near(height).height, height) for height in np.linspace(0.5, 1.5, 200)) <= 0.5
    assert (meshes.near(0.1).height, meshes.near(9).height) == (0.5, 1.5)
    assert meshes.near(sum(meshes.heights[:2]) / 2).height == 0.5


@pytest.mark.parametrize("spec", [BALL, MeshSpec(shape="CIRCLE", radius=0.1), MeshSpec(radius=0.1, intersections=1)])
def test_rungs_are_few_and_within_the_tolerance(spec):
    heights = np.geomspace(0.2001, 20, 3000)
    assert max(spec.error(spec.rung(height), height) for height in heights) <= 0.5
    assert len({spec.rung(height) for height in heights if 0.9 < height < 1.1}) < 10
