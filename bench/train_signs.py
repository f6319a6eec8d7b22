"""Whole training commands on GTSRB beside the plain baselines: wall clock, every core, foveal's cache cold.

Usage: python bench/train_signs.py [RUN ...], with the data under FOVEAL_DATA. By default it makes every run.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

GTSRB = Path(os.environ["FOVEAL_DATA"], "gtsrb")
FEW = 20


def copy_few(folder: Path) -> Path:
    """FEW training pictures of each class: a random frame from each of its tracks in turn."""
    rng = np.random.default_rng(0)
    for source in sorted(GTSRB.glob("Final_Training/Images/*/")):
        names = sorted({file.name[:5] for file in source.glob("*.ppm")})
        tracks = [list(rng.permutation(sorted(source.glob(f"{name}_*.ppm")))) for name in rng.permutation(names)]
        (folder / source.name).mkdir(parents=True)
        for i in range(FEW):
            shutil.copy(tracks[i % len(tracks)].pop(), folder / source.name)
    return folder


def measure(command: list[object], scratch: Path) -> tuple[str, float, float]:
    """Test accuracy, seconds and peak memory in GB."""
    environment = os.environ | {"FOVEAL_CACHE": tempfile.mkdtemp(dir=scratch), "PYTHONWARNINGS": "ignore"}
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.PIPE, env=environment) as process:
        printed = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    peak = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    return re.search(r"test: accuracy (\S+%)", printed)[1], time.perf_counter() - start, peak


def main(scratch: Path) -> None:
    plain, train = [Path(__file__).with_name("plain_signs.py"), GTSRB], ["-m", "foveal", "train", "--out"]
    runs = {
        "plain-small": [*plain, "small", scratch / "small.onnx"],
        "quick": [*train, scratch / "quick", GTSRB, "--effort", "quick"],
        "plain-large": [*plain, "large", scratch / "large.onnx"],
        "standard": [*train, scratch / "standard", GTSRB],
        "few": [*train, scratch / "few", copy_few(scratch / "pictures"), "--test", GTSRB],
    }
    print("| run | test accuracy | seconds | peak memory, GB |\n| --- | --- | --- | --- |", flush=True)
    for name in sys.argv[1:] or runs:
        print("| {} | {} | {:.0f} | {:.1f} |".format(name, *measure(runs[name], scratch)), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
