"""How starting and feeding a run grow with its data, up to ten times quickdraw and ten times GTSRB.

Usage: python bench/scale.py [drawings] [pictures] [--busy] [--whole], with the data under FOVEAL_DATA. It needs Linux,
and 4 GB for the copies and their cache.

Each size is trained twice by the default command, with an empty cache and then a full one, and cut off. A start lasts
from the launch of Python to the first step. The second run draws its first 200,000 samples without the network, which
maps the cache as the first minute of a real run would, and then trains for a few seconds.

--busy times that training in CPU seconds on one thread, for a machine that has other work. --whole adds a complete run
of one epoch on the largest size, with a small network and small inputs.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

DATA = Path(os.environ["FOVEAL_DATA"])
CHILD = Path(__file__).with_name("scale_child.py")
COPIES = (2, 5, 10)
SMALLEST = {"drawings": "{model: doodle-small, size: 16, batch_size: 2048}", "pictures": "{model: small, size: 8}"}


def add_drawings(folder: Path, copy: int) -> None:
    for source in DATA.glob("quickdraw/train/*.ndjson"):
        with open(folder / source.name, "ab") as file:
            file.write(source.read_bytes())


def add_pictures(folder: Path, copy: int) -> None:
    """Real files and not links, each copy with track numbers of its own."""
    for source in DATA.glob("gtsrb/Final_Training/Images/*/"):
        (folder / source.name).mkdir(exist_ok=True)
        for file in sorted(source.glob("*.ppm")):
            (folder / source.name / f"{copy:03}{file.name[3:]}").write_bytes(file.read_bytes())


SETS = {"drawings": (add_drawings, 507_000), "pictures": (add_pictures, 39_209)}


def private_bytes(pid: int) -> int:
    """Of a process and its workers: the memory that no file backs, and that the system cannot simply drop."""

    def own(pid: object) -> int:
        return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0]) * 1024

    with suppress(OSError, IndexError):  # one has just ended
        children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")).split()
        # Until a child has started its own program, it shows its parent's memory.
        workers = [child for child in children if "foveal.data.workers" in Path(f"/proc/{child}/cmdline").read_text()]
        return sum(map(own, [pid, *workers]))
    return 0


def train(data: Path, mode: str, *options: object) -> tuple[list[dict[str, float]], float]:
    """The child's marks, timed from its launch, and its peak private memory in GB."""
    arguments = [mode, "train", data, "--out", data.with_name("run"), "--overwrite", "--device", "cpu", *options]
    environment = os.environ | {"FOVEAL_CACHE": str(data.with_name("cache"))}
    environment |= {"FOVEAL_THREADS": "1"} if mode == "busy" else {}
    command, launched, peak = [sys.executable, CHILD, *map(str, arguments)], time.monotonic(), 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as child:
        while child.poll() is None:
            peak = max(peak, private_bytes(child.pid))
            time.sleep(0.05)
        if child.returncode:
            sys.exit(f"training on {data} failed")
        marks = [{"wall": time.monotonic()}] if mode == "whole" else json.loads(child.stdout.read())
    return [mark | {"wall": mark["wall"] - launched} for mark in marks], peak / 1e9


def measure(data: Path, samples: int, is_busy: bool) -> None:
    shutil.rmtree(data.with_name("cache"), ignore_errors=True)
    (_, first), first_peak = train(data, "start")
    (imported, second, drawn, warm, end), second_peak = train(data, "busy" if is_busy else "steady")
    seconds = end["seconds"] - warm["seconds"]
    cells = (
        f"{samples:,} {data.name}",
        *(f"{mark['wall']:.1f} ({mark['cpu']:.1f})" for mark in (first, second, imported)),
        f"{max(first_peak, second_peak):.2f}",
        f"{sum(file.stat().st_size for file in data.with_name('cache').rglob('*')) / 1e9:.2f}",
        f"{drawn['waiting']:.1f}",
        f"{seconds / (end['samples'] - warm['samples']) * 1e6:.0f}",
        f"{(end['waiting'] - warm['waiting']) / seconds:.1%}",
    )
    print("|", " | ".join(cells), "|", flush=True)


def whole_run(data: Path) -> str:
    (config := data.with_name("smallest.yaml")).write_text(SMALLEST[data.name])
    (end,), peak = train(data, "whole", "--config", config, "--epochs", 1)
    return f"One whole epoch of {data.name}: {end['wall']:.0f} s, and {peak:.2f} GB of private memory"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--busy", action="store_true")
    parser.add_argument("--whole", action="store_true")
    options, wholes = parser.parse_args(), []
    print("| data | first start, s (CPU s) | second start | imports | private GB | cache GB ", end="")
    print("| first 200,000 drawn, s | µs a sample | waiting |\n" + "| --- " * 9 + "|", flush=True)
    for name in options.sets or SETS:
        with tempfile.TemporaryDirectory() as scratch:
            (data := Path(scratch, name)).mkdir()
            add, samples = SETS[name]
            for copy in range(max(COPIES)):
                add(data, copy)
                if copy + 1 in COPIES:
                    os.sync()  # or writing the copies would be charged to the first start
                    measure(data, samples * (copy + 1), options.busy)
            wholes += [whole_run(data)] if options.whole else []
    print("", *wholes, sep="\n")


if __name__ == "__main__":
    main()
