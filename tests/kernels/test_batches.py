import numpy as np
import pytest
from scipy import ndimage

from foveal import FovealError, kernels
from foveal.kernels import PictureAugmentation, PictureFeatures, picture_batch

pytestmark = pytest.mark.usefixtures("isa")

EVERYTHING = PictureAugmentation(15, 0.1, 0.1, 0.1, 0.1, 0.1, 0.3, 0.3, 0.2, 0.05, 0.2, 0.5, 0.5)
PLAIN_LUMA = PictureFeatures(local_contrast=False, colour=False)


def pictures(count, height=32, width=32):
    return np.random.default_rng(0).integers(0, 256, (count, height, width, 3), np.uint8)


@pytest.mark.parametrize("shape", [(1, 1), (2, 7), (32, 32), (45, 70)])
def test_without_augmentation_it_is_the_separate_kernels(shape):
    images, indices = pictures(5, *shape), [4, 0, 4]
    chosen = (images[indices] / 255).astype(np.float32)
    contrast = kernels.local_contrast(kernels.luma(chosen))
    mean, deviation = chosen.mean((1, 2, 3), keepdims=True), chosen.std((1, 2, 3), keepdims=True)

    batch = picture_batch(images, indices)
    np.testing.assert_allclose(batch[..., 0], contrast, atol=1e-4)
    np.testing.assert_allclose(batch[..., 1:], 0.4 * (chosen - mean) / deviation.clip(0.02) + mean - 0.5, atol=1e-4)
    batch = picture_batch(images, indices, features=PictureFeatures(standardize=True, colour=False))
    np.testing.assert_allclose(batch[..., 0], kernels.standardize(contrast), atol=1e-4)
    assert np.isfinite(picture_batch(images, [0, 1, 2, 3, 4], EVERYTHING)).all()


def test_a_draw_depends_only_on_seed_epoch_and_index(set_threads):
    images, indices = pictures(400), np.arange(400)
    set_threads(1)
    whole = picture_batch(images, indices, EVERYTHING, seed=3, epoch=2)
    set_threads(4)
    np.testing.assert_array_equal(picture_batch(images, indices[::-1], EVERYTHING, seed=3, epoch=2)[::-1], whole)
    np.testing.assert_array_equal(picture_batch(images, [77], EVERYTHING, seed=3, epoch=2)[0], whole[77])
    for other in ({"seed": 4, "epoch": 2}, {"seed": 3, "epoch": 3}, {"seed": 2, "epoch": 3}):
        assert (picture_batch(images, indices, EVERYTHING, **other) != whole).any((1, 2, 3)).all()


@pytest.mark.parametrize(
    "change", sorted(set(PictureAugmentation.__struct_fields__) - {"colourless", "extreme", "overlay"})
)
def test_every_copy_of_a_picture_gets_its_own_draw(change):
    copies = pictures(1).repeat(256, axis=0)
    amount = {"rotation": 20, "blur": 1, "erase": 1, "sharpen": 1}.get(change, 0.3)
    batch = picture_batch(copies, np.arange(256), PictureAugmentation(**{change: amount}))
    assert len({sample.tobytes() for sample in batch}) >= 255


def test_colourless_samples_keep_their_luma():
    images, indices = pictures(200), np.arange(200)
    plain, batch = picture_batch(images, indices), picture_batch(images, indices, PictureAugmentation(colourless=0.3))
    coloured = batch[..., 1:].any((1, 2, 3))
    assert 120 < coloured.sum() < 160
    np.testing.assert_array_equal(batch[coloured], plain[coloured])
    np.testing.assert_array_equal(batch[..., 0], plain[..., 0])


def test_shift_and_rotation_fill_their_ranges():
    dot = np.zeros((500, 41, 41, 3), np.uint8)
    dot[:, 19:22, 29:32] = 255

    def places(augmentation):
        batch = picture_batch(dot, np.arange(500), augmentation, PLAIN_LUMA)
        return np.array([ndimage.center_of_mass(sample[..., 0]) for sample in batch]) - 20

    shifts = places(PictureAugmentation(shift=0.1)) - (0, 10)
    np.testing.assert_allclose([shifts.min(0), shifts.max(0)], [[-4.1] * 2, [4.1] * 2], atol=0.15)
    angles = np.degrees(np.arctan2(*places(PictureAugmentation(rotation=15)).T))
    np.testing.assert_allclose([angles.min(), angles.max()], [-15, 15], atol=0.6)


