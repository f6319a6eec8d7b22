"""The kernels among other threads and processes."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from foveal import kernels

CHILDREN = """
import multiprocessing
import numpy as np
from foveal import kernels

def work():
    kernels.set_threads(4)
    return kernels.local_contrast(np.random.default_rng(0).random((200, 64, 64), np.float32)).tobytes()

if __name__ == "__main__":
    expected = work()
    for method in ("fork", "forkserver", "spawn"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.apply_async(work).get(60) == expected)
"""


def python(*arguments, **environment):
    return subprocess.run([sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True)


def test_threaded_kernels_run_in_every_kind_of_child(tmp_path):
    (tmp_path / "children.py").write_text(CHILDREN)
    assert python(tmp_path / "children.py").stdout.split() == ["True"] * 3


def test_python_threads_can_call_at_once():
    batches = np.random.default_rng(0).random((8, 50, 40, 40), np.float32)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(kernels.local_contrast, batches))
    np.testing.assert_array_equal(results, [kernels.local_contrast(batch) for batch in batches])


def test_the_extension_links_no_openmp():
    binary = Path(kernels._native.__file__).read_bytes()
    assert not any(name in binary for name in (b"libgomp", b"libomp", b"GOMP_", b"__kmpc"))


@pytest.mark.parametrize("modules", ["torch, foveal.kernels", "foveal.kernels, torch"])
def test_torch_and_the_kernels_work_side_by_side_whichever_comes_first(modules):
    code = f"""import numpy, {modules}
foveal.set_threads(2), torch.set_num_threads(2)
print(torch.from_numpy(foveal.kernels.standardize(numpy.ones((200, 64, 64), "uint8"))).exp().sum().item())"""
    assert python("-c", code).stdout == "819200.0\n"


def test_the_environment_sets_threads_and_instruction_set():
    narrowest = kernels.instruction_sets()[0]
    code = "from foveal import kernels; print(kernels.threads(), kernels.instruction_set())"
    assert python("-c", code, FOVEAL_THREADS="3", FOVEAL_SIMD=narrowest).stdout.split() == ["3", narrowest]


@pytest.mark.parametrize(("name", "value"), [("FOVEAL_THREADS", "many"), ("FOVEAL_SIMD", "mmx")])
def test_a_bad_environment_is_named(name, value):
    error = python("-c", "import foveal.kernels", **{name: value}).stderr.splitlines()[-1]
    assert "FovealError" in error and repr(value) in error
