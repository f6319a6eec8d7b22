import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from foveal import FovealError, kernels

pytestmark = pytest.mark.usefixtures("isa")

# Below, at and above every vector width and block size.
SIDES = st.sampled_from([1, 2, 3, 4, 5, 8, 9, 15, 16, 17, 24, 31, 32, 33, 47, 64, 65, 131])
CHANNELS = st.sampled_from([(), (1,), (2,), (3,), (4,)])
SEEDS = st.integers(0, 2**32)
SCIPY_MODES = {"constant": "grid-constant", "replicate": "nearest", "reflect": "mirror"}


def noise(shape, dtype=np.uint8, seed=0):
    rng = np.random.default_rng(seed)
    return rng.integers(0, 256, shape, np.uint8) if dtype == np.uint8 else rng.random(shape, np.float32)


@st.composite
def batches(draw, channels=CHANNELS):
    shape = (2, draw(SIDES), draw(SIDES), *draw(channels))
    return noise(shape, draw(st.sampled_from([np.uint8, np.float32])), draw(SEEDS))


def unit(images):
    return images / 255 if images.dtype == np.uint8 else images.astype(np.float64)


def planes(image):
    return np.moveaxis(np.atleast_3d(image), 2, 0)


def assert_close(actual, expected_unit, tolerance=1e-5):
    """Bytes may be off by their rounding, and no more."""
    np.testing.assert_allclose(unit(actual), expected_unit, atol=tolerance + (actual.dtype == np.uint8) * 0.5 / 255)


