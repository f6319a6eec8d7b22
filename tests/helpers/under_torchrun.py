"""What each of test_processes.py's two processes does. Starting them is slow, so one start serves every test.

Usage: torchrun ... under_torchrun.py FOLDER DEVICE, where FOLDER holds the data and jobs.json.
"""

import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from unittest import mock

from torch import distributed

import foveal
from foveal.cli import main
from foveal.training import loop, processes
from foveal.training.steps import Stepper

os.chdir(sys.argv[1])
device, rank, jobs = sys.argv[2], processes.rank(), json.loads(Path("jobs.json").read_text())
notes = {"written": [], "rows": [], "errors": []}


def train(name, out=None, **options):
    data, config = jobs[name]
    foveal.train(data, f"runs/{out or name}", config=config | options.pop("config", {}), device=device, **options)
    distributed.barrier()


def command(out):
    data, config = jobs["pictures"]
    Path(file := f"pictures{rank}.yaml").write_text(json.dumps(config))
    return ["train", data, "--out", f"runs/{out}", "--config", file, "--device", device]


def note_writing(event, arguments):
    if event == "open" and "runs" in str(arguments[0]) and arguments[2] & (os.O_WRONLY | os.O_RDWR):
        notes["written"].append(Path(arguments[0]).name)


def noted_orders(*arguments, orders=loop._orders):
    for order in orders(*arguments):
        notes["rows"] += order.rows.tolist() if order.epoch == 1 else []
        yield order


def at_step(wanted, mishap):
    def step(self, batch, number, take=Stepper.__call__):
        if number == wanted:
            mishap()
        take(self, batch, number)

    return mock.patch.object(Stepper, "__call__", step)


sys.addaudithook(note_writing)
with mock.patch.object(loop, "_orders", noted_orders):
    main(command("pictures"), standalone_mode=False)
for name in ("mesh", "seeker", "dropout"):
    train(name)

for config in ({"seed": rank}, {"batch_size": 2}):
    try:
        train("dropout", "refused", config=config)
    except foveal.FovealError as error:
        notes["errors"].append(str(error))

loop.SAVE_EVERY = 0
with suppress(KeyboardInterrupt), at_step(2, mock.Mock(side_effect=KeyboardInterrupt)):
    train("dropout", "resumed")
distributed.barrier()
train("dropout", "resumed", resume=True)

Path(f"notes{rank}.json").write_text(json.dumps(notes))
signal.signal(signal.SIGTERM, signal.SIG_IGN if device == "cpu" else signal.SIG_DFL)  # so that it notices for itself
with at_step(3, lambda: rank == 1 and os.kill(os.getpid(), signal.SIGKILL)):
    main(command("killed"))
