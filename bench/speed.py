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
from matplotlib import rc_context
from matplotlib.figure import Figure
from speed_tables import FLOOR, NAMES, Race, tables

from foveal import kernels

ROOT = Path(__file__).parents[1]
PAGE, PLOT, RESULTS = ROOT / "docs/speed.md", ROOT / "docs/images/speed.svg", ROOT / "build/bench"
LIBRARIES = {"OpenCV": "opencv-python-headless", "torch": "torch", "ONNX Runtime": "onnxruntime", "NumPy": "numpy"}

# Otherwise glibc hands large arrays back to the system or not by its own recent history, and a peer's page faults can
# cost it ten times its work.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**32)}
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

# The plot's rows. Each shows every race whose work starts so.
FEATURES = {
    "rasterise": "rasterising drawings",
    "read": "reading drawings",
    "simplify": "simplifying drawings",
    "fused batch": "augmented batch of pictures",
    "local contrast": "local contrast",
    "blur": "blur",
    "warp": "warp",
    "resize": "resize",
    ("luma", "standardize", "jitter"): "luma, standardize, jitter",
    ("focal", "seeker"): "focal and seeker losses",
    "a step": "training step, pictures and sketches",
    "frame": "Visual Mesh frame",
    "training step": "Visual Mesh training step",
    ("a sign", "a drawing"): "one answer, int8",
    "SIFT": "SIFT descriptors",
}


def measure(name, widest):
    held = {} if name == widest else HELD_TO[name]
    ignored = [f"--ignore=bench/{file}" for file in NO_SWITCH if held]
    command = [sys.executable, "-m", "pytest", "bench", f"--races={RESULTS / name}.json", *ignored]
    # torch.compile's cache does not tell instruction sets apart, and code that was made for another crashes.
    own = {"FOVEAL_SIMD": name, "TORCHINDUCTOR_CACHE_DIR": str(RESULTS / f"compiled-{name}")}
    subprocess.run(command, cwd=ROOT, env={**os.environ, **KEEP_MEMORY, **held, **own}, check=True)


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


def plot(runs):
    figure = Figure((7.5, 1.3 + 0.32 * len(FEATURES)), layout="constrained")
    axes = figure.subplots()
    for i, ((name, races), colour) in enumerate(zip(runs.items(), ("#1f6fb2", "#e08a1e"), strict=False)):
        offset = 0.34 * (i - (len(runs) - 1) / 2)
        dots = [(r.ratio, y + offset) for y, start in enumerate(FEATURES) for r in races if r.work.startswith(start)]
        axes.scatter(
            *zip(*dots, strict=True), s=22, color=colour, alpha=0.65, linewidths=0, label=NAMES[name], zorder=3
        )
    for y in range(0, len(FEATURES), 2):
        axes.axhspan(y - 0.5, y + 0.5, color="#f2f2f2", linewidth=0, zorder=0)
    axes.axvline(1, color="#444444", linewidth=1)
    axes.axvline(FLOOR, color="#444444", linewidth=0.8, linestyle=":")
    axes.set(xscale="log", ylim=(len(FEATURES) - 0.5, -0.5))
    limits, ticks = axes.get_xlim(), [0.25, 0.5, 1, 2, 4, 8, 16, 32, 64]
    axes.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    axes.set(xlim=limits, xlabel="times as fast as the fastest peer; a dot for each size and format")
    axes.set_yticks(range(len(FEATURES)), FEATURES.values())
    axes.minorticks_off()
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=len(runs), frameon=False)
    return figure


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
    with rc_context({"svg.hashsalt": "foveal"}):
        plot(runs).savefig(PLOT, metadata={"Date": None})


if __name__ == "__main__":
    main()
