"""Lookup and sampling against upstream's engine, SciPy and plain NumPy."""

import colorsys

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation

from foveal import FovealError
from foveal.kernels.mesh import PIXEL_FORMATS, Recolouring, Viewfinder, sample
from foveal.mesh import Camera, Lens, MeshSpec

FRAMES = ["00", "00_webots", "01", "01_lab", "05", "05_equidistant_distorted", "06", "09", "28", "labelled"]
MISSED_BY_UPSTREAM = {"05": 3, "06": 1, "labelled": 38}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("name", FRAMES)
def test_lookup_and_samples_equal_the_goldens(real_data, golden, isa, name):
    root = real_data("visualmesh")
    about, expected = golden(f"frame_{name}")
    height = about["mesh"].pop("height")
    mesh, camera = MeshSpec(**about["mesh"]).build(height), Camera(about["lens"], about["Hoc"])
    view = Viewfinder().look(mesh, camera.lens.values((about["width"], about["height"])), camera.Hoc)

    shared = np.isin(view.nodes, expected["node_id"])
    assert len(mesh) == about["mesh_nodes"]
    assert (shared.sum(), (~shared).sum()) == (about["on_screen"], MISSED_BY_UPSTREAM.get(name, 0))
    np.testing.assert_allclose(view.pixels[shared], expected["pixels"], atol=0.2)
    assert np.array_equal(view.rays, mesh.rays[view.nodes])
    if shared.all():
        assert np.array_equal(view.neighbours, expected["neighbours"])
    features = sample(np.asarray(Image.open(root / about["image"]).convert("RGB")), expected["pixels"])
    np.testing.assert_allclose(features, [*expected["rgb"], [-1, -1, -1]], atol=1e-5)


@pytest.mark.parametrize("model", ["RING4", "XMGRID6", "NMGRID8"])
@pytest.mark.parametrize("edge_type", ["HARD", "SAME"])
def test_lookup_equals_a_test_of_every_node(isa, model, edge_type):
    mesh, finder = MeshSpec(model=model, radius=0.1, intersections=3, max_distance=5).build(1), Viewfinder()
    for seed, rotation in enumerate(Rotation.random(12, 1).as_matrix()):
        lens = Lens(["RECTILINEAR", "EQUIDISTANT", "EQUISOLID"][seed % 3], 150, 0.4 + 0.25 * seed)
        view = finder.look(mesh, lens.values((640, 480)), Camera(lens, np.eye(4)).posed(rotation, 1).Hoc, edge_type)
        rays = mesh.rays @ rotation
        pixels = lens.project(rays, (640, 480))
        nodes = np.flatnonzero((rays[:, 0] > np.cos(lens.fov / 2)) & ((pixels >= 0) & (pixels < (639, 479))).all(1))
        assert np.array_equal(view.nodes, nodes)
        local = np.full(len(mesh) + 1, len(nodes))
        local[nodes] = np.arange(len(nodes))
        links = local[mesh.neighbours[nodes]]
        if edge_type == "SAME":
            links = np.where(links == len(nodes), np.arange(len(nodes))[:, None], links)
        assert np.array_equal(view.neighbours, np.vstack([links, [len(nodes)] * links.shape[1]]))


def bilinear(rgb, pixels):
    planes = [
        ndimage.map_coordinates(plane, pixels.T[::-1], order=1, mode="nearest") for plane in np.moveaxis(rgb, 2, 0)
    ]
    return np.stack(planes, 1)


def scattered(rng, width, height):
    return rng.uniform(-1, (width + 1, height + 1), (101, 2)).astype(np.float32)


@pytest.mark.parametrize("size", [(1, 1), (2, 1), (37, 23)])
def test_packed_formats_give_the_same_colours(isa, rng, size):
    rgba, pixels = rng.integers(0, 256, (size[1], size[0], 4), np.uint8), scattered(rng, *size)
    expected = bilinear(rgba[..., :3] / 255, pixels)
    for name, order in {"rgb": [0, 1, 2], "bgr": [2, 1, 0], "RGBA": [0, 1, 2, 3], "BGRA": [2, 1, 0, 3]}.items():
        np.testing.assert_allclose(sample(rgba[..., order], pixels, name)[:-1], expected, atol=1e-5)
    np.testing.assert_allclose(sample(rgba[..., 0], pixels)[:-1], expected[:, [0, 0, 0]], atol=1e-5)


