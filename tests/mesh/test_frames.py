import numpy as np
from tilted_camera import CAMERA, NO_TARGETS, RED, SPEC, WHITE, ball_at

from foveal.mesh.augment import Ground, ImageAugmentations, Normal, Spotlight
from foveal.mesh.config import Flavours
from foveal.mesh.frames import LabelledFrame, NodeBatcher
from foveal.mesh.labels import Classification, MeshClass, Palette, Seeker


def halves():
    """Red on the left, white on the right, labelled to match."""
    label = Classification((MeshClass("red", (RED,)), MeshClass("white", (WHITE,))))
    image = np.uint8([[(*RED, 255)] * 80 + [(*WHITE, 255)] * 80] * 120)
    return label, LabelledFrame(
        "a", CAMERA, image[..., :3].copy(), Palette(label).encode(image)[0], NO_TARGETS, NO_TARGETS
    )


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