def gaussian(images, size, sigma):
    return ndimage.gaussian_filter(images, sigma, mode="mirror", radius=size // 2, axes=(1, 2))


def local_contrast(images, size, sigma):
    detail = unit(images) - gaussian(unit(images), size, sigma)
    spread = np.sqrt(gaussian(detail**2, size, sigma))
    return detail / np.maximum(np.maximum(spread, spread.mean((1, 2), keepdims=True)), 1e-4)


@given(batches(), st.sampled_from([1, 3, 5, 7, 9, 11, 17, 21]), st.floats(0.5, 4))
def test_blur_matches_scipy(images, size, sigma):
    assert_close(kernels.blur(images, size, sigma), gaussian(unit(images), size, sigma))


@pytest.mark.parametrize("shape", [(1, 70, 321, 3), (1, 6, 483, 4), (1, 7, 1921), (2, 520, 9)])
@pytest.mark.parametrize("size", [5, 9, 255])
def test_filters_have_no_seams_between_bands_or_strips(shape, size):
    images = noise(shape, np.float32)
    assert_close(kernels.blur(images, size, size / 4), gaussian(unit(images), size, size / 4))
    expected = local_contrast(images, size, size / 4)
    np.testing.assert_allclose(kernels.local_contrast(images, size, size / 4), expected, atol=1e-4)


@given(batches(), st.sampled_from([3, 5, 9, 9, 9, 15, 19]), st.floats(1, 4))
def test_local_contrast_matches_scipy(images, size, sigma):
    expected = local_contrast(images, size, sigma)
    np.testing.assert_allclose(kernels.local_contrast(images, size, sigma), expected, atol=1e-4)


@pytest.mark.parametrize("kernel", [kernels.local_contrast, kernels.standardize])
@pytest.mark.parametrize("value", [np.uint8(0), np.uint8(201), np.float32(0.7), np.float32(5000)])
def test_a_flat_image_normalises_to_zeros(kernel, value):
    assert not kernel(np.full((1, 21, 37, 3), value)).any()


@given(batches())
def test_standardize_matches_numpy(images):
    x, axes = unit(images), tuple(range(1, images.ndim))
    expected = (x - x.mean(axes, keepdims=True)) / np.maximum(x.std(axes, keepdims=True), 1e-4)
    np.testing.assert_allclose(kernels.standardize(images), expected, atol=1e-4)


def test_standardize_keeps_a_small_deviation_beside_a_large_mean():
    result = kernels.standardize(1000 + noise((1, 700, 900), np.float32))
    assert result.std(dtype=np.float64) == pytest.approx(1, abs=1e-4)


@given(batches(st.sampled_from([(3,), (4,)])))
def test_luma_matches_opencv(images):
    expected = np.stack([cv2.cvtColor(image[..., :3].astype(np.float32), cv2.COLOR_RGB2GRAY) for image in unit(images)])
    assert_close(kernels.luma(images), expected)


@given(batches(st.sampled_from([(), (1,), (2,)])))
def test_luma_of_grey_is_itself(images):
    np.testing.assert_array_equal(kernels.luma(images), images if images.ndim == 3 else images[..., 0])


@given(batches(), SIDES, SIDES)
def test_resize_matches_pillow(images, height, width):
    result = kernels.resize(images, (height, width))
    assert result.shape == (2, height, width, *images.shape[3:])
    for image, resized in zip(unit(images).astype(np.float32), result, strict=True):
        for plane, actual in zip(planes(image), planes(resized), strict=True):
            assert_close(actual, np.asarray(Image.fromarray(plane).resize((width, height), Image.Resampling.BILINEAR)))


@pytest.mark.parametrize("size", [(1, 1), (3, 500), (700, 13)])
def test_resizing_bytes_is_as_exact_as_floats_at_any_ratio(size):
    images = noise((1, 1100, 90, 3))
    assert_close(kernels.resize(images, size), kernels.resize(images / 255, size))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("size", [(31, 2101), (32, 2150), (75, 4999)])
def test_enlarging_has_no_seams_between_bands_or_strips(size, channels, dtype):
    images = noise((1, 31, 2101, channels), dtype)
    expected = ndimage.zoom(unit(images), (1, size[0] / 31, size[1] / 2101, 1), order=1, mode="nearest", grid_mode=True)
    assert_close(kernels.resize(images, size), expected)


def test_shrinking_does_not_alias():
    board = (np.indices((256, 256)).sum(0) % 2 * 255).astype(np.uint8)
    assert np.ptp(kernels.resize(board[None], 32)) <= 2


def random_matrices(count, seed, zoom=1.0, perspective=0.0):
    rng = np.random.default_rng(seed)
    matrices = np.tile(np.eye(3), (count, 1, 1))
    for matrix in matrices:
        matrix[:2] = cv2.getRotationMatrix2D(rng.uniform(0, 30, 2).tolist(), rng.uniform(-180, 180), zoom)
        matrix[:2, :2] += rng.normal(0, 0.05 * zoom, (2, 2))
        matrix[2, :2] = rng.normal(0, perspective, 2)
    return matrices


@given(
    batches(), SIDES, SIDES, SEEDS, st.sampled_from([0.1, 0.4, 0.8, 1, 1, 3]), st.sampled_from([0, 0, 5e-4]), st.data()
)
def test_warp_matches_scipy(images, height, width, seed, zoom, perspective, data):
    border = data.draw(st.sampled_from(list(SCIPY_MODES)))
    matrices = random_matrices(2, seed, zoom, perspective * zoom)
    fill = 51 if images.dtype == np.uint8 else 0.2
    linear = kernels.warp(images, matrices, (height, width), "linear", border, fill)
    nearest = kernels.warp(images, matrices, (height, width), "nearest", border, fill)
    rows, columns = np.indices((height, width))
    for i, matrix in enumerate(matrices):
        x, y, w = np.tensordot(np.linalg.inv(matrix), [columns, rows, np.ones_like(rows)], 1)
        source = np.stack([y / w, x / w])
        clear = (abs(source % 1 - 0.5) > 1e-3).all(0)
        for plane, smooth, sharp in zip(*map(planes, (unit(images[i]), linear[i], nearest[i])), strict=True):
            options = {"mode": SCIPY_MODES[border], "cval": 0.2}
            assert_close(smooth, ndimage.map_coordinates(plane, source, order=1, **options), 1e-3)
            assert_close(sharp[clear], ndimage.map_coordinates(plane, source, order=0, **options)[clear])


@pytest.mark.parametrize("border", [cv2.BORDER_CONSTANT, cv2.BORDER_REPLICATE, cv2.BORDER_REFLECT_101])
@pytest.mark.parametrize("perspective", [0, 3e-4])
@pytest.mark.parametrize(("channels", "dtype"), [(1, np.uint8), (3, np.uint8), (4, np.uint8), (3, np.float32)])
@pytest.mark.parametrize("zoom", [1.1, 0.45])
def test_warp_matches_opencv_on_a_large_picture(border, perspective, channels, dtype, zoom):
    image, matrix = noise((300, 411, channels)).astype(dtype), random_matrices(1, 5, zoom, perspective)[0]
    matrix[:2, 2] += (205, 150) - matrix[:2] @ (205, 150, 1)  # so that some blocks lie clear of the borders
    expected = cv2.warpPerspective(image, matrix, (411, 300), borderMode=border, borderValue=(9, 8, 7))
    name = {cv2.BORDER_CONSTANT: "constant", cv2.BORDER_REPLICATE: "replicate"}.get(border, "reflect")
    actual = kernels.warp(image[None], matrix[None], border=name, fill=(9, 8, 7, 0)[:channels])[0]
    assert abs(actual.astype(float) - np.atleast_3d(expected)).max() <= 1


@pytest.mark.parametrize("degrees", [0, 17, 45, 90, 200])
@pytest.mark.parametrize("step", [0.3, 1, 1.8, 1.819, 1.83, 1.98])
def test_warped_grey_bytes_are_within_a_tenth_of_a_level_up_to_the_widest_tiles(degrees, step):
    image = noise((1, 150, 170)) // 128 * 255
    reach = abs(np.cos(np.radians(degrees))) + abs(np.sin(np.radians(degrees)))
    matrices = cv2.getRotationMatrix2D((80.3, 71.9), degrees, reach / step)[None]
    assert_close(kernels.warp(image, matrices), kernels.warp(image / 255, matrices), 0.1 / 255)
    nearest = [kernels.warp(pixels, matrices, interpolation="nearest") for pixels in (image, image * 1.0)]
    assert (nearest[0] != nearest[1]).mean() < 1e-3


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("zoom", [1, 2])
def test_a_tie_for_the_nearest_pixel_goes_to_the_even_one(channels, zoom):
    image = noise((1, 90, 90, channels))
    warped = kernels.warp(image, [[[zoom, 0, zoom / 2], [0, zoom, zoom / 2]]], interpolation="nearest")
    sources = np.round(np.arange(90) / zoom - 0.5).astype(int)
    np.testing.assert_array_equal(warped, image[:, sources][:, :, sources])


@given(batches())
def test_identity_flip_and_quarter_turn_are_exact(images):
    height, width = images.shape[1:3]
    np.testing.assert_array_equal(kernels.warp(images, [np.eye(3)] * 2), images)
    np.testing.assert_array_equal(kernels.warp(images, [[[-1, 0, width - 1], [0, 1, 0]]] * 2), images[:, :, ::-1])
    turned = kernels.warp(images, [[[0, 1, 0], [-1, 0, width - 1]]] * 2, (width, height))
    np.testing.assert_array_equal(turned, np.rot90(images, axes=(1, 2)))


def test_an_enlarged_dot_lands_where_the_matrix_says():
    dot = np.zeros((1, 12, 12), np.float32)
    dot[0, 4, 6] = 1
    enlarged = kernels.warp(dot, [[[10, 0, 3], [0, 10, 5]]], 120)[0]
    np.testing.assert_allclose(ndimage.center_of_mass(enlarged), (45, 63), atol=0.05)


def test_a_warped_mask_holds_only_its_own_labels_and_the_fill():
    mask = np.random.default_rng(0).choice(np.uint8([3, 40, 200]), (4, 50, 50))
    warped = kernels.warp(mask, random_matrices(4, 1), interpolation="nearest", border="constant", fill=255)
    assert set(np.unique(warped)) == {3, 40, 200, 255}


@given(batches(), st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.floats(-2, 2), min_size=9, max_size=9))
def test_any_finite_matrix_gives_pixels_in_range_or_is_refused(images, values):
    for border in SCIPY_MODES:
        try:
            result = kernels.warp(images, [np.reshape(values, (3, 3))] * 2, border=border)
        except FovealError as error:
            assert "invertible" in str(error)
        else:
            assert -1e-5 <= unit(result).min() <= unit(result).max() <= 1 + 1e-5


