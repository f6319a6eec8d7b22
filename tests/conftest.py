import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

import foveal
from foveal import kernels

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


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
