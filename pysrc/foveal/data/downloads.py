"""Getting public data sets from their makers."""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from urllib.parse import quote

import pooch
import requests

from foveal.classes import Classes
from foveal.data.archives import unpack
from foveal.data.source import is_litter
from foveal.errors import FovealError
from foveal.progress import bar, say

TIMEOUT = 60  # seconds of silence
BLOCK = 1 << 16


@dataclass(frozen=True)
class Origin:
    """`archives` maps each file under `address` to its checksum. A set without any has a file for each of `words`."""

    address: str
    terms: str
    archives: Mapping[str, str] = field(default_factory=dict)
    words: str = ""


ORIGINS = {
    "gtsrb": Origin(
        "https://sid.erda.dk/public/archives/daaeac0d7ce1152aea9b61d9f1e19370/",
        "GTSRB is free to use. Cite Stallkamp, Schlipsing, Salmen and Igel, IJCNN 2011.",
        {
            "GTSRB_Final_Training_Images.zip": "md5:f33fd80ac59bff73c82d25ab499e03a3",
            "GTSRB_Final_Test_Images.zip": "md5:c7e4e6327067d32654124b0fe9e82185",
            "GTSRB_Final_Test_GT.zip": "md5:fe31e9c9270bbcd7b84b7f21a9d9d9e5",
        },
    ),
    "quickdraw": Origin(
        "https://storage.googleapis.com/quickdraw_dataset/full/simplified/",
        "The Quick, Draw! data is made available by Google under CC BY 4.0.",
        words="https://raw.githubusercontent.com/googlecreativelab/quickdraw-dataset/master/categories.txt",
    ),
    "tuberlin": Origin(
        "https://cybertron.cg.tu-berlin.de/eitz/projects/classifysketch/",
        "The TU-Berlin sketches are under CC BY 4.0. Cite Eitz, Hays and Alexa, SIGGRAPH 2012.",
        {"sketches_svg.zip": "md5:aa7d8ae9c8bf5f5cb6d28cee9741737c"},
    ),
}


def download(name: str, out: Path, words: Sequence[str] | None, per_word: int | None, mirror: str | None) -> None:
    """`out` is filled only once all has come. Until then whole files wait, hidden, for the next try to build on."""
    if name not in ORIGINS:
        raise FovealError(f"foveal can download {', '.join(ORIGINS)}, but not {name!r}")
    origin, folder = ORIGINS[name], out.resolve()
    if origin.archives and (words is not None or per_word is not None):
        raise FovealError(f"{name} comes whole; choose from it when training, with --classes and --per-class")
    if per_word is not None and per_word < 1:
        raise FovealError(f"the cap on each word must be 1 or more, not {per_word}")
    _check_free(out)
    say(origin.terms)
    pooch.get_logger().setLevel("WARNING")
    address = f"{mirror.rstrip('/')}/" if mirror else origin.address
    waiting = folder.with_name(f".{folder.name}.downloading")
    if folder.exists() and not waiting.exists():
        waiting = folder / waiting.name  # it may be a disk of its own
    fetch = partial(_fetch, folder=waiting / f"{name}-{per_word or 'all'}")

    if origin.archives:
        files = [fetch(address + file, file, checksum) for file, checksum in origin.archives.items()]
    else:
        chosen = _words(fetch(address + "categories.txt" if mirror else origin.words, "categories.txt"), words)
        files = []
        with bar("words", len(chosen), unit="word") as progress:
            for word in chosen:
                files.append(fetch(f"{address}{quote(word)}.ndjson", f"{word}.ndjson", lines=per_word))
                progress.update()

    # After a failure the files go back to waiting, before the scratch folder is deleted.
    with tempfile.TemporaryDirectory(dir=waiting) as scratch, ExitStack() as undo:

        def move(source: Path, target: Path) -> None:
            undo.callback(shutil.move, shutil.move(source, target), source)

        (whole := Path(scratch, "whole")).mkdir()
        for file in files:
            if origin.archives:
                say(f"Unpacking {file.name}")
                unpack(file, whole)
            else:
                move(file, whole / file.name)
        (whole / "TERMS.txt").write_text(f"{origin.terms}\nFrom {origin.address}\n")
        _check_free(out)
        if folder.exists():  # a mount point cannot be replaced, nor can a folder with litter in it
            for entry in list(whole.iterdir()):
                move(entry, folder / entry.name)
        else:
            whole.rename(folder)
        undo.pop_all()
    shutil.rmtree(waiting)


def _check_free(out: Path) -> None:
    if out.exists() and not (out.is_dir() and all(map(is_litter, os.listdir(out)))):
        raise FovealError(f"{out} already exists; choose another --out")


def _words(listing: Path, wanted: Sequence[str] | None) -> list[str]:
    known = tuple(filter(None, map(str.strip, listing.read_text("utf-8-sig", "replace").splitlines())))
    # Each becomes a file's name.
    if not known or not all(re.fullmatch(r"\w[\w -]{0,99}", word) for word in known):
        listing.unlink()
        raise FovealError(f"the server's {listing.name} is not a list of words")
    return list(known) if wanted is None else [known[i] for i in Classes(known).choose(wanted, "Quick, Draw!")]


def _fetch(url: str, name: str, checksum: str | None = None, *, folder: Path, lines: int | None = None) -> Path:
    """Pooch skips a file that it already has, and keeps a new one only if it is whole and matches the checksum."""

    def transfer(url: str, path: str, _pooch: object) -> None:
        with requests.get(url, stream=True, timeout=TIMEOUT) as response, open(path, "wb") as file:
            response.raise_for_status()
            if response.headers.get("Content-Type", "").startswith("text/html"):
                raise FovealError("the server sent a web page instead")
            if not (checksum or response.raw.chunked or "Content-Length" in response.headers):
                raise FovealError("the server does not say where the file ends, so a cut-off one would go unnoticed")
            size = 0 if lines else int(response.headers.get("Content-Length", 0))  # to a bar, 0 is unknown
            # With a cap, the rest of the file is never asked for.
            pieces = islice(response.iter_lines(BLOCK), lines) if lines else response.iter_content(BLOCK)
            with bar(name, size, unit="B", unit_scale=True) as progress:
                for piece in pieces:
                    progress.update(file.write(piece + b"\n" if lines else piece))
            file.flush()
            os.fsync(file.fileno())

    try:
        return Path(pooch.retrieve(url, checksum, name, folder, downloader=transfer))
    except requests.HTTPError as error:
        cause = f"the server answered {error.response.status_code} {error.response.reason}"
    except requests.exceptions.ChunkedEncodingError:
        cause = "the connection broke; run the command again to go on"
    except (requests.RequestException, ValueError) as error:
        cause = str(error)
    raise FovealError(f"{url}: {cause}")
