import numpy as np
import pytest

from foveal import FovealError
from foveal.mesh import Camera, Lens, MeshSpec
from foveal.mesh.augment import Gamma, Ground, ImageAugmentations, Normal, Position, Spotlight, draw
from foveal.mesh.config import Flavours
from foveal.mesh.frames import LabelledFrame, NodeBatcher
from foveal.mesh.labels import Classification, MeshClass, Palette, Seeker, nearest_codes
from foveal.mesh.objects import find_objects

RED, WHITE, BLACK, BLUE = (255, 0, 0), (255, 255, 255), (0, 0, 0), (0, 0, 9)
SIZE, NONE = (160, 120), np.zeros((0, 3))
TILT = np.array([[np.cos(0.5), 0, np.sin(0.5)], [0, 1, 0], [-np.sin(0.5), 0, np.cos(0.5)]])
CAMERA = Camera(Lens("RECTILINEAR", 120, 1.5), np.eye(4)).posed(TILT, 1.0)
SPEC = MeshSpec(radius=0.1, max_distance=5)


def ball_at(x, y):
    return np.array([x, y, -0.9]) @ TILT


def test_masks_become_classes_and_strays_are_counted():
    palette = Palette(Classification((MeshClass("ball", (RED, WHITE)), MeshClass("line", (WHITE, BLACK)))))
    mask = np.uint8(
        [[(*RED, 255), (*RED, 1), (*RED, 0), (*WHITE, 255)], [(*BLUE, 255)] * 2 + [(*BLUE, 0), (*BLACK, 9)]]
    )
    codes, strays = palette.encode(mask)
    assert palette.membership[codes].tolist() == [[[1, 0], [1, 0], [0, 0], [1, 1]], [[0, 0], [0, 0], [0, 0], [0, 1]]]
    assert strays == {BLUE: 2}


def test_a_shared_colour_is_refused_under_softmax_naming_both():
    with pytest.raises(FovealError, match=r"\[255, 255, 255\] is under both 'ball' and 'line'"):
        Classification((MeshClass("ball", (WHITE,)), MeshClass("line", (WHITE,)))).check_exclusive()


def test_halves_round_to_the_even_pixel():
    codes = np.arange(12, dtype=np.uint8).reshape(3, 4)
    assert nearest_codes(codes, np.float32([[0.5, 0.5], [1.5, 1.5], [2.5, 0.51]])).tolist() == [0, 10, 6]


def test_only_targets_on_screen_below_the_horizon_and_in_ratio_count():
    level = CAMERA.posed(np.eye(3), 1.0)
    behind, beside, above, distant = [-3, 0, -0.9], [3, 9, -0.9], [3, 0, 0.2], [30, 0, -0.9]
    targets = np.array([[3, 0, -0.9], behind, beside, above, distant, [0, 0, 0]])
    assert len(Seeker(2).visible(targets, level, SIZE)) == 2
    np.testing.assert_allclose(Seeker(2, (1, 10)).visible(targets, level, SIZE), [targets[0] / np.hypot(3, 0.9)])


def test_a_frame_without_targets_is_far_from_everything():
    candidates = Seeker(2).candidates(SPEC.build(1).rays[:500], NONE, SPEC, 1.0)
    assert candidates.shape == (500, 1, 2)
    assert np.abs(candidates).max(axis=2).min() >= 1 - 1e-6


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
    moved = Ground(Normal(0.25, 0), Normal(0.1, 0)).pose(CAMERA, SIZE, NONE, np.random.default_rng(0))
    assert moved.height == 1.25
    assert np.trace(moved.rotation @ TILT.T) == pytest.approx(1 + 2 * np.cos(0.1))


def test_spotlights_pick_move_clamp_and_generate():
    rng, targets = np.random.default_rng(0), np.array([[2.0, 0, 0], [0, 9.0, 0]])
    assert Spotlight().pose(CAMERA, SIZE, NONE, rng) is None
    assert {Spotlight().pose(CAMERA, SIZE, targets, rng).height for _ in range(20)} == {2, 9}
    moved = Spotlight(position=Position(0.1, 0, (1, 5)))
    heights = np.array([moved.pose(CAMERA, SIZE, targets, rng).height for _ in range(20)])
    assert ((heights == 5) | ((abs(heights - 2) <= 0.1) & (heights != 2))).all()
    generated = Spotlight(position=Position(limits=(3, 4), generate=True)).pose(CAMERA, SIZE, NONE, rng)
    assert 3 <= generated.height <= 4
    assert generated.rotation[2, 0] < -0.7  # it looks where the camera does


def halves():
    """Red on the left, white on the right, labelled to match."""
    label = Classification((MeshClass("red", (RED,)), MeshClass("white", (WHITE,))))
    image = np.uint8([[(*RED, 255)] * 80 + [(*WHITE, 255)] * 80] * 120)
    return label, LabelledFrame("a", CAMERA, image[..., :3].copy(), Palette(label).encode(image)[0], NONE, NONE)


def test_augmented_labels_stay_with_their_pixels_and_repeat_by_seed():
    label, frame = halves()
    flavours = Flavours(SPEC, label, Ground(Normal(0, 0.1), Normal(0, 0.1), 0.5), ImageAugmentations())
    batch = NodeBatcher([frame] * 3, flavours)([0, 1, 2], 0)
    visible = batch.features[:, 0] >= 0
    assert np.array_equal(batch.labels.any(axis=1), visible)
    assert np.array_equal(batch.labels[visible, 1], batch.features[visible, 1] > 0.5)
    frame_of = np.cumsum(~visible) - ~visible
    assert (frame_of[batch.neighbours] == frame_of[:, None]).all()

    alone = NodeBatcher([frame] * 3, flavours)
    assert np.array_equal(alone([2], 0).features, batch.features[frame_of == 2])
    assert not np.array_equal(alone([2], 1).features, alone([2], 0).features)


def test_seeker_batches_are_padded_and_survive_empty_frames():
    frame = halves()[1]._replace(codes=None)
    frames = [frame._replace(targets=np.array([ball_at(2, 0), ball_at(3, 1)])), frame]
    batch = NodeBatcher(frames, Flavours(SPEC, Seeker(2), Ground(), ImageAugmentations()))([0, 1], 0)
    counts = np.isfinite(batch.labels).all(axis=2).sum(axis=1)
    nodes = len(counts) // 2 - 1
    assert counts.tolist() == [2] * nodes + [0] + [1] * nodes + [0]
    unlit = NodeBatcher(frames, Flavours(SPEC, Seeker(2), Spotlight(), ImageAugmentations()))([0], 0)
    assert np.isnan(unlit.labels).all()
