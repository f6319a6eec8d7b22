"""Runs every snippet of the README and docs/, and each example in --help, on small stand-ins and for one epoch.

A page's snippets run in order in one folder. A new file that a snippet needs goes in STAND_INS, and a command that
cannot run here in NOT_RUN, with the reason.
"""

import contextlib
import json
import re
import shlex
import shutil
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from command_line import command
from markdown_it import MarkdownIt
from PIL import Image, ImageDraw

import foveal
from foveal.cli import main
from foveal.mesh import Camera
from foveal.mesh.config import read_config
from foveal.training import pipeline
from foveal.yaml_files import read_yaml

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
DOCUMENTED_ADDRESS = "http://127.0.0.1:8000/"
SVG = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 99 99"><path d="M9 9 L90 90 L9 90"/></svg>'
WORDS = ["cat", "house", "tree"]

NOT_RUN = {
    r"torchrun .*": "tests/training/test_processes.py runs foveal train under it",
    r"bench/on_gpu": "it needs a GPU",
    r"make (demo|test)": ".ci/run runs these",
    r"make -C csrc|cc -Icsrc program\.c .*": ".ci/portability builds the library and links programs with it",
    r"(make -C examples/c|build/examples/classify|python examples/c/replay\.py) .*": "tests/ports runs these",
    r"(micromamba create|npm install|python -m http\.server) .*": ".ci/ports installs these, and serves the page",
    r"python -m build|(auditwheel|cibuildwheel) .*": ".ci/packaging runs these, as far as it can without Docker",
    r"(sudo apt-get|git archive|scp|python/bin/python -m venv|source|pip install) .*": "these set up another machine",
}


def signs():
    """GTSRB's files for Yield and Stop, as its three archives hold them."""
    rng, header = np.random.default_rng(0), "Filename;Roi.X1;ClassId\n"
    training, test = {}, {}
    for number, folder in ((n, f"Final_Training/Images/{n:05}") for n in (13, 14)):
        names = [f"{track:05}_{frame:05}.ppm" for track in range(4) for frame in (0, 29)]
        training |= {f"{folder}/{name}": b"P6 8 8 255\n" + rng.bytes(192) for name in names}
        training[f"{folder}/GT-{number:05}.csv"] = (header + "".join(f"{name};0;{number}\n" for name in names)).encode()
        test[f"Final_Test/Images/{number - 13:05}.ppm"] = b"P6 8 8 255\n" + rng.bytes(192)
    return training, test, {"GT-final_test.csv": (header + "00000.ppm;0;13\n00001.ppm;0;14\n").encode()}


def write_signs(path, _):
    for name, content in (member for archive in signs() for member in archive.items()):
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content)


def write_picture(path, _):
    ImageDraw.Draw(picture := Image.new("RGB", (90, 80), "white")).circle((40, 40), 30, None, "black", 3)
    picture.save(path)


def write_frames(path, desk):
    """Two frames of each split of CamVid."""
    source = desk.fixture("real_data")("camvid")
    for split in ("training", "validation", "testing"):
        (path / split).mkdir(parents=True)
        for lens in sorted((source / split).glob("lens*"))[:2]:
            for file in (source / split).glob(f"*{lens.stem.removeprefix('lens')}.*"):
                shutil.copy(file, path / split)
    shutil.copy(source / "config.yaml", path)


def trained_on(data, path, desk):
    foveal.train(desk.stand_in(data), path, effort="quick")


def copied(pattern, path, desk):
    shutil.copy(next(desk.fixture("real_data")("visualmesh/example").glob(pattern)), path)


STAND_INS = {
    "gtsrb": write_signs,
    "my-pictures": lambda path, desk: desk.fixture("write_folders")(path, *desk.fixture("shapes")(4)),
    "quickdraw": lambda path, desk: desk.fixture("write_doodles")(path, WORDS, 6),
    "camvid": write_frames,
    "frames": write_frames,
    "runs/signs": partial(trained_on, "gtsrb"),
    "runs/mine": partial(trained_on, "my-pictures"),
    "runs/doodles": partial(trained_on, "quickdraw"),
    "photo.jpg": write_picture,
    "my-cat.png": write_picture,
    "my-cat.svg": lambda path, _: path.write_text(SVG),
    "test_simplified.csv": lambda path, _: path.write_text('key_id,countrycode,drawing\n1,DE,"[[[0, 9], [0, 9]]]"\n'),
    "model.yaml": partial(copied, "model.yaml"),
    "image0.jpg": partial(copied, "labelled/image*"),
    "lens0.yaml": partial(copied, "labelled/lens*"),
}


