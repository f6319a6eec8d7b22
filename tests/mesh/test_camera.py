"""Lenses against the output of upstream's engine, poses, and lens files."""

import numpy as np
import pytest

from foveal import FovealError
from foveal.mesh import Camera, Lens


@pytest.mark.parametrize("projection", ["rectilinear", "equidistant", "equisolid"])
@pytest.mark.parametrize("kind", ["ideal", "distorted"])
def test_lenses_equal_the_goldens(golden, isa, projection, kind):
    settings, expected = golden(f"lens_{projection}_{kind}")
    size = settings.pop("width"), settings.pop("height")
    lens = Lens(**settings)
    np.testing.assert_allclose(lens.project(expected["rays_in"], size), expected["pixels_out"], rtol=1e-5, atol=1e-3)
    np.testing.assert_allclose(lens.unproject(expected["pixels_in"], size), expected["rays_out"], atol=1e-6)
    assert lens.project([[1, 0, 0]], size).tolist() == [[640 - lens.centre[0], 512 - lens.centre[1]]]


def test_a_spotlight_faces_its_target():
    camera = Camera({"projection": "equisolid", "focal_length": 400, "fov": 3}, np.eye(4))
    for target in ([3.0, 1.0, -2.0], [0.0, 0.0, -2.0]):
        lit = camera.spotlight(target)
        np.testing.assert_allclose(lit.rotation @ target, [0, 0, -np.linalg.norm(target)], atol=1e-12)
        assert lit.height == pytest.approx(np.linalg.norm(target))
        assert np.linalg.det(lit.rotation) == pytest.approx(1)
        assert lit.rotation[1, 2] == pytest.approx(0)


LENS_FILE = """projection: EQUISOLID
focal_length: 420
centre: [1, 2]
k: [2e-7, 0]
fov: 3
Hoc: [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 1.5], [0, 0, 0, 1]]
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_lens_files_are_read_as_saved(tmp_path, encoding):
    (tmp_path / "lens.yaml").write_text(LENS_FILE, encoding, newline="\r\n")
    camera = Camera.read(tmp_path / "lens.yaml")
    assert (camera.lens, camera.height) == (Lens("EQUISOLID", 420, 3, (1, 2), (2e-7, 0)), 1.5)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("centre", "center", "missing key `centre`"),
        ("fov: 3", "fov: 180", "radians"),
        ("fov: 3", "fov: 3\nfov: 2", "line 6.*twice"),
        ("EQUISOLID", "FISHEYE", "projection must be one of"),
        ("[1, 0, 0, 0], ", "", "four rows"),
        ("[1, 0, 0, 0]", "[2, 0, 0, 0]", "rotation"),
        ("420", "!!python/name:os.system", "not valid YAML"),
        ("420", "[" * 100 + "]" * 100, "64 levels"),
        ("420", "&a [*a]", "3,000,000 values"),
    ],
)
def test_bad_lens_files_are_named_with_their_cause(tmp_path, old, new, cause):
    (tmp_path / "lens.yaml").write_text(LENS_FILE.replace(old, new))
    with pytest.raises(FovealError, match=f"lens.yaml.*{cause}"):
        Camera.read(tmp_path / "lens.yaml")
