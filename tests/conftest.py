import contextlib
import dataclasses
import functools
import hashlib
import http.server
import itertools
import json
import os
import shutil
import subprocess
import sys
import threading
import types
import urllib.parse
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

import foveal
from foveal import kernels

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FOVEAL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """Finds a path under FOVEAL_DATA, or skips the test."""

    def find(name):
        root = os.environ.get("FOVEAL_DATA")
        if not root or not Path(root, name).exists():
            pytest.skip(f"needs {name} under FOVEAL_DATA")
        return Path(root, name)

    return find


@pytest.fixture(scope="session")
def golden(real_data):
    """Reads a record of upstream's Visual Mesh engine: what it was given, and the arrays that it gave."""

    def read(name):
        folder = real_data("visualmesh/golden")
        return json.loads((folder / f"{name}.json").read_text()), np.load(folder / f"{name}.npz")

    return read


@pytest.fixture(scope="module", params=kernels.instruction_sets())
def isa(request):
    """Runs a test once on each instruction set that this processor has."""
    before = kernels.instruction_set()
    kernels.set_instruction_set(request.param)
    yield request.param
    kernels.set_instruction_set(before)


@pytest.fixture
def set_threads():
    before = kernels.threads()
    yield kernels.set_threads
    kernels.set_threads(before)


@pytest.fixture(scope="session")
def shapes():
    """Makes small noisy pictures of three shapes, which any working network soon tells apart."""

    def make(per_class, seed=0, size=24):
        rng = np.random.default_rng(seed)
        images, labels = [], []
        for name in ("disc", "ring", "stripe") * per_class:
            y, x = np.indices((size, size)) / size - 0.5 + rng.uniform(-0.08, 0.08, (2, 1, 1))
            inside = {"disc": np.hypot(x, y) < 0.3, "ring": abs(np.hypot(x, y) - 0.3) < 0.07, "stripe": abs(y) < 0.1}
            image = np.where(inside[name][..., None], rng.uniform(150, 255, 3), rng.uniform(0, 90, 3))
            images.append((image + rng.normal(0, 8, image.shape)).clip(0, 255).astype(np.uint8))
            labels.append(name)
        return np.stack(images), labels

    return make


@pytest.fixture(scope="session")
def write_folders():
    """Saves pictures into a folder for each label."""

    def write(root, images, labels, name="{:03}.png"):
        for i, (image, label) in enumerate(zip(images, labels, strict=True)):
            (root / str(label)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(root / str(label) / name.format(i))
        return root

    return write


@pytest.fixture(scope="session")
def shape_folders(tmp_path_factory, shapes, write_folders):
    root = tmp_path_factory.mktemp("shapes")
    write_folders(root / "train", *shapes(20))
    write_folders(root / "test", *shapes(10, seed=1))
    return root


@pytest.fixture(scope="session")
def shape_run(tmp_path_factory, shape_folders, private_cache):
    """A finished picture run. Tests must not change it."""
    return foveal.train(shape_folders, tmp_path_factory.mktemp("run"), effort="quick", epochs=40, device="cpu")


@pytest.fixture(scope="session")
def write_doodles():
    """Saves an ndjson file of shaky drawings for each word. Four words have a shape each, and more repeat them."""
    turn = np.linspace(0, 2 * np.pi, 16)
    outlines = [
        [[np.cos(turn), np.sin(turn)]],
        [[[-1, 1], [-1, 1]], [[-1, 1], [1, -1]]],
        [[[-1, 0, 1, -1], [1, -1, 1, 1]]],
        [[[-1, -0.5, 0, 0.5, 1], [-0.5, 0.5, -0.5, 0.5, -0.5]]],
    ]

    def write(root, words, count, seed=0):
        root.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(seed)
        for word, outline in zip(words, itertools.cycle(outlines)):
            drawings = [
                [rng.normal(np.add(stroke, 1.2) * 100, 6).round().tolist() for stroke in outline] for _ in range(count)
            ]
            records = [json.dumps({"word": word, "drawing": drawing}) + "\n" for drawing in drawings]
            (root / f"{word}.ndjson").write_text("".join(records))
        return root

    return write


@pytest.fixture(scope="session")
def doodle_run(tmp_path_factory, write_doodles, private_cache):
    """A finished sketch run, one of whose names would be markup to a careless page. Tests must not change it."""
    data = write_doodles(tmp_path_factory.mktemp("doodles"), ["circle", "<img src=x onerror=alert(1)>"], 30)
    settings = {"model": "doodle", "size": 32, "batch_size": 16}
    return foveal.train(data, tmp_path_factory.mktemp("run"), epochs=8, config=settings, device="cpu")


@pytest.fixture(scope="session")
def serving():
    """Runs `foveal serve` on a free port for the length of a with block, which gets its address."""

    @contextlib.contextmanager
    def serve(*arguments):
        command = [sys.executable, "-m", "foveal", "serve", *map(str, arguments), "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                address = server.stdout.readline().strip()
                assert address.startswith("http://"), "the server did not start"
                yield address
            finally:
                server.terminate()
        assert server.returncode == 0

    return serve


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    quiet = "gpu", "quic", "background-networking", "component-update", "sync"
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{name}" for name in quiet)]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser):
    """A tab as wide as a phone. A script's error, a blocked resource or an alert fails the test."""
    tab, problems = browser.new_page(viewport={"width": 390, "height": 800}, has_touch=True), []
    tab.on("pageerror", problems.append)
    tab.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    tab.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
    yield tab
    assert not problems and tab.evaluate("document.documentElement.scrollWidth") <= 390
    tab.close()


@pytest.fixture
def mirror(tmp_path_factory, monkeypatch):
    """Stands in for every download's makers. `publish` gives a set its archives; those in `cut` break off halfway."""
    from foveal.data.downloads import ORIGINS

    class Handler(http.server.SimpleHTTPRequestHandler):
        def copyfile(self, source, destination):
            name, content = urllib.parse.unquote(self.path[1:]), source.read()
            state.sent.append(name)
            with contextlib.suppress(ConnectionError):
                destination.write(content[: len(content) // 2] if name in state.cut else content)

        def log_message(self, *arguments):
            pass

    def publish(name, *archives):
        sums = {}
        for file, members in zip(ORIGINS[name].archives, archives, strict=True):
            with zipfile.ZipFile(state.folder / file, "w") as archive:
                for member, content in members.items():
                    archive.writestr(member, content)
            sums[file] = "md5:" + hashlib.md5((state.folder / file).read_bytes()).hexdigest()
        monkeypatch.setitem(ORIGINS, name, dataclasses.replace(ORIGINS[name], archives=sums))

    state = types.SimpleNamespace(folder=tmp_path_factory.mktemp("mirror"), sent=[], cut=set(), publish=publish)
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Handler, directory=state.folder)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        state.address = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.delenv("FOVEAL_MIRROR", raising=False)
        for name, origin in list(ORIGINS.items()):
            local = dataclasses.replace(origin, address=state.address, words=state.address + "categories.txt")
            monkeypatch.setitem(ORIGINS, name, local)
        yield state
        server.shutdown()