def test_extreme_samples_go_further():
    dot = np.zeros((500, 41, 41, 3), np.uint8)
    dot[:, 19:22, 19:22] = 255
    batch = picture_batch(dot, np.arange(500), PictureAugmentation(shift=0.1, extreme=0.5), PLAIN_LUMA)
    shifts = np.abs(np.array([ndimage.center_of_mass(sample[..., 0]) for sample in batch]) - 20).max(1)
    assert 9.5 < shifts.max() < 10.3
    assert (shifts > 4.2).mean() == pytest.approx(0.5 * (1 - 0.4**2), abs=0.06)


@pytest.mark.parametrize("shape", [(1, 1), (32, 32), (9, 21)])
def test_overlays_are_composited_in_the_pictures_light(shape):
    images = pictures(1, *shape).repeat(90, axis=0) // 2
    overlays = np.random.default_rng(1).integers(0, 256, (2, *shape, 4), np.uint8)
    batch = picture_batch(images, np.arange(90), PictureAugmentation(overlay=0.6), PLAIN_LUMA, overlays=overlays)
    under, colour, alpha = images[:1] / 255, overlays[..., :3] / 255, overlays[..., 3:] / 255
    covered = under * (1 - alpha) + colour * (under.mean() + 2 * under.std()) * alpha
    choices = np.concatenate([under, covered]) @ [0.299, 0.587, 0.114]
    errors = np.abs(batch[:, None, ..., 0] - choices).max((2, 3))
    assert errors.min(1).max() < 1e-4
    np.testing.assert_allclose(np.bincount(errors.argmin(1)), [36, 27, 27], atol=12)


@pytest.mark.parametrize("shape", [None, (0, 32, 32, 4), (1, 32, 32, 3), (1, 16, 32, 4)])
def test_overlays_must_fit(shape):
    with pytest.raises(FovealError, match="overlays must be"):
        picture_batch(pictures(3), [0], PictureAugmentation(overlay=0.5), overlays=shape and np.zeros(shape, np.uint8))


def test_sharpening_steepens_an_edge_and_stretches_the_levels():
    ramp = np.broadcast_to(np.interp(np.arange(32), [12, 20], [40, 90])[:, None], (50, 32, 32, 3)).astype(np.uint8)
    batch = picture_batch(ramp, np.arange(50), PictureAugmentation(sharpen=1), PLAIN_LUMA)[:, 16, :, 0]
    assert batch.min() >= 0 and batch.max() <= 1.001
    assert (np.ptp(batch, axis=1) > 2 * 50 / 255).all()
    assert (batch[:, 12] < batch[:, 0]).all() and (batch[:, 20] >= batch[:, 31]).all()  # an unsharp mask overshoots


def test_only_flagged_pictures_are_mirrored_and_the_flags_say_which():
    images, indices = pictures(200), np.arange(200)
    plain, mirror = picture_batch(images, indices, features=PLAIN_LUMA), indices % 2 == 0
    batch = picture_batch(images, indices, features=PLAIN_LUMA, mirror=mirror)
    assert not mirror[1::2].any() and 30 < mirror.sum() < 70
    np.testing.assert_allclose(batch[mirror], plain[mirror, :, ::-1], atol=1e-6)
    np.testing.assert_array_equal(batch[~mirror], plain[~mirror])


def test_no_indices_give_an_empty_batch():
    assert picture_batch(pictures(3), []).shape == (0, 32, 32, 4)


@pytest.mark.parametrize("indices", [[3], [-1], [0.5], [[0]]])
def test_bad_indices_raise(indices):
    with pytest.raises(FovealError, match="indices"):
        picture_batch(pictures(3), indices)


@pytest.mark.parametrize("setting", [{"scale": np.nan}, {"rotation": -1}, {"perspective": 0.5}])
def test_bad_ranges_raise(setting):
    with pytest.raises(FovealError, match="must lie between"):
        PictureAugmentation(**setting)