@given(batches(), SEEDS, st.lists(st.booleans(), min_size=4, max_size=4))
def test_jitter_matches_its_formula(images, seed, changed):
    factors = np.random.default_rng(seed).uniform(0.7, 1.5, (4, 2))
    brightness, contrast, saturation, gamma = np.where(np.c_[changed], factors, 1)
    result = kernels.jitter(images, brightness, contrast, saturation, gamma)
    for i, image in enumerate(unit(images)):
        expected = np.atleast_3d(image).copy()
        colour = expected[..., : 3 if expected.shape[2] >= 3 else 1]
        grey = colour @ ([[0.299], [0.587], [0.114]] if colour.shape[2] == 3 else [[1]])
        mixed = grey + (colour - grey) * saturation[i]
        colour[:] = ((grey.mean() + (mixed - grey.mean()) * contrast[i]) * brightness[i]).clip(0, 1) ** gamma[i]
        assert_close(np.atleast_3d(result[i]), expected, 1e-4)


@given(batches(), st.lists(st.integers(-20, 70), min_size=4, max_size=4))
def test_erase_paints_only_its_box(images, box):
    left, top, width, height = box
    expected = images.copy()
    expected[:, max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)] = 1
    np.testing.assert_array_equal(kernels.erase(images, box, fill=1), expected)


