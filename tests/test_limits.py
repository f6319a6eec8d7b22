"""Input past a stated limit is refused by name, in a process with 2 GB of memory and a minute of processor time."""

import gzip
import json
import pickle
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import pytest
import yaml
from ball_frames import LENS
from PIL import Image

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")

CAPPED = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from click.testing import CliRunner
from foveal.cli import main
for arguments in json.load(sys.stdin):
    print(json.dumps(CliRunner().invoke(main, arguments, catch_exceptions=False).stderr))
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
LAYER = {"weights": [[0]] * 28, "biases": [0], "activation": "softmax"}


def png(side):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + struct.pack(">IIB4B", side, side, 8, 2, 0, 0, 0)) + chunk(b"IDAT")


def zipped(name, content, claimed=None):
    def write(path):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(name, content)
            archive.getinfo(name).file_size = claimed or len(content)

    return write


def endless(start):
    def write(path):
        with open(path, "wb") as file:
            file.write(start)
            file.truncate(3 << 30)  # sparse

    return write


def repeated_drawing(path):
    drawings = np.empty(10_000, object)
    drawings.fill(np.zeros((90_000, 3), np.int8))
    np.savez(path, train=drawings)


def mesh_model(intersections):
    geometry = {"shape": "CIRCLE", "radius": 0.01, "intersections": intersections}
    return yaml.dump({"mesh": "RING6", "geometry": geometry, "network": [[LAYER]]}).encode()


def doubling(first, template):
    return (first + "".join(template.format(i=i, j=i + 1) for i in range(40))).encode()


# Each file, with its content or a function that writes it, and part of the refusal.
DRAWINGS = {
    "pixels.png": (png(60_000), "exceeds limit"),
    "points.ndjson": (json.dumps([[[1] * 100_001] * 2]).encode(), "100,000 points"),
    "line.ndjson": (endless(b"["), "longer than 8 MB"),
    "line.ndjson.gz": (gzip.compress(b" " * (16 << 20)) * 200, "longer than 8 MB"),
    "line.csv": (endless(b"drawing\n"), "longer than 8 MB"),
    "large.json": (endless(b"["), "larger than 64 MB"),
    "nested.json": (b"[" * 5_000_000, "Stack overflow"),
    "large.svg": (endless(b"<svg>"), "larger than 4 MB"),
    "nested.svg": (b"<svg>" + b"<g>" * 50_000 + b"</g>" * 50_000 + b"</svg>", "100 deep"),
    "copies.svg": (
        doubling('<svg><g id="0"/>', '<g id="{j}"><use href="#{i}"/><use href="#{i}"/></g>') + b"</svg>",
        "20,000 elements",
    ),
    "entities.svg": (
        doubling('<!DOCTYPE svg [<!ENTITY e0 "eeeeeeeeee">', '<!ENTITY e{j} "&e{i};&e{i};">') + b"]><svg>&e40;</svg>",
        "amplification",
    ),
    "large.npz": (zipped("train.npy", b"", 3 << 30), "more than 1 GB"),
    "repeated.npz": (repeated_drawing, "40,000,000 points"),
}
DATA = {
    "bomb.zip": (zipped("cat/a.png", b"", 3 << 30), "200 times its size"),
    "memo.p": (b"N" + pickle.LONG_BINPUT + struct.pack("<I", 50_000_000), "cut short"),
    "bytes.p": (pickle.BYTEARRAY8 + struct.pack("<Q", 1 << 30), "cut short"),
}
MODELS = {
    "large.yaml": (endless(b"a: b"), "64 MB"),
    "nested.yaml": (b"a: " + b"[" * 500 + b"]" * 500, "64 levels"),
    "aliases.yaml": (doubling("a0: &a0 [1]\n", "a{j}: &a{j} [*a{i}, *a{i}]\n"), "3,000,000 values"),
    "nodes.yaml": (mesh_model(100_000), "8,388,608 nodes"),
}


def test_input_past_a_limit_is_refused_in_little_memory(doodle_run, tmp_path):
    cases = DRAWINGS | DATA | MODELS
    for name, (content, _) in cases.items():
        content(tmp_path / name) if callable(content) else (tmp_path / name).write_bytes(content)
    Image.new("RGB", (16, 16)).save(tmp_path / "frame.png")
    (tmp_path / "lens.yaml").write_text(yaml.dump(LENS))
    commands = [
        *(["predict", str(doodle_run.path), name] for name in DRAWINGS),
        *(["eval", str(doodle_run.path), name] for name in DATA),
        *(["predict", name, "frame.png"] for name in MODELS),
    ]
    child = subprocess.run(
        [sys.executable, "-c", CAPPED], input=json.dumps(commands), cwd=tmp_path, capture_output=True, text=True
    )
    assert child.returncode == 0, child.stderr
    *refusals, peak_kilobytes = map(json.loads, child.stdout.splitlines())
    for (name, (_, cause)), refusal in zip(cases.items(), refusals, strict=True):
        assert cause in refusal and (name in refusal or name == "nodes.yaml"), (name, refusal)
    assert peak_kilobytes < 500_000
    for name in cases:  # some only look large, but would to a backup too
        (tmp_path / name).unlink()
