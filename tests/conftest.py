import os
from pathlib import Path

import pytest
from hypothesis import settings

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