def malvar(mosaic, pattern):
    """The four filters of Malvar, He and Cutler (2004), figure 2."""
    sides = np.array([[0, 0, -1, 0, 0], [0, 0, 2, 0, 0], [-1, 2, 4, 2, -1], [0, 0, 2, 0, 0], [0, 0, -1, 0, 0]])
    row = np.array([[0, 0, 1, 0, 0], [0, -2, 0, -2, 0], [-2, 8, 10, 8, -2], [0, -2, 0, -2, 0], [0, 0, 1, 0, 0]]) / 2
    corners = np.array([[0, 0, -3, 0, 0], [0, 4, 0, 4, 0], [-3, 0, 12, 0, -3], [0, 4, 0, 4, 0], [0, 0, -3, 0, 0]]) / 2
    rgb = np.empty((*mosaic.shape, 3))
    for site, own in enumerate(pattern):
        for channel, wanted in enumerate("RGB"):
            beside, above = pattern[site ^ 1] == wanted, pattern[site ^ 2] == wanted
            weights = sides if beside and above else row if beside else row.T if above else corners
            plane = mosaic if own == wanted else ndimage.correlate(mosaic.astype(float), weights / 8, mode="mirror")
            rgb[site // 2 :: 2, site % 2 :: 2, channel] = plane[site // 2 :: 2, site % 2 :: 2]
    return rgb.clip(0, 255) / 255


@pytest.mark.parametrize("pattern", PIXEL_FORMATS[5:])
@pytest.mark.parametrize("size", [(2, 2), (5, 3), (38, 25)])
def test_bayer_frames_equal_a_whole_demosaic(isa, rng, pattern, size):
    mosaic = rng.integers(0, 256, size[::-1], np.uint8)
    pixels = np.vstack([scattered(rng, *size) / 4 + np.divide(size, 3), scattered(rng, *size)]).astype(np.float32)
    np.testing.assert_allclose(
        sample(mosaic, pixels, pattern)[:-1], bilinear(malvar(mosaic, pattern), pixels), atol=1e-5
    )


def test_recolouring_acts_on_pixels_before_they_blend(isa, rng):
    image, pixels = rng.integers(0, 256, (9, 11, 3), np.uint8), scattered(rng, 11, 9)
    image[0, :2] = [[0] * 3, [90] * 3]
    change = Recolouring((0.8, 0.7, 0.9), (0.1, 0.1, 0.05), hue=-0.23, saturation=1.4, gamma=1.3, gain=1.1)
    hsv = [colorsys.rgb_to_hsv(*rgb) for rgb in image.reshape(-1, 3) / 255 * change.scale + change.shift]
    rgb = np.reshape([colorsys.hsv_to_rgb((h - 0.23) % 1, min(s * 1.4, 1), v) for h, s, v in hsv], image.shape)
    np.testing.assert_allclose(sample(image, pixels, None, change)[:-1], bilinear(1.1 * rgb**1.3, pixels), atol=2e-5)


@pytest.mark.parametrize("name", ["GREY", "RGGB"])
def test_wild_coordinates_stay_inside_the_frame(isa, rng, name):
    pixels = rng.choice([np.nan, np.inf, -np.inf, 1e30, -1e30, 3], (50, 2))
    np.testing.assert_allclose(sample(np.full((6, 6), 51, np.uint8), pixels, name)[:-1], 0.2, atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "dtype", "name", "cause"),
    [
        ((4, 4, 3), float, None, "uint8"),
        ((4, 4, 2), np.uint8, None, "uint8"),
        ((0, 4, 3), np.uint8, None, "at least one pixel"),
        ((4, 4, 3), np.uint8, "RGGB", "1 channel"),
        ((4, 4), np.uint8, "YUYV", "unknown pixel format"),
    ],
)
def test_unusable_frames_are_refused(shape, dtype, name, cause):
    with pytest.raises(FovealError, match=cause):
        sample(np.zeros(shape, dtype), [[0, 0]], name)
