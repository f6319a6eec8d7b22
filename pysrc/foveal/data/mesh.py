"""Visual Mesh data: folders of image, mask and lens files, or TFRecords, with their config.yaml."""

import os
import re
from pathlib import Path

import numpy as np

from foveal.data import tfrecord
from foveal.data.dataset import Dataset, ReadOptions, Rows, Split
from foveal.data.frames import Example, Frames, Triple
from foveal.data.pixels import picture_suffixes
from foveal.data.sketches.files import BITMAPS
from foveal.data.sketches.files import READERS as SKETCH_READERS
from foveal.data.source import Source, split_named, suffix_of
from foveal.errors import FovealError
from foveal.mesh.config import MeshConfig, is_mesh_config, read_config
from foveal.mesh.labels import Classification, classes_of
from foveal.progress import warn
from foveal.yaml_files import read_yaml

YAML_SUFFIXES = (".yaml", ".yml")
RECORD_SUFFIXES = (".tfrecord", ".tfrecords")
CONFIG_SPLITS = {"train": "training", "validation": "validation", "test": "testing"}

type Places = dict[str, list[Source]]  # for each split, its folders of triples and its record files


def _numbered(source: Source, role: str) -> dict[str, str]:
    """By ID, the paths of the files called image<ID>, mask<ID> or lens<ID>."""
    found: dict[str, str] = {}
    for name in source.files(YAML_SUFFIXES if role == "lens" else picture_suffixes()):
        if name.lower().startswith(role):
            number, path = os.path.splitext(name)[0][len(role) :], os.path.join(source.root, name)
            if found.setdefault(number, path) != path:
                raise FovealError(f"{found[number]} and {path} are both the {role} of one frame")
    return found


def _holds_triples(source: Source) -> bool:
    return bool((lenses := _numbered(source, "lens")) and lenses.keys() & _numbered(source, "image").keys())


def _triples(source: Source, config: MeshConfig | None) -> list[Triple]:
    images, lenses, masks = (_numbered(source, role) for role in ("image", "lens", "mask"))
    needs_masks = isinstance(config.flavours.label, Classification) if config else bool(masks)
    roles = {"image": images, "lens": lenses, **({"mask": masks} if needs_masks else {})}
    numbers = dict.fromkeys(number for files in roles.values() for number in files)
    lacks = {number: [role for role, files in roles.items() if number not in files] for number in numbers}
    if incomplete := [number for number in numbers if lacks[number]]:
        example = next(files[incomplete[0]] for files in roles.values() if incomplete[0] in files)
        cause = f"{example} has no {' or '.join(lacks[incomplete[0]])} file"
        if len(incomplete) == len(numbers):
            raise FovealError(f"{source.root} has no complete frame: {cause}")
        warn(f"{source.root}: ignoring {len(incomplete):,} incomplete frames; for one, {cause}")
    return [Triple(images[number], lenses[number], masks.get(number)) for number in numbers if not lacks[number]]


def _found_places(source: Source) -> Places:
    places: Places = {}
    for name, folder in source.folders.items():
        if (split := split_named(name)) and _holds_triples(inner := folder.unwrapped()[0]):
            places.setdefault(split, []).append(inner)
    if not places and _holds_triples(source):
        return {"train": [source]}
    for name in [] if places else source.files(RECORD_SUFFIXES, deep=True):
        splits = [split for word in re.findall("[A-Za-z]+", name) if (split := split_named(word))]
        places.setdefault(splits[-1] if splits and not source.is_file else "train", []).append(
            Source.at(source.root / name)
        )
    return places


def _listed_paths(config: MeshConfig) -> dict[str, list[Path]]:
    """They are relative to the config's own folder."""
    listed = {split: config.splits[name].paths for split, name in CONFIG_SPLITS.items()}
    return {
        split: [config.path.parent / path.replace("\\", "/") for path in ([paths] if isinstance(paths, str) else paths)]
        for split, paths in listed.items()
        if paths
    }


def _listed_places(config: MeshConfig, confined: Path | None) -> Places:
    listed = _listed_paths(config)
    for path in (path for paths in listed.values() for path in paths):
        if confined and not path.resolve().is_relative_to(confined.resolve()):
            raise FovealError(f"{config.path} is in an archive, and may not list {path}, which is outside it")
        if not (path.is_file() or path.is_dir()):
            raise FovealError(f"{config.path} lists {path}, which does not exist")
    return {split: [Source.at(path) for path in paths] for split, paths in listed.items()}


