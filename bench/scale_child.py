"""foveal's command line, as scale.py runs it: python bench/scale_child.py start|steady|busy|whole ARGUMENT...

Unless the run is whole, it is cut off and prints its marks as JSON. The first is made after the imports, and another
at each save. The loop saves before its first step, where `start` ends, and then whenever SAVE_EVERY has passed. So
the other marks come after drawing samples without the network, after warming up, and after steady training.
"""

import json
import os
import sys
import time
from types import SimpleNamespace

from foveal.cli import main
from foveal.training import loop, pipeline, run  # noqa: F401  (pipeline, so that it counts among the imports)

DRAWN_FIRST, WARM_SECONDS, STEADY_SECONDS = 200_000, 1, 5


def clock():
    return {"wall": time.monotonic(), "cpu": sum(os.times()[:4])}


def save(folder, checkpoint, save=run.save):
    save(folder, checkpoint)
    progress = checkpoint.progress
    samples = progress.step * progress.recipe["batch_size"]
    marks.append(clock() | {"samples": samples, "seconds": progress.seconds, "waiting": progress.waiting})
    loop.SAVE_EVERY = {2: 1e9, 3: WARM_SECONDS}.get(len(marks), STEADY_SECONDS)
    if len(marks) == (2 if mode == "start" else 5):
        print(json.dumps(marks), flush=True)
        os._exit(0)


def step(stepper, batch, number, step=loop.Stepper.__call__):
    if len(marks) > 2:
        step(stepper, batch, number)
    elif (number + 1) * len(batch.target) >= DRAWN_FIRST:
        loop.SAVE_EVERY = 0


if __name__ == "__main__":
    marks, mode = [clock()], sys.argv.pop(1)
    if mode != "whole":
        run.save, loop.Stepper.__call__ = save, step
    if mode == "busy":
        loop.time = SimpleNamespace(monotonic=time.process_time)
    main()