class Desk:
    """Where a reader follows one page."""

    def __init__(self, fixture, stack):
        self.fixture, self.stack, self.names, self.address = fixture, stack, {}, None

    def stand_in(self, name):
        if not (path := self.fixture("stand_ins") / name).exists():
            path.parent.mkdir(exist_ok=True)
            STAND_INS[name](path, self)
        return path

    def prepare(self, text):
        """Supplies the files that `text` reads, and points it at the server that the page has started."""
        read = re.sub(r"(--out |out=|download[ (])\S+", "", text)
        for name in STAND_INS:
            if re.search(rf"""[\s"'@]{re.escape(name)}([\s"'/]|$)""", read) and not Path(name).exists():
                (shutil.copytree if self.stand_in(name).is_dir() else shutil.copy)(self.stand_in(name), name)
        for address in re.findall(r"https?://\S+", text):
            assert self.address and address.startswith(DOCUMENTED_ADDRESS), "snippets may call only foveal serve"
        return text.replace(DOCUMENTED_ADDRESS, self.address or "")

    def sh(self, script):
        for line in script.replace("\\\n", " ").splitlines():
            words = shlex.split(line, comments=True)
            if not words or any(re.fullmatch(pattern, " ".join(words)) for pattern in NOT_RUN):
                continue
            program, *arguments = shlex.split(self.prepare(shlex.join(words)))
            if words[:2] == ["foveal", "serve"]:
                self.address = self.stack.enter_context(self.fixture("serving")(*arguments[1:]))
            elif program == "foveal":
                result = command(*arguments)
                assert result.exit_code == 0 and result.stdout, f"{line}\n{result.output}"
            else:
                assert program == "curl", f"{line} is neither run nor in NOT_RUN"
                answer = subprocess.run(["curl", "--fail", *arguments], capture_output=True, check=True)
                assert "error" not in json.loads(answer.stdout)

    def python(self, code):
        exec(self.prepare(code), self.names)

    def yaml(self, text):
        (path := Path("snippet.yaml")).write_text(text)
        if "Hoc" in (keys := read_yaml(path)):
            Camera.read(path)
        elif "projection" in keys:
            read_config(path, None)
        else:
            foveal.train(self.stand_in("my-pictures"), config=path)

    def json(self, text):
        json.loads(text)

    def text(self, _):
        """Output or a diagram."""


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    return tmp_path_factory.mktemp("stand-ins")


@pytest.fixture
def desk(request, mirror, write_doodles, tmp_path, monkeypatch):
    mirror.publish("gtsrb", *signs())
    mirror.publish("tuberlin", {f"svg/{word}/{n}.svg": SVG for word in WORDS for n in range(3)})
    write_doodles(mirror.folder, WORDS, 6).joinpath("categories.txt").write_text("\n".join(WORDS))
    settings = pipeline.requested_settings
    monkeypatch.setattr(pipeline, "requested_settings", lambda request: settings(request) | {"epochs": 1})
    monkeypatch.chdir(tmp_path)
    with contextlib.ExitStack() as stack:
        yield Desk(request.getfixturevalue, stack)


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_run(page, desk):
    for block in tokens(page):
        if block.type in ("fence", "code_block"):
            where = f"{page.name}, line {block.map[0] + 1}"
            assert block.info in ("sh", "python", "yaml", "json", "text"), f"{where}: say which language this is"
            print(where)
            getattr(desk, block.info)(block.content)


@pytest.mark.parametrize("name", ["", *main.commands])
def test_help_examples_run(name, desk):
    examples = re.findall(r"^ {4}(foveal .*)", command(*name.split(), "--help").stdout, re.M)
    assert examples
    desk.sh("\n".join(examples))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_prose_names_real_commands_options_and_files(page):
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M)
    for token in (child for block in tokens(page) for child in block.children or ()):
        if (link := token.attrGet("href") or token.attrGet("src")) and "://" not in link:
            assert (page.parent / link.partition("#")[0]).exists(), link
        if token.type != "code_inline":
            continue
        if match := re.match(r"foveal (\w+)|--\w", token.content):
            commands = [main.commands[match[1]]] if match[1] else main.commands.values()
            options = {name for each in commands for option in each.params for name in option.opts}
            assert set(re.findall(r"--[\w-]+", token.content)) <= options | {"--help"}, token.content
        if match := re.match(r"make ([a-z][\w-]*)", token.content):
            assert match[1] in targets
        for path in re.findall(r"(?:bench|examples|tests|\.ci)/[\w/.]*\w(?![\w/])", token.content):
            assert (ROOT / path).exists(), path
