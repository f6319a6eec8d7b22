"""Writes a few valid inputs for each target to start from: python fuzz/seeds.py FOLDER"""

import gzip
import io
import json
import pickle
import struct
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import yaml

from foveal import protos

LINES = [
    b'{"word":"cat","key_id":"51","recognized":true,"drawing":[[[0,10,255],[3,40,9]],[[7],[8]]]}\n[[[1,2],[3,4]]]\r\n',
    b'{"a":{"drawing":"\\""}, "drawing" : [ [[-1.5e1, 2.25], [0, 1E+2], [1490000000000, 1490000000017]] ]}',
]
RECORD = struct.pack("<Q2sbIHH6BH2B", 51, b"GB", 1, 0, 2, 3, 0, 10, 255, 3, 40, 9, 1, 7, 8)
SVG = b"""<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 90 90" width="9cm"><style>.a{stroke:red}</style>
<rect width="100%" height="90" fill="#fff"/><g id="g" class="a" transform="rotate(9) scale(2)" style="opacity:1">
<path d="M1 2L3 4c1 2 3 4 5 6Q1 1 2 9a5 4 3 0 1 9 9z"/><circle r="4"/><polyline points="1,2 3,4"/></g>
<use href="#g" x="3"/><text>a</text><image href="a.png"/></svg>"""
HOC = [[0.8, 0, 0.6, 0], [0, 1, 0, 0], [-0.6, 0, 0.8, 1.0], [0, 0, 0, 1]]
LENS = {"projection": "EQUISOLID", "focal_length": 100, "centre": [0, 0], "k": [0, 0], "fov": 1.6}
CONFIG = b"""label: {type: Classification, config: {classes: [{name: ball, colours: [&red [255, 0, 0]]}]}}
projection: {type: VisualMesh, config: {mesh: {model: RING6, max_distance: 3}, geometry: {radius: 1e-1}}}
orientation: {type: Ground, augmentations: {height: {mean: 0, stddev: 0.1}}}
dataset: {training: {paths: [a], batch_size: 2, config: {example: {config: {}}}}}
network:
  structure:
    output: {op: GraphConvolution, inputs: [X, G], options: {units: $output_dims, activation: softmax}}
training: {<<: {epochs: !!int 3}, learning_rate: {type: static, value: !!float 0.1}}
"""
MODEL = {
    "mesh": "RING4",
    "geometry": {"shape": "SPHERE", "radius": 0.1, "intersections": 3},
    "class_map": {"ball": 0},
    "network": [[{"weights": [[0]] * 20, "biases": [0.5], "activation": "softmax"}]],
}


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def zipped(file, compression):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("a/é.txt"), "text" * 9, compression)


def tarred(file, mode):
    member = tarfile.TarInfo("a/é.txt")
    member.size = 4
    with tarfile.open(fileobj=file, mode=mode) as archive:
        archive.addfile(member, io.BytesIO(b"text"))


def example():
    message = protos.parse("Example", b"", "")
    features = {f"lens/{key}": value for key, value in LENS.items()} | {"Hoc": HOC, "image": "", "mask": ""}
    for key, value in features.items():
        feature = message.features.feature.add(key=key.encode()).value
        if isinstance(value, str):
            feature.bytes_list.value.append(value.encode())
        else:
            feature.float_list.value.extend(np.ravel(value))
    return message.SerializeToString()


def seeds():
    steps = np.array([[1, 2, 0], [3, -4, 1]], np.int16)
    ragged = np.array([steps, steps[:1]], object)
    return {
        "lines": LINES,
        "records": [RECORD * 2],
        "json": [*LINES, json.dumps([{"word": 7, "drawing": [[[1], [2]]]}] * 2, indent=1).encode()],
        "table": [
            b'\xef\xbb\xbfSigns\r\nFile Name;Class;Split\r\na.png;"x;y";train\r\n\r\nA.PNG;2;train\r\n',
            "a.png\tcat\n".encode("utf-16"),
            b'key_id,drawing,recognized,word\n1,"[[[1, 2], [3, 4]]]",True,cat\n',
        ],
        "svg": [SVG],
        "ppm": [b"P6\n2 1\n255\nabcdef", b"P5 1 3 255 abc"],
        "pickle": [pickle.dumps({"a": ragged, "b": [np.uint8(1)]}, protocol) for protocol in (0, 2, 5)],
        "numpy": [
            *(written(lambda file, a=a: np.save(file, a)) for a in (ragged, steps[None], np.ones((2, 4), np.uint8))),
            written(lambda file: np.savez_compressed(file, train=ragged)),
        ],
        "archive": [
            *(written(lambda file, c=c: zipped(file, c)) for c in (0, 8, 12, 14)),
            *(written(lambda file, m=m: tarred(file, m))[:3072] for m in ("w", "w:bz2", "w:xz")),
            gzip.compress(written(lambda file: tarred(file, "w")), mtime=0),
        ],
        "tfrecord": [example()],
        "yaml": [
            CONFIG,
            *(
                yaml.dump(document, default_flow_style=True).encode()
                for document in (MODEL, LENS | {"Hoc": HOC, "seeker/targets": [[1, 2, 3]]})
            ),
        ],
    }


if __name__ == "__main__":
    for target, inputs in seeds().items():
        (folder := Path(sys.argv[1], target)).mkdir(parents=True, exist_ok=True)
        for number, content in enumerate(inputs):
            (folder / f"seed-{number}").write_bytes(content)
