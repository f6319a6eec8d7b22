"""Times foveal beside its peers with pytest-benchmark, and prints the ratios. speed.py makes docs/speed.md of them.

A benchmark calls `race(work, contender, function, target=...)` once. Contenders for the same work and `size` are
compared, with any whose times are `recorded`. One named "memory" only moves the work's bytes, which shows
when no ratio of 2 is possible.
"""

import ctypes
import os
import platform
import time
from pathlib import Path

import cv2
import msgspec
import pytest
import torch
from speed_tables import Race, tables

from foveal import kernels

RACES = {}
SECONDS_EACH, SHORTEST_ROUND, LEAST_ROUNDS = 0.05, 2e-5, 4
HOPELESS = 3  # a peer that starts this many times slower than another is not given every round


def use_threads(count):
    kernels.set_threads(count)
    torch.set_num_threads(count)
    cv2.setNumThreads(count)


def seconds_for(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


@pytest.fixture
def race(benchmark, request):
    def run(work, contender, function, *, target, items=1, threads=1, size="", recorded=()):
        use_threads(threads)
        entry = RACES.setdefault((work, size), Race(request.path.stem, request.module.__doc__, work, size, target))
        entry.seconds.update(recorded)
        function()  # compilation and first-touch page faults are not what is compared
        once = seconds_for(function)
        iterations = max(round(SHORTEST_ROUND / once), 1)
        hopeless = contender != "foveal" and entry.peers and once / items > HOPELESS * min(entry.peers.values())
        rounds = max(round(SECONDS_EACH / once / iterations), 1 if hopeless else LEAST_ROUNDS)
        benchmark.group = f"{work} {size}"
        benchmark.pedantic(function, rounds=rounds, iterations=iterations)
        entry.seconds[contender] = min(benchmark.stats.stats.min, once) / items

    return run


@pytest.fixture(scope="session")
def data():
    if "FOVEAL_DATA" not in os.environ:
        pytest.skip("needs FOVEAL_DATA")
    return Path(os.environ["FOVEAL_DATA"])


def pytest_configure():
    """Left alone, glibc returns large arrays to the system or not by its own recent history, and a peer's page faults
    can cost it ten times its work."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, -1)  # never
        mallopt(mmap_max, 0)


def pytest_addoption(parser):
    parser.addoption("--races", type=Path, help="a JSON file to write every contender's best time to")


def pytest_terminal_summary(terminalreporter, config):
    races = [race for race in RACES.values() if "foveal" in race.seconds and race.peers]
    if config.getoption("races"):
        config.getoption("races").write_bytes(msgspec.json.encode(races))
    else:
        terminalreporter.write_line("\n" + tables({kernels.instruction_set(): races}))
