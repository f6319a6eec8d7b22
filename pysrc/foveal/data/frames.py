"""The store of camera frames: read from files or records, and decoded once into the cache."""

import io
import os
import shutil
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from foveal.data import checksums
from foveal.data.cache import cache_root, cached
from foveal.data.dataset import Rows
from foveal.data.files import Files
from foveal.data.parallel import in_threads
from foveal.data.pixels import Pixels, read_picture
from foveal.data.tfrecord import Record
from foveal.errors import FovealError
from foveal.mesh.augment import Spotlight
from foveal.mesh.camera import Camera, Lens, read_targets
from foveal.mesh.config import Flavours, MeshConfig
from foveal.mesh.frames import LabelledFrame
from foveal.mesh.labels import Classification, Colour, Palette
from foveal.progress import bar, say, warn
from foveal.saving import write_atomically
from foveal.yaml_files import read_yaml

LARGEST_CACHE = 16 * 2**30  # for one split; beyond the memory that can hold it, reading is no faster than decoding

Strays = Counter[Colour]


class Stored(NamedTuple):
    """A frame before decoding. `fields` has a lens file's keys, and `origin` is where they came from."""

    image: str | io.BytesIO
    mask: str | io.BytesIO | None
    fields: Mapping[str, Any]
    origin: str


class Triple(NamedTuple):
    image: str
    lens: str
    mask: str | None

    def __str__(self) -> str:
        return self.image

    def files(self) -> list[str]:
        return [path for path in self if path]

    def stored(self) -> Stored:
        return Stored(self.image, self.mask, read_yaml(self.lens), self.lens)


class Example(NamedTuple):
    record: Record
    keys: Mapping[str, str]  # the expected name of a feature -> its stored one

    def __str__(self) -> str:
        return str(self.record)

    def files(self) -> list[str]:
        return [str(self.record.path)]

    def stored(self) -> Stored:
        features: dict[str, Any] = self.record.read()

        def feature(key: str, single: type | None = None) -> Any:
            values = features.get(name := self.keys.get(key, key))
            if values is None:
                raise FovealError(f"{self}: missing key `{name}`")
            if single and not (len(values) == 1 and isinstance(values[0], single)):
                raise FovealError(f"{self}: `{name}` must be one {'number' if single is float else 'string of bytes'}")
            return values[0] if single else values

        fields = {
            "projection": feature("lens/projection", bytes).decode(errors="replace"),
            **{key: feature(f"lens/{key}", float) for key in ("focal_length", "fov")},
            **{key: feature(f"lens/{key}") for key in ("centre", "k")},
            "Hoc": feature("Hoc"),
            **{
                key: feature(key)
                for key in ("seeker/targets", "spotlight/targets")
                if self.keys.get(key, key) in features
            },
        }
        mask = io.BytesIO(feature("mask", bytes)) if self.keys.get("mask", "mask") in features else None
        return Stored(io.BytesIO(feature("image", bytes)), mask, fields, str(self))


def _with_channels(picture: Pixels, alpha: bool) -> Pixels:
    """RGB, or RGBA, from any of grey, grey and alpha, RGB and RGBA."""
    channels = picture.shape[2]
    if channels == 3 + alpha:
        return picture
    rgb = picture[..., :3] if channels > 2 else picture[..., [0, 0, 0]]
    opacity = picture[..., -1:] if channels == 2 else np.full_like(picture[..., :1], 255)
    return np.concatenate([rgb, opacity], axis=2) if alpha else np.ascontiguousarray(rgb)


class Decoding(Sequence[LabelledFrame]):
    """Frames that are decoded each time they are asked for. `strays` counts the mask colours that no class lists."""

    def __init__(self, sources: Sequence[Triple | Example], flavours: Flavours) -> None:
        self.sources, self.strays = sources, Strays()
        self.palette = Palette(flavours.label) if isinstance(flavours.label, Classification) else None
        self.lit = isinstance(flavours.orientation, Spotlight)

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, row: Any) -> Any:
        return self._decode(row)[0]

    def _decode(self, row: int) -> tuple[LabelledFrame, Strays]:
        name, (image, mask, fields, origin) = str(self.sources[row]), self.sources[row].stored()
        camera, codes, strays = Camera.parse(fields, origin), None, Strays()
        targets = np.zeros((0, 3)) if self.palette else read_targets(fields, "seeker/targets", origin)
        spotlights = read_targets(fields, "spotlight/targets", origin) if self.lit else np.zeros((0, 3))
        pixels = _with_channels(read_picture(image, name), alpha=False)
        if self.palette:
            if mask is None:
                raise FovealError(f"{name}: missing key `mask`" if origin == name else f"{name} has no mask")
            mask_name = mask if isinstance(mask, str) else f"{name}, mask"
            codes, strays = self.palette.encode(_with_channels(read_picture(mask, mask_name, is_mask=True), alpha=True))
            if codes.shape != pixels.shape[:2]:
                sizes = [f"{array.shape[1]}×{array.shape[0]}" for array in (codes, pixels)]
                raise FovealError(f"{mask_name} is {sizes[0]}, but its image is {sizes[1]}")
        return LabelledFrame(origin, camera, pixels, codes, targets, spotlights), strays

    def stream(self, rows: Sequence[int], title: str) -> Iterator[LabelledFrame]:
        """Those frames in order, decoded on several threads."""
        with closing(in_threads(self._decode, rows)) as decoded, bar(title, len(rows), unit="frame") as progress:
            for frame, strays in decoded:
                self.strays.update(strays)
                progress.update()
                yield frame


