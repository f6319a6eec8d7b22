import numpy as np
import pytest
from tilted_camera import CAMERA, NO_TARGETS, SIZE, TILT

from foveal.mesh.augment import Gamma, Ground, ImageAugmentations, Normal, Position, Spotlight, draw


def test_draws_follow_a_normal_cut_at_two_deviations():
    rng = np.random.default_rng(0)
    values = np.array([draw(Normal(3, 0.5), rng, 0) for _ in range(4000)])
    assert 2 <= values.min() < values.max() <= 4
    assert (values.mean(), values.std()) == pytest.approx((3, 0.5 * 0.8796), abs=0.02)


def test_contrast_scales_about_the_brightened_mean():
    colours = ImageAugmentations(brightness=Normal(0.1, 0), contrast=Normal(2, 0), gamma=Gamma(gain=Normal(3, 0)))
    change = colours.recolouring(np.random.default_rng(0), (0.2, 0.4, 0.6))
    np.testing.assert_allclose(np.multiply(change.scale, 0.5) + change.shift, [0.9, 0.7, 0.5])
    assert (change.gain, change.gamma, change.hue, change.saturation) == (3, 1, 0, 1)


def test_ground_augmentation_changes_the_height_and_turns_by_the_drawn_angle():
    moved = Ground(Normal(0.25, 0), Normal(0.1, 0)).pose(CAMERA, SIZE, NO_TARGETS, np.random.default_rng(0))
    assert moved.height == 1.25
    assert np.trace(moved.rotation @ TILT.T) == pytest.approx(1 + 2 * np.cos(0.1))


def test_spotlights_pick_move_clamp_and_generate():
    rng, targets = np.random.default_rng(0), np.array([[2.0, 0, 0], [0, 9.0, 0]])
    assert Spotlight().pose(CAMERA, SIZE, NO_TARGETS, rng) is None
    assert {Spotlight().pose(CAMERA, SIZE, targets, rng).height for _ in range(20)} == {2, 9}
    moved = Spotlight(position=Position(0.1, 0, (1, 5)))
    heights = np.array([moved.pose(CAMERA, SIZE, targets, rng).height for _ in range(20)])
    assert ((heights == 5) | ((abs(heights - 2) <= 0.1) & (heights != 2))).all()
    generated = Spotlight(position=Position(limits=(3, 4), generate=True)).pose(CAMERA, SIZE, NO_TARGETS, rng)
    assert 3 <= generated.height <= 4
    assert generated.rotation[2, 0] < -0.7  # it looks where the camera does
