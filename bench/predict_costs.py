"""What prediction costs beyond the network: a cold start, a single call, and a large folder.

Usage: python bench/predict_costs.py MODEL PICTURE [COUNT], with a 32×32 RGB picture.
The folder is COUNT links to it.
"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

DRAWING = [[[(37 * i + 91 * k) % 256 for i in range(9)], [(23 * i + 57 * k) % 256 for i in range(9)]] for k in range(5)]


def command(*arguments: str) -> str:
    """The least of each figure for a whole `foveal predict`."""
    runs: list[tuple[float, float, float]] = []
    while not runs or sum(run[0] for run in runs) < 2:
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "foveal", "predict", *arguments], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("foveal predict failed")
        runs.append((time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    return "{:.2f} s, {:.2f} s of processor time, {:.0f} MB".format(*map(min, zip(*runs, strict=True)))


def single_call(name: str, picture: str) -> str:
    # Imported last, since a child's peak memory counts that of the parent that it was forked from.
    from bare_onnx import on_one_thread

    import foveal
    from foveal.data.pixels import as_pixels

    foveal.set_threads(1)
    model = foveal.load(name, "cpu")
    bare = on_one_thread(model.session.content)
    if model.kind == "sketch":
        sample, feeds = DRAWING, model.input.feeds(foveal.Drawings.from_strokes([DRAWING]))
    else:
        feeds = {"image": (sample := as_pixels(picture))[None]}
    calls = (lambda: model.predict(sample), lambda: bare.run(None, feeds))
    rounds = [[min(timeit.repeat(call, number=1, repeat=100)) for call in calls] for _ in range(20)]
    ours, theirs = (1e6 * min(times) for times in zip(*rounds, strict=True))
    return f"{ours:.1f} µs, {ours - theirs:+.1f} µs beside a bare ONNX Runtime call"


def main(model: str, picture: str, count: str = "100000") -> None:
    print("cold start:", command(model, picture))
    with tempfile.TemporaryDirectory() as folder:
        for number in range(int(count)):
            Path(folder, f"{number}{Path(picture).suffix}").symlink_to(os.path.abspath(picture))
        print(f"{int(count):,} pictures:", command(model, folder))
    print("a single call:", single_call(model, picture))


if __name__ == "__main__":
    main(*sys.argv[1:])
