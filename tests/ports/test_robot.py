"""examples/c/robot.c against foveal's Python, natively and as ARM64 code under emulation."""

import re
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

import foveal
from foveal.kernels.graph import Layer
from foveal.mesh import Camera
from foveal.mesh.c_header import c_header_text
from foveal.mesh.geometry import MeshSpec
from foveal.mesh.labels import Seeker
from foveal.runtime.mesh import MeshPredictor
from foveal.runtime.mesh_graph import MeshContract

ROOT = Path(__file__).parents[2]
LENS = {"projection": "EQUISOLID", "focal_length": 90, "centre": [2.5, -4], "k": [1e-6, 1e-11], "fov": 2.4}
ARM64 = ["CC=aarch64-linux-gnu-gcc", f"LIBRARY={ROOT}/build/gcc-arm64", "LDFLAGS=-static"]


@pytest.fixture(params=["native", "arm64"])
def robot(request, make, tmp_path):
    """Builds the program on tmp_path's field.h, and gives each frame's heading and rows of nodes."""
    settings, emulator = (ARM64, ["qemu-aarch64", "-cpu", "cortex-a53"]) if request.param == "arm64" else ([], [])

    def run(folder):
        frames = subprocess.check_output([sys.executable, ROOT / "examples/c/replay.py", folder])
        text = subprocess.check_output([*emulator, make("robot", tmp_path, *settings), "--nodes"], input=frames)
        _, *parts = re.split(r"^(\d+ nodes.*)\n", text.decode(), flags=re.M)
        return [(heading, rows.splitlines()) for heading, rows in zip(parts[::2], parts[1::2], strict=True)]

    return run


def write_frames(folder, heights):
    folder.mkdir()
    for i, height in enumerate(heights):
        Hoc = [[0.8, 0, 0.6, 0], [0, 1, 0, 0], [-0.6, 0, 0.8, height], [0, 0, 0, 1]]
        noise = np.random.default_rng(i).integers(256, size=(12, 16, 3), dtype=np.uint8)
        Image.fromarray(noise).resize((160, 120 + i)).save(folder / f"image{i}.png")
        (folder / f"lens{i}.yaml").write_text(yaml.dump(LENS | {"Hoc": Hoc}))
    return folder


def assert_agrees(answers, model, folder):
    pictures, lenses = sorted(folder.glob("image*")), sorted(folder.glob("lens*"))
    for (heading, rows), picture, lens in zip(answers, pictures, lenses, strict=True):
        frame, nodes = model.predict(picture, Camera.read(lens)), np.loadtxt(rows)
        assert heading.startswith(f"{len(frame.nodes)} nodes") and len(frame.nodes) > 100
        np.testing.assert_allclose(nodes[:, :2], frame.pixels, atol=2e-3)
        np.testing.assert_allclose(nodes[:, 2:], frame.outputs, atol=1e-3)
        if not frame.is_seeker:
            shares = dict(re.findall(r", (.+?) ([\d.]+)%", heading))
            wins = np.bincount(frame.outputs.argmax(1), minlength=len(model.labels)) / len(frame.nodes)
            np.testing.assert_allclose([float(shares.get(label, 0)) for label in model.labels], 100 * wins, atol=0.2)


def test_a_trained_run_while_the_camera_rises(robot, tmp_path):
    """The second frame reuses the first one's mesh, and the third needs its own."""
    with tarfile.open(ROOT / "tests/fixtures/version-1/mesh.tar.xz") as archive:
        archive.extractall(tmp_path / "stored", filter="data")
    run = next(tmp_path.rglob("model.onnx")).parent
    foveal.export(run, tmp_path / "field.h")
    frames, model = write_frames(tmp_path / "frames", [1.0, 1.01, 1.6]), foveal.load(run)
    assert_agrees(robot(frames), model, frames)
    assert model.meshes.heights == [1.0, 1.6]


def test_a_seeker_with_every_other_kind_of_setting(robot, tmp_path):
    spec = MeshSpec(model="XMGRID8", shape="CIRCLE", radius=0.2, intersections=3, max_distance=4, edge_type="SAME")
    rng, plan = np.random.default_rng(0), [((9, 3, 8), "relu", 1), ((9, 8, 5), "selu", 4), ((1, 5, 2), "tanh", 1)]
    layers = [Layer(rng.normal(0, 0.3, s).astype("f4"), rng.random(s[2], "f4") / 9, *rest) for s, *rest in plan]
    (tmp_path / "field.h").write_text(c_header_text("field", spec, layers, Seeker(2), spotlight=False))
    frames = write_frames(tmp_path / "frames", [0.9])
    assert_agrees(robot(frames), MeshPredictor(MeshContract(mesh=spec, label=Seeker(2)), layers), frames)

    fallen, standing = robot(write_frames(tmp_path / "fall", [-0.1, 0.9]))
    assert fallen == ("0 nodes, as there is no mesh for a height of -0.1", []) and standing[1]


def test_upstreams_example_network_on_its_own_frame(robot, real_data, tmp_path):
    example, settings = real_data("visualmesh/example"), {"intersections": 6, "max_distance": 8}
    foveal.export(example / "model.yaml", tmp_path / "field.h", **settings)
    assert_agrees(robot(example / "labelled"), foveal.load(example / "model.yaml", **settings), example / "labelled")
