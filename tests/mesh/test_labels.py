import numpy as np
import pytest
from tilted_camera import BLACK, BLUE, CAMERA, NO_TARGETS, RED, SIZE, SPEC, WHITE

from foveal import FovealError
from foveal.mesh.labels import Classification, MeshClass, Palette, Seeker, nearest_codes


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
    candidates = Seeker(2).candidates(SPEC.build(1).rays[:500], NO_TARGETS, SPEC, 1.0)
    assert candidates.shape == (500, 1, 2)
    assert np.abs(candidates).max(axis=2).min() >= 1 - 1e-6
