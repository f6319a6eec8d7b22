"""What a second thread gains on large batches, beside what two separate processes gain on the same machine.

The target is 1.7 times one thread's speed, or nine tenths of the two processes'.
"""

import multiprocessing
import time
from functools import partial

import numpy as np

from foveal import kernels

SECONDS, ROUNDS = 0.3, 3


def workloads():
    rng = np.random.default_rng(0)
    small, large = rng.integers(0, 256, (4096, 32, 32, 3), np.uint8), rng.random((128, 225, 225), np.float32)
    turn, ranges = [[0.98, 0.17, -2], [-0.17, 0.98, 3]], kernels.PictureAugmentation(rotation=15, brightness=0.2)
    calls = {
        "local contrast, 32×32 RGB": partial(kernels.local_contrast, small),
        "local contrast, 225×225": partial(kernels.local_contrast, large),
        "warp, 32×32 RGB": partial(kernels.warp, small, np.tile(turn, (len(small), 1, 1))),
        "warp, 225×225": partial(kernels.warp, large, np.tile(turn, (len(large), 1, 1))),
        "fused batch, 32×32": partial(kernels.picture_batch, small, np.arange(len(small)), ranges),
    }
    return {name: partial(call, out=call()) for name, call in calls.items()}


def calls_per_second(name, threads):
    kernels.set_threads(threads)
    count, start = 0, time.perf_counter()
    while time.perf_counter() - start < SECONDS:
        WORK[name]()
        count += 1
    return count / (time.perf_counter() - start)


WORK = workloads()

if __name__ == "__main__":
    print("| work | two threads | two processes | target met |\n| --- | --- | --- | --- |")
    with multiprocessing.get_context("fork").Pool(2) as pool:
        for name in WORK:
            rounds = [
                (
                    calls_per_second(name, 1),
                    calls_per_second(name, 2),
                    sum(pool.starmap(calls_per_second, [(name, 1)] * 2, 1)),
                )
                for _ in range(ROUNDS)
            ]
            one, threads, processes = np.max(rounds, axis=0)
            met = threads >= 1.7 * one or threads >= 0.9 * processes
            print(f"| {name} | {threads / one:.2f}× | {processes / one:.2f}× | {'yes' if met else 'no'} |")
