"""Builds csrc/ into one extension, with each kernel compiled once per instruction set."""

import os
import platform
import re
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# csrc/ also builds alone, with make, so its flags live there.
SETTINGS = dict(re.findall(r"^(\w+) = (.*)$", Path("csrc/flags.mk").read_text(encoding="utf-8"), re.MULTILINE))
FLAGS = ["-g0", "-fvisibility=hidden", *SETTINGS["FLAGS"].split()]
X86_TARGETS = {target: SETTINGS[target].split() for target in SETTINGS["X86_TARGETS"].split()}

# A universal Python would build for both of macOS's processors at once, but each needs its own set of kernels.
if sys.platform == "darwin":
    os.environ.setdefault("ARCHFLAGS", f"-arch {platform.machine()}")

SOURCES = sorted(Path("csrc").rglob("*.c"))
HEADERS = sorted(Path("csrc").rglob("*.h"))


class BuildKernels(build_ext):
    def build_extension(self, extension: Extension) -> None:
        jobs = [(source, "baseline", FLAGS) for source in SOURCES]
        if "x86_64" in os.environ.get("ARCHFLAGS", sysconfig.get_platform()):
            kernels = [source for source in SOURCES if "FV_KERNEL(" in source.read_text(encoding="utf-8")]
            for target, flags in X86_TARGETS.items():
                jobs += [(source, target, [*FLAGS, *flags, f"-DFV_TARGET={target}"]) for source in kernels]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            extension.extra_objects = list(pool.map(lambda job: self.compile_if_stale(*job), jobs))
        super().build_extension(extension)

    def compile_if_stale(self, source: Path, target: str, flags: list[str]) -> str:
        folder = str(Path(self.build_temp, target))
        (built,) = self.compiler.object_filenames([str(source)], output_dir=folder)
        inputs = [source, *(header for header in HEADERS if header.parent.name in ("core", source.parent.name))]
        if self.force or not os.path.exists(built) or os.path.getmtime(built) < max(map(os.path.getmtime, inputs)):
            self.compiler.compile([str(source)], output_dir=folder, extra_postargs=flags)
        return built


native = Extension(
    "foveal.kernels._native",
    ["pysrc/foveal/kernels/_native.pyx"],
    include_dirs=["csrc", numpy.get_include()],
    define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
    depends=[str(path) for path in SOURCES + HEADERS],
    libraries=["m", "pthread"],
    extra_compile_args=["-O1", "-g0"],  # the bindings are glue, and slow to optimise
)
setup(ext_modules=cythonize([native], build_dir="build"), cmdclass={"build_ext": BuildKernels})
