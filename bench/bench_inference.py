"""One answer from an int8 model through `predict`, preprocessing included, beside plain networks in ONNX Runtime.

Latency does not depend on what a network has learnt, so each is trained for a moment on noise or arbitrary labels.
The drawings' plain baseline runs in float.
"""

import io
import json
import warnings

import numpy as np
import plain_doodles
import pytest
import torch
from bare_onnx import on_one_thread
from onnxruntime import quantization
from torch import nn

import foveal

SIGNS = {"medium": 6, "tiny": 10}  # networks, with their targets
DOODLES = ["doodle", "doodle-large"]
RNG = np.random.default_rng(0)


class MultiScale(nn.Module):
    """The sign write-up's network, with no preprocessing and no softmax."""

    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(1, 108, 5), nn.ReLU(), nn.MaxPool2d(2))
        self.second = nn.Sequential(nn.Conv2d(108, 108, 5), nn.ReLU(), nn.MaxPool2d(2))
        self.head = nn.Sequential(nn.Linear(108 * (14 * 14 + 5 * 5), 57), nn.ReLU(), nn.Linear(57, 43))

    def forward(self, x):
        first = self.first(x)
        return self.head(torch.cat([first.flatten(1), self.second(first).flatten(1)], 1))


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, x):
        self.batches = iter([{"x": x}])

    def get_next(self):
        return next(self.batches, None)


def peer(network, folder, int8=False):
    """The network as a function of [1,1,32,32], with its shapes fixed, which suits ONNX Runtime best."""
    x, file, path = RNG.random((1, 1, 32, 32), np.float32), io.BytesIO(), folder / "peer.onnx"
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network.eval(), (torch.from_numpy(x),), file, input_names=["x"], dynamo=False)
    path.write_bytes(file.getvalue())
    if int8:
        settings = {"per_channel": True, "reduce_range": True, "activation_type": quantization.QuantType.QUInt8}
        quantization.quantize_static(path, path, Calibration(x), **settings)
    session = on_one_thread(path)
    return lambda x: session.run(None, {"x": x})


def quantised(data, folder, **settings):
    foveal.set_threads(1)
    run = foveal.train(data, folder / "run", epochs=1, config=settings, device="cpu")
    return foveal.load(foveal.export(run.path, folder / "int8.onnx", int8=True, data=data, budget=100), "cpu")


@pytest.fixture(scope="module", params=SIGNS)
def signs(request, tmp_path_factory):
    data = RNG.integers(0, 256, (43 * 3, 32, 32, 3), np.uint8), np.arange(43).repeat(3)
    return request.param, quantised(data, tmp_path_factory.mktemp("signs"), model=request.param)


@pytest.mark.parametrize("contender", ["foveal", "ONNX Runtime"])
@pytest.mark.parametrize("form", ["float", "int8"])
def test_a_sign(race, signs, contender, form, tmp_path):
    name, model = signs
    work, target = f"a sign: `{name}` beside the write-up's network in {form}", SIGNS[name] if form == "float" else 2
    if contender == "foveal":
        picture = RNG.integers(0, 256, (32, 32, 3), np.uint8)
        race(work, contender, lambda: model.predict(picture), target=target)
    else:
        run, x = peer(MultiScale(), tmp_path, form == "int8"), RNG.random((1, 1, 32, 32), np.float32)
        race(work, contender, lambda: run(x), target=target)


@pytest.fixture(scope="module")
def drawings(data):
    """The first of every tenth word."""
    files = sorted((data / "quickdraw/train").glob("*.ndjson"))[::10]
    return [json.loads(file.read_bytes().partition(b"\n")[0])["drawing"] for file in files]


@pytest.mark.parametrize("contender", ["foveal", "OpenCV and ONNX Runtime"])
@pytest.mark.parametrize("name", DOODLES)
def test_a_drawing(race, drawings, name, contender, tmp_path):
    if contender == "foveal":
        labels = np.r_[:338, 0, 0]
        jitter = foveal.kernels.StrokeJitter(rotation=30, bend=0.2)  # copies of a sample could not be held out
        repeated = foveal.Drawings.from_strokes([drawings[label % len(drawings)] for label in labels])
        bitmaps = foveal.kernels.rasterize(repeated, 64, jitter=jitter)
        answer = quantised((bitmaps, labels), tmp_path, model=name, size=48, both_ways=False).predict
    else:
        run = peer(plain_doodles.network(338), tmp_path)

        def answer(drawing):
            return run(plain_doodles.draw(drawing)[None, None] * np.float32(1 / 255))

    typical = sorted(drawings, key=lambda drawing: sum(len(xs) for xs, _ in drawing))[len(drawings) // 2]
    race(f"a drawing: `{name}` beside the plain baseline", contender, lambda: answer(typical), target=2)
