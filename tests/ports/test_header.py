"""foveal.h as the library's manual: all of it compiles, links and is exercised, and its example is true."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[2]
HEADER = ROOT / "csrc/foveal.h"


@pytest.fixture(scope="module")
def functions():
    return set(re.findall(r"\b(fv_\w+)\(", subprocess.check_output(["cc", "-E", HEADER], text=True)))


def test_it_lists_each_subject_that_it_includes():
    text = HEADER.read_text()
    assert set(re.findall(r"^ \* +(\w+/\w+\.h) ", text, re.M)) == set(re.findall(r'#include "(.*)"', text))


def test_every_kernel_is_declared_there_and_checked_across_builds(functions):
    sources, checks = ("".join(map(Path.read_text, ROOT.glob(files))) for files in ("csrc/*/*.c", "tests/c/*.c"))
    kernels = set(re.findall(r"FV_KERNEL\(\s*(fv_(?!_)\w+)", sources))  # fv__ names are private
    assert len(kernels) > 10 and not kernels - functions
    assert not kernels - set(re.findall(r"\w+", checks))


@pytest.mark.parametrize("compiler", ["gcc -std=c11", "g++ -std=c++20"])
def test_its_example_runs_and_every_function_links(functions, compiler, tmp_path):
    example = re.sub(r"^ \*", "", re.search(r"For example.*\n \*\n((?: \* .*\n)+)", HEADER.read_text())[1], flags=re.M)
    (tmp_path / "main.c").write_text(
        f"""#include <stdio.h>
        #include "foveal.h"
        void (*every[])(void) = {{{", ".join(f"(void (*)(void)){name}" for name in functions)}}};
        int main(void) {{
            static uint8_t rgb[480 * 640 * 3];
            if (!fread(rgb, sizeof rgb, 1, stdin)) return 1;
            {example}
            return !fwrite(small, sizeof small, 1, stdout);
        }}"""
    )
    subprocess.run(["make", "-sC", ROOT / "csrc"], check=True)
    flags = ["-pedantic", "-Wall", "-Werror", f"-I{HEADER.parent}", f"-L{ROOT}/build/c", "-lfoveal", "-lm", "-pthread"]
    subprocess.run([*compiler.split(), "main.c", *flags], cwd=tmp_path, check=True)
    picture = Image.fromarray(np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype="u1")).resize((640, 480))
    small = np.frombuffer(subprocess.check_output(tmp_path / "a.out", input=picture.tobytes()), np.uint8)
    np.testing.assert_allclose(small, np.ravel(picture.resize((32, 24), Image.Resampling.BILINEAR)).astype(int), atol=1)
