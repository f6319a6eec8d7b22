"""Times foveal beside its peers, and prints the ratios. speed.py makes docs/speed.md of them.

A benchmark calls `race(work, contender, function, target=...)` once. Contenders for the same work and `size` are
compared, with any whose times are `recorded`. One named "memory" only moves the work's bytes, which shows
when no ratio of 2 is possible.

The functions are timed once all are entered, taking short turns. A neighbour on a shared processor can halve its speed
for seconds on end, so contenders that were timed one after the other would not be compared fairly.
"""

import ctypes
import math
import os
import platform
import time
from collections import defaultdict
from pathlib import Path

import cv2
import msgspec
import pytest
import torch
from speed_tables import Race, tables

from foveal import kernels

RACES, ENTRANTS = {}, defaultdict(dict)
LAPS, TURN, SHORTEST_TIMING = 15, 0.01, 2e-5  # the last two in seconds
HOPELESS = 3  # a peer that is this many times slower than another leaves after as many laps


def use_threads(count):
    kernels.set_threads(count)
    torch.set_num_threads(count)
    cv2.setNumThreads(count)


def seconds_for(function, calls=1):
    start = time.perf_counter()
    for _ in range(calls):
        function()
    return (time.perf_counter() - start) / calls


def best_in_turn(function):
    once = seconds_for(function)  # which also fills the caches again
    calls = max(round(SHORTEST_TIMING / once), 1)
    return min(once, *(seconds_for(function, calls) for _ in range(max(round(TURN / once / calls), 1))))


def run_lap(lap):
    for key, entrants in ENTRANTS.items():
        entry = RACES[key]
        for contender, (function, items, threads) in entrants.items():
            if lap >= HOPELESS and entry.peers.get(contender, 0) > HOPELESS * min(entry.peers.values(), default=0):
                continue
            use_threads(threads)
            entry.seconds[contender] = min(best_in_turn(function) / items, entry.seconds.get(contender, math.inf))


@pytest.fixture
def race(request):
    def enter(work, contender, function, *, target, items=1, threads=1, size="", recorded=()):
        use_threads(threads)
        entry = RACES.setdefault((work, size), Race(request.path.stem, request.module.__doc__, work, size, target))
        entry.seconds.update(recorded)
        function()  # compilation and first-touch page faults are not what is compared
        ENTRANTS[entry.key][contender] = function, items, threads

    return enter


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
    # Every race's compiled code stays alive, and past this limit torch would run a peer eagerly.
    torch.compiler.config.recompile_limit = 256
    torch.compiler.config.fail_on_recompile_limit_hit = True


def pytest_addoption(parser):
    parser.addoption("--races", type=Path, help="a JSON file to write every contender's best time to")


def pytest_terminal_summary(terminalreporter, config):
    for lap in range(LAPS):
        run_lap(lap)
    races = [race for race in RACES.values() if "foveal" in race.seconds and race.peers]
    if config.getoption("races"):
        config.getoption("races").write_bytes(msgspec.json.encode(races))
    else:
        terminalreporter.write_line("\n" + tables({kernels.instruction_set(): races}))
