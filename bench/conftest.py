"""Times foveal beside its peers with pytest-benchmark, and prints each ratio against its target.

A benchmark calls `race(work, contender, function, target=...)` once. Contenders for the same work form one row.
"""

import os
from collections import defaultdict
from pathlib import Path

import cv2
import pytest
import torch

from foveal import kernels

SECONDS = defaultdict(dict)
TARGETS = {}


def use_threads(count):
    kernels.set_threads(count)
    torch.set_num_threads(count)
    cv2.setNumThreads(count)


@pytest.fixture
def race(benchmark):
    def run(work, contender, function, *, target, items=1, threads=1):
        use_threads(threads)
        function()  # compilation and first-touch page faults are not what is compared
        benchmark.group = work
        benchmark(function)
        SECONDS[work][contender] = benchmark.stats.stats.min / items
        TARGETS[work] = target

    return run


@pytest.fixture(scope="session")
def data():
    if "FOVEAL_DATA" not in os.environ:
        pytest.skip("needs FOVEAL_DATA")
    return Path(os.environ["FOVEAL_DATA"])


def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    write(f"\nBest time per item, on {kernels.instruction_set()}\n")
    write("| work | foveal, µs | fastest peer, µs | ratio | target |\n| --- | --- | --- | --- | --- |")
    for work, seconds in SECONDS.items():
        ours = seconds.pop("foveal", None)
        if ours and seconds:
            peer = min(seconds, key=seconds.get)
            ratio, target = seconds[peer] / ours, TARGETS[work]
            goal = f"{target:g}×" + (" (missed)" if ratio < target else "")
            write(f"| {work} | {ours * 1e6:,.2f} | {seconds[peer] * 1e6:,.2f} ({peer}) | {ratio:.1f}× | {goal} |")