def _config_beside(source: Source, has_frames: bool) -> Path | None:
    """In the folder; or above it, for one split of a data set."""
    named = [
        source.root / name
        for name in source.files(YAML_SUFFIXES)
        if source.is_file or Path(name).stem.lower() == "config"
    ]
    if has_frames and source.is_file:
        named.append(source.root / "config.yaml")
    if has_frames and not source.confined and (source.is_file or split_named(source.root.resolve().name)):
        named.append(source.root.resolve().parent / "config.yaml")
    for path in filter(Path.is_file, named):
        try:
            if is_mesh_config(document := read_yaml(path)) and (has_frames or "projection" in document):
                return path
        except FovealError:
            if has_frames:  # otherwise it may be any other program's file
                raise
    return None


def _times(triples: list[Triple]) -> Rows:
    """Each frame's place in its video, where image9 comes before image10. IDs of one length are in order as text."""
    names = [os.path.splitext(os.path.basename(triple.image))[0] for triple in triples]
    if len(set(map(len, names))) == 1:
        return np.arange(len(names))
    padded = [re.sub("[0-9]+", lambda number: number[0].zfill(20), name) for name in names]
    return np.argsort(np.argsort(padded, kind="stable"))


def _split(places: list[Source], config: MeshConfig | None, name: str) -> Split:
    keys = config.splits[CONFIG_SPLITS[name]].keys if config else {}
    sources: list[Triple | Example] = []
    times: list[int] = []
    for place in places:
        if place.is_file:
            sources += [Example(record, keys) for record in tfrecord.records(place.root / place.names[0])]
            times += range(len(times), len(sources))
        elif _holds_triples(place):
            sources += (triples := _triples(place, config))
            times += (len(times) + _times(triples)).tolist()
        else:
            raise FovealError(f"{place.root} holds no image<ID> file with its lens<ID>.yaml")
    rows = np.arange(len(sources))
    # Neighbouring frames of a video are near twins, so validation takes them in runs: of ten or more, if it has room.
    runs = np.array(times, np.int64) // max(np.clip(len(rows) // 20, 1, 10), min(len(rows) // 40, 25))
    first_rows = np.unique(runs, return_index=True)[1]
    return Split(Frames(sources, config), np.zeros(len(rows), np.int32), rows, first_rows[runs])


def _are_strays(places: Places, source: Source) -> bool:
    """TFRecords hold anything. A few among more files of samples, with no mesh's config, are another tool's copy."""
    records = [place for parts in places.values() for place in parts if place.is_file]
    samples = {*picture_suffixes(), *SKETCH_READERS, BITMAPS, ".p"} - {".json", ".csv", ".tsv"}
    if not 0 < len(records) < source.count(samples) or _config_beside(source, has_frames=False):
        return False
    example = records[0].root / records[0].names[0]
    warn(f"{source.root}: ignoring TFRecords such as {example.name}; if they hold frames, name their config.yaml")
    return True


def read(source: Source, options: ReadOptions) -> Dataset | None:
    places = _found_places(source)
    if not options.config and _are_strays(places, source):
        return None
    own = None if options.config and places else _config_beside(source, bool(places))
    if not places and not own:
        return None
    path = options.config or own
    config = read_config(path, [*map(str, options.classes or ())] or None) if path else None
    if config and own and source.is_file and suffix_of(source.names[0]) in YAML_SUFFIXES:
        source = Source.at(source.root)
        places = _found_places(source)
    if config and own and own.parent == source.root and not source.is_file:
        listed = [path for paths in _listed_paths(config).values() for path in paths]
        if not places or any(path.exists() for path in listed):
            places = _listed_places(config, source.confined)
    if not places:
        raise FovealError(f"{path} has no frames beside it, and lists none under dataset")
    if options.classes and not config:
        raise FovealError("choosing classes needs the config.yaml that names them")

    splits = {name: _split(places[name], config, name) for name in CONFIG_SPLITS if name in places}
    in_records = any(place.is_file for parts in places.values() for place in parts)
    classes = classes_of(config.flavours.label if config else None)
    return Dataset("mesh", f"Visual Mesh {'TFRecords' if in_records else 'frames'}", classes, splits)
