"""Atheris targets for the readers: python fuzz/readers.py TARGET [libFuzzer's arguments]

On any bytes, a reader must give its result or raise FovealError.
"""

import io
import logging
import struct
import sys
import tempfile
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path

import atheris
from PIL import Image

from foveal.data import archives, formats, frames, pickles, pixels, tfrecord
from foveal.data.dataset import ReadOptions
from foveal.data.sketches import files, numpy_files, svg
from foveal.errors import FovealError
from foveal.mesh import camera, config, model_yaml
from foveal.yaml_files import read_yaml

SCRATCH = tempfile.TemporaryDirectory()
TARGETS = {}


def target(*modules):
    """`modules` are those whose branches guide the search."""
    return lambda function: TARGETS.setdefault(function.__name__.removeprefix("fuzz_"), (function, modules))


def saved(name, content):
    (path := Path(SCRATCH.name, name)).unlink(missing_ok=True)  # truncating would make the system flush it
    path.write_bytes(content)
    return path


def drawings(path):
    for block in files.read_blocks(path):
        assert len(block.drawings.to_strokes()) == len(block.records)


@target("foveal.data.sketches.records")
def fuzz_json(data):
    drawings(saved("a.json", data))


@target("foveal.data.tables", "foveal.data.picture_tables", "foveal.data.sketches.records", "foveal.classes")
def fuzz_table(data):
    saved("a.png", b"")
    path = saved("a.csv", data)
    drawings(path) if b"drawing" in data else formats.read(path, ReadOptions(kind="picture"))


@target("foveal.data.sketches.svg", "svgelements.svgelements")
def fuzz_svg(data):
    svg.parse_svg(data)


@target("foveal.data.pixels")
def fuzz_ppm(data):
    if (ours := pixels._read_plain(saved("a.ppm", data))) is not None:
        with Image.open(io.BytesIO(data)) as image:
            assert (ours.shape[1::-1], ours.tobytes()) == (image.size, image.tobytes())


@target("foveal.data.pickles", "pickle")
def fuzz_pickle(data):
    pickles.load_arrays(io.BytesIO(data), "a.p")


@target("foveal.data.sketches.numpy_files", "foveal.data.pickles", "zipfile")
def fuzz_numpy(data):
    if not data.startswith(b"PK"):  # as a member too, since few changes to a zip get past its checksum
        with suppress(FovealError):
            numpy_files.read_bitmaps(saved("a.npy", data)).sum()
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            archive.writestr(zipfile.ZipInfo("train.npy"), data)
        data = file.getvalue()
    drawings(saved("a.npz", data))


@target("foveal.data.archives", "zipfile", "tarfile")
def fuzz_archive(data):
    with tempfile.TemporaryDirectory(dir=SCRATCH.name) as folder:
        archives.unpack(saved("a.zip" if data.startswith(b"PK") else "a.tar", data), Path(folder))


@target("foveal.data.tfrecord", "foveal.data.frames", "foveal.mesh.camera")
def fuzz_tfrecord(data):
    parts = struct.pack("<Q", len(data)), data
    record = b"".join(part + struct.pack("<I", tfrecord._checksum(part)) for part in parts)
    for content in (record, record[: len(data)], record + data):
        with suppress(FovealError):
            for found in tfrecord.records(saved("a.tfrecord", content)):
                camera.Camera.parse(frames.Example(found, {}).stored().fields, found)


@target("foveal.yaml_files", "foveal.mesh", "yaml.constructor")
def fuzz_yaml(data):
    path = saved("a.yaml", data)
    if b"Hoc" in data:
        camera.Camera.parse(fields := read_yaml(path), path)
        camera.read_targets(fields, "seeker/targets", path)
    else:
        config.read_config(path) if b"label" in data else model_yaml.read_model_yaml(path)


def instrument(modules):
    """Only these, because instrumenting all that is imported takes longer than a short run."""
    if missing := set(modules) - set(sys.modules):
        sys.exit(f"cannot instrument what is not imported: {', '.join(sorted(missing))}")
    for name, module in list(sys.modules.items()):
        if any(f"{name}.".startswith(f"{wanted}.") for wanted in modules):
            owners = [module, *(value for value in vars(module).values() if isinstance(value, type))]
            for function in {id(value): value for owner in owners for value in vars(owner).values()}.values():
                function = getattr(function, "__func__", function)
                if isinstance(function, type(instrument)) and function.__module__ == name:
                    atheris.instrument_func(function)


def main():
    function, modules = TARGETS[sys.argv.pop(1)]
    instrument(modules)
    warnings.simplefilter("ignore")
    logging.disable()

    def attempt(data):
        with suppress(FovealError):
            function(data)

    atheris.Setup(sys.argv, attempt)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