class _Entry(msgspec.Struct, array_like=True):
    name: str
    lens: Lens
    Hoc: list[list[float]]
    size: tuple[int, int]
    offset: int
    targets: list[list[float]]
    spotlights: list[list[float]]


class _Index(msgspec.Struct):
    entries: list[_Entry]
    strays: list[tuple[Colour, int]]


def _write_cache(folder: Path, decoding: Decoding) -> None:
    entries = []
    with open(folder / "frames.bin", "wb") as file:
        for frame in decoding.stream(range(len(decoding)), "decoding"):
            arrays = frame.camera.Hoc, frame.targets, frame.spotlights
            Hoc, targets, spotlights = (array.tolist() for array in arrays)
            entries.append(_Entry(frame.name, frame.camera.lens, Hoc, frame.size, file.tell(), targets, spotlights))
            file.writelines(np.ascontiguousarray(part).data for part in (frame.image, frame.codes) if part is not None)
        file.flush()
        os.fsync(file.fileno())
    write_atomically(folder / "index.json", msgspec.json.encode(_Index(entries, list(decoding.strays.items()))))


def _from_cache(entry: _Entry, content: NDArray[np.uint8], has_codes: bool) -> LabelledFrame:
    (width, height), start = entry.size, entry.offset
    end = start + 3 * width * height
    image = content[start:end].reshape(height, width, 3)
    codes = content[end : end + width * height].reshape(height, width) if has_codes else None
    targets, spotlights = (np.reshape(points, (-1, 3)) for points in (entry.targets, entry.spotlights))
    return LabelledFrame(entry.name, Camera(entry.lens, entry.Hoc), image, codes, targets, spotlights)


@dataclass(frozen=True)
class Frames:
    """`config` is the `config.yaml` that came with the data, if one did."""

    sources: Sequence[Triple | Example]
    config: MeshConfig | None

    def __len__(self) -> int:
        return len(self.sources)

    def name(self, row: int) -> str:
        return str(self.sources[row])

    def take(self, rows: Rows) -> list[Stored]:
        return [self.sources[row].stored() for row in rows.tolist()]

    @cached_property
    def _files(self) -> Files:
        return Files(dict.fromkeys(file for source in self.sources for file in source.files()))

    def checksum(self) -> int:
        return checksums.of_files(self._files)

    def decoded(self, flavours: Flavours) -> tuple[Sequence[LabelledFrame], Strays]:
        """Every frame, memory-mapped from the cache; or, if they are too many for it, decoded on demand."""
        decoding = Decoding(self.sources, flavours)
        size = len(self) * decoding[0].image.size * (4 if decoding.palette else 3) // 3
        cache_root().mkdir(parents=True, exist_ok=True)
        if size > min(LARGEST_CACHE, shutil.disk_usage(cache_root()).total // 4):
            say(f"{len(self):,} frames would take {size / 2**30:.0f} GB in the cache, so each is decoded when needed")
            deque(decoding.stream(range(len(self)), "checking"), maxlen=0)
            return decoding, decoding.strays

        keys = sorted({pair for source in self.sources if isinstance(source, Example) for pair in source.keys.items()})
        what = f"frames {decoding.palette and decoding.palette.colours} {decoding.lit} {keys}"
        folder = cached(what, self._files, lambda folder: _write_cache(folder, decoding))
        index = msgspec.json.decode((folder / "index.json").read_bytes(), type=_Index)
        content = np.asarray(np.memmap(folder / "frames.bin", np.uint8, "r"))
        frames = [_from_cache(entry, content, decoding.palette is not None) for entry in index.entries]
        return frames, Strays(dict(index.strays))


def report_strays(strays: Strays) -> None:
    if strays:
        listed = ", ".join(f"{list(colour)} on {count:,} pixels" for colour, count in strays.most_common(5))
        more = f", and {len(strays) - 5:,} more colours" * (len(strays) > 5)
        warn(f"The masks have colours of no class, which count as unlabelled: {listed}{more}")
