"""The SVMs' descriptors, as ONNX Runtime computes them in a model file, beside OpenCV's SIFT on the same keypoints.

Both blur alike. foveal then takes every second gradient each way, where OpenCV builds an octave and takes them all.
"""

import math

import cv2
import numpy as np
import pytest
import torch
from bare_onnx import on_one_thread

from foveal.nn.descriptors import BLUR, Descriptors, keypoint_places
from foveal.runtime.metadata import IR_VERSION
from foveal.training.export import to_onnx

PICTURES = 16
# Size, grid, keypoint size and blur: the write-up's three grids, then the defaults of svm and bag-of-features.
GRIDS = [(150, 5, 30, BLUR), (150, 3, 50, BLUR), (28, 4, 7, BLUR), (64, 4, 8, 1.0), (64, 14, 3.8, 1.0)]


class FromBytes(Descriptors):
    def forward(self, pictures):
        return super().forward(pictures.float() * (1 / 255))


def in_onnx_runtime(pictures, grid, keypoint_size, blur):
    module = FromBytes(pictures.shape[1], grid, keypoint_size, blur=blur)
    model = to_onnx(module, {"x": (torch.tensor(pictures), {0: "N"})}, ("y", ["N", grid**2, module.width]))
    model.ir_version = IR_VERSION
    session = on_one_thread(model.SerializeToString())
    return lambda: session.run(None, {"x": pictures})


def in_opencv(pictures, grid, keypoint_size, blur):
    sift = cv2.SIFT_create(sigma=math.hypot(blur, 0.5))  # its sigma includes half a pixel that it does not apply
    places = keypoint_places(pictures.shape[1], grid).tolist()
    keypoints = [cv2.KeyPoint(x, y, keypoint_size, 0) for y in places for x in places]
    return lambda: [sift.compute(picture, keypoints) for picture in pictures]


CONTENDERS = {"foveal": in_onnx_runtime, "OpenCV": in_opencv}


@pytest.mark.parametrize("contender", CONTENDERS)
@pytest.mark.parametrize(("size", "grid", "keypoint_size", "blur"), GRIDS)
def test_descriptors(race, data, contender, size, grid, keypoint_size, blur):
    paths = sorted((data / "tuberlin40/test").glob("*/*.png"))[::25][:PICTURES]
    sketches = (cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in paths)
    pictures = np.stack([cv2.resize(sketch, (size, size), interpolation=cv2.INTER_AREA) for sketch in sketches])
    work = f"SIFT descriptors, {size}×{size}, {grid}×{grid} keypoints of size {keypoint_size}"
    race(work, contender, CONTENDERS[contender](pictures, grid, keypoint_size, blur), target=10, items=len(pictures))
