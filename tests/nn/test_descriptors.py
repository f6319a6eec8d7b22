import cv2
import numpy as np
import pytest
import torch

from foveal.nn.descriptors import Descriptors, keypoint_places


def likeness_to_opencv(pictures, grid, keypoint_size):
    """The cosine between each descriptor and OpenCV's, where there is something to describe."""
    places = keypoint_places(size := pictures.shape[1], grid).tolist()
    keypoints = [cv2.KeyPoint(x, y, keypoint_size, 0) for y in places for x in places]
    theirs = np.stack([cv2.SIFT_create().compute(picture, keypoints)[1] for picture in pictures])
    ours = Descriptors(size, grid, keypoint_size)(torch.tensor(pictures) / 255).numpy()
    whole = np.linalg.norm(ours, axis=2) > 0.999
    assert ours.shape == theirs.shape and whole.mean() > 0.8
    return (ours * theirs).sum(2)[whole] / np.linalg.norm(theirs, axis=2)[whole]


@pytest.mark.parametrize(("size", "grid", "keypoint_size"), [(48, 3, 5), (33, 6, 12), (40, 1, 6.5)])
def test_they_are_opencvs_sift_descriptors(size, grid, keypoint_size):
    noise = np.random.default_rng(size).integers(256, size=(4, 6, 6), dtype=np.uint8)
    pictures = np.stack([cv2.resize(blots, (size, size), interpolation=cv2.INTER_CUBIC) for blots in noise])
    assert likeness_to_opencv(pictures, grid, keypoint_size).min() > 0.99


def test_they_are_opencvs_on_real_sketches(real_data):
    paths = sorted(real_data("tuberlin40/test").glob("*/*.png"))[::50]
    sketches = np.stack([cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in paths])
    assert likeness_to_opencv(sketches, 5, 30).min() > 0.995
    assert likeness_to_opencv(np.load(real_data("quickdraw14/test/cat.npy")).reshape(-1, 28, 28), 4, 7).min() > 0.99


def test_unsigned_ones_ignore_polarity_and_contrast():
    pictures = torch.rand(2, 24, 24, generator=torch.Generator().manual_seed(0))
    signed, unsigned = Descriptors(24, 2, 4, blur=0.5), Descriptors(24, 2, 4, signed=False, blur=0.5)
    assert unsigned(pictures).shape == (2, 4, 64)
    assert torch.allclose(unsigned(1 - pictures / 2), unsigned(pictures), atol=1e-5)
    assert not torch.allclose(signed(1 - pictures), signed(pictures), atol=0.01)


def test_a_flat_picture_has_no_pattern():
    assert Descriptors(32, 4, 4)(torch.full((1, 32, 32), 0.7)).abs().max() < 1e-3
