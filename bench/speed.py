"""Runs every bench_*.py on each instruction set, and rewrites the results in docs/speed.md and the README's plot."""

import argparse
import os
import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import msgspec
from speed_plot import save_plot
from speed_tables import FLOOR, NAMES, Race, tables

from foveal import kernels

ROOT = Path(__file__).parents[1]
PAGE, PLOT, RESULTS = ROOT / "docs/speed.md", ROOT / "docs/images/speed.svg", ROOT / "build/bench"
LIBRARIES = {"OpenCV": "opencv-python-headless", "torch": "torch", "ONNX Runtime": "onnxruntime", "NumPy": "numpy"}

HELD_TO = {
    "avx2": {
        "OPENCV_CPU_DISABLE": "AVX512-SKX,AVX512-CLX",
        "OPENCV_IPP": "avx2",
        "ATEN_CPU_CAPABILITY": "avx2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "NPY_DISABLE_CPU_FEATURES": "X86_V4,AVX512_ICL,AVX512_SPR",
    }
}
NO_SWITCH = ["bench_descriptors.py"]  # foveal's side runs in ONNX Runtime, which cannot be held to an instruction set


def measure(name, widest):
    held = {} if name == widest else HELD_TO[name]
    ignored = [f"--ignore=bench/{file}" for file in NO_SWITCH if held]
    command = [sys.executable, "-m", "pytest", "bench", f"--races={RESULTS / name}.json", *ignored]
    # torch.compile's cache does not tell instruction sets apart, and code that was made for another crashes.
    own = {"FOVEAL_SIMD": name, "TORCHINDUCTOR_CACHE_DIR": str(RESULTS / f"compiled-{name}")}
    subprocess.run(command, cwd=ROOT, env={**os.environ, **held, **own}, check=True)


def processor():
    cpuinfo = Path("/proc/cpuinfo")
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", cpuinfo.read_text() if cpuinfo.exists() else "", re.MULTILINE))
    family = f" (family {fields['cpu family']})" if "cpu family" in fields else ""
    return fields.get("model name", platform.machine()) + family


def summary(runs):
    libraries = ", ".join(f"{name} {version(package)}" for name, package in LIBRARIES.items())
    counts = [
        f"On {NAMES[name]}, {sum(race.ratio >= FLOOR for race in races)} of {len(races)} ratios reach {FLOOR}×, and "
        f"{sum(race.ratio < 1 for race in races)} are below 1×."
        for name, races in runs.items()
    ]
    return "\n".join([f"Measured on one core of an {processor()}, with {libraries}.", *counts])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--again", action="store_true", help="rewrite the page from the last run's times")
    again, widest = parser.parse_args().again, kernels.instruction_sets()[-1]
    RESULTS.mkdir(parents=True, exist_ok=True)
    runs = {}
    for name in [widest, "avx2"] if widest == "avx512" else [widest]:
        if not again:
            measure(name, widest)
        runs[name] = msgspec.json.decode((RESULTS / f"{name}.json").read_bytes(), type=list[Race])
    results = f"{summary(runs)}\n\n{tables(runs)}"
    print(results)
    before, heading, _ = PAGE.read_text(encoding="utf-8").partition("\n## Results\n")
    PAGE.write_text(f"{before}{heading}\n{results}\n", encoding="utf-8")
    save_plot(runs, PLOT)


if __name__ == "__main__":
    main()
