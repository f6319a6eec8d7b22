"""Mapping on threads, in order and in constant memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from foveal import kernels

MOST_THREADS = 16  # one thread stores all their results, and could not keep up with more


def in_threads[T, U](function: Callable[[T], U], items: Iterable[T], most: int = MOST_THREADS) -> Generator[U]:
    """`map`, on as many threads as foveal may use."""
    threads = min(kernels.threads(), most)
    return (function(item) for item in items) if threads == 1 else ahead(function, items, threads)


def ahead[T, U](function: Callable[[T], U], items: Iterable[T], threads: int = 1) -> Generator[U]:
    """`map`, on other threads. They stay only a little ahead of the caller, so memory does not grow with the items."""
    pool, pending = ThreadPoolExecutor(threads), deque[Future[U]]()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
