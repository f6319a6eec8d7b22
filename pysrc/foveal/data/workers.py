"""Worker processes, for decoding that threads cannot share. Run as a script, this is one of them."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, cast

from foveal.errors import FovealError


@contextmanager
def in_processes[T, U](function: Callable[[T], U]) -> Iterator[Callable[[T], U]]:
    """`function`, run in a process of each calling thread's own, for work that is mostly Python.

    multiprocessing would run the user's script again, and its workers would outlive a killed parent. These end
    when their input does.
    """
    mine = threading.local()
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}

    def call(item: T) -> U:
        if not hasattr(mine, "worker"):
            command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
            # In a group of its own, Ctrl-C does not reach it.
            worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, process_group=0)
            mine.worker = workers.enter_context(worker)
        try:
            _send((function, item), mine.worker.stdin)
            return cast(U, pickle.load(mine.worker.stdout))
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            with suppress(BrokenPipeError):
                mine.worker.stdin.close()
            raise FovealError("a process that was reading the data has died; FOVEAL_THREADS=1 uses none") from None

    with ExitStack() as workers:
        yield call


def _send(message: object, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a decoder may print
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            work, argument = pickle.load(sys.stdin.buffer)
            _send(work(argument), answers)
