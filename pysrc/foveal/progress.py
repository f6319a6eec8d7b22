"""Messages and progress bars, on stderr. Raising the level of the "foveal" logger silences both."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm


class _AboveBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), file=sys.stderr)


_log = logging.getLogger("foveal")
_log.addHandler(_AboveBars())
_log.propagate = False
if _log.level == logging.NOTSET:
    _log.setLevel(logging.INFO)

say = _log.info
warn = _log.warning


@contextmanager
def silenced(wanted: bool) -> Iterator[None]:
    level = _log.level
    _log.setLevel(logging.ERROR if wanted else level)
    try:
        yield
    finally:
        _log.setLevel(level)


def bar(title: str, total: int, **options: Any) -> "tqdm[Any]":
    """A bar that shows only on a terminal, and only for work that takes a while."""
    hidden = None if _log.isEnabledFor(logging.INFO) else True
    return tqdm(desc=title, total=total, disable=hidden, leave=False, delay=0.5, dynamic_ncols=True, **options)