EVERY_KERNEL = {
    "blur": kernels.blur,
    "erase": lambda images, **out: kernels.erase(images, [1, 2, 3, 4], **out),
    "jitter": lambda images, **out: kernels.jitter(images, 1.1, 0.9, 1.2, 0.8, **out),
    "local_contrast": kernels.local_contrast,
    "luma": kernels.luma,
    "resize": lambda images, **out: kernels.resize(images, (20, 23), **out),
    "standardize": kernels.standardize,
    "warp": lambda images, **out: kernels.warp(images, random_matrices(len(images), 0), **out),
}


@pytest.mark.parametrize("kernel", EVERY_KERNEL.values(), ids=EVERY_KERNEL)
class TestEveryKernel:
    def test_takes_strided_read_only_and_unaligned_arrays(self, kernel):
        images = noise((3, 40, 50, 4), np.float32)[::-1, ::2, 3:, :3]
        images.flags.writeable = False
        unaligned = np.frombuffer(b"." + images.tobytes(), np.float32, offset=1).reshape(images.shape)
        for same in (images, unaligned, images.astype(np.float64), images.astype(">f4")):
            np.testing.assert_array_equal(kernel(same), kernel(images.copy()))

    def test_takes_an_empty_batch(self, kernel):
        assert kernel(noise((0, 8, 8, 3))).shape == (0, *kernel(noise((1, 8, 8, 3))).shape[1:])

    def test_fills_out_and_refuses_a_wrong_one(self, kernel):
        images = noise((2, 20, 23), np.float32)
        out = np.empty_like(images)
        assert kernel(images, out=out) is out
        np.testing.assert_array_equal(out, kernel(images))
        for wrong in (images, out[:1], out.astype(np.float64), out[:, ::-1]):
            with pytest.raises(FovealError, match="out must"):
                kernel(images, out=wrong)

    @pytest.mark.parametrize("shape", [(8, 8), (1, 0, 8), (1, 8, 8, 5), (1, 1, 8, 8, 3)])
    def test_refuses_a_wrong_shape(self, kernel, shape):
        with pytest.raises(FovealError, match="images must be"):
            kernel(np.zeros(shape, np.uint8))

    def test_gives_the_same_bits_on_any_number_of_threads(self, kernel, set_threads):
        images = noise((300, 61, 67, 3))
        set_threads(1)
        alone = kernel(images)
        set_threads(5)
        np.testing.assert_array_equal(kernel(images), alone)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: kernels.warp(x, [[[np.nan, 0, 0], [0, 1, 0]]]),
        lambda x: kernels.warp(x, [[[1, 0, np.inf], [0, 1, 0]]]),
        lambda x: kernels.warp(x, [[[1, 2, 0], [2, 4, 0]]]),
        lambda x: kernels.warp(x, np.eye(3)),
        lambda x: kernels.warp(x, [np.eye(3)], interpolation="area"),
        lambda x: kernels.warp(x, [np.eye(3)], border="wrap"),
        lambda x: kernels.warp(x, [np.eye(3)], fill=(1, 2)),
        lambda x: kernels.resize(x, 0),
        lambda x: kernels.resize(x, 2.5),
        lambda x: kernels.local_contrast(x, size=4),
        lambda x: kernels.local_contrast(x, sigma=np.nan),
        lambda x: kernels.local_contrast(x.astype(np.int64)),
        lambda x: kernels.jitter(x, gamma=0),
        lambda x: kernels.jitter(x, contrast=np.nan),
        lambda x: kernels.jitter(x, brightness=[1, 2]),
        lambda x: kernels.erase(x, [0.5, 0, 1, 1]),
    ],
)
def test_bad_arguments_raise(call):
    with pytest.raises(FovealError):
        call(noise((1, 8, 8, 3)))
