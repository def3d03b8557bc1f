"""Python threads for work that releases the GIL."""

import functools
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

S = TypeVar("S")
T = TypeVar("T")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def slices(stop: int, size: int, start: int = 0) -> list[slice]:
    """The range from `start` to `stop`, in pieces of `size`."""
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


def ahead(results: Iterator[T], count: int = 1) -> Iterator[T]:
    """Keep `count` of JAX's results under way, so that the host and the devices work together."""
    started = deque(islice(results, count))
    for result in results:
        started.append(result)
        yield started.popleft()
    yield from started


def parallel_map(function: Callable[[S], T], tasks: Sequence[S], threads: int = CORES) -> list[T]:
    """`map` on up to `threads` threads. The calling thread works too, so a busy pool cannot block.

    An error stops all threads. If several tasks fail, the error of the earliest is raised.
    """
    if min(threads, len(tasks)) <= 1:
        return list(map(function, tasks))
    results: dict[int, T] = {}
    errors: dict[int, BaseException] = {}
    queue = enumerate(tasks)

    def work() -> None:
        for i, task in queue:
            try:
                results[i] = function(task)
            except BaseException as error:
                errors[i] = error
            if errors:
                return

    helpers = [_pool(os.getpid()).submit(work) for _ in range(min(threads, len(tasks)) - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    del function, queue  # a cancelled helper holds `work` until the pool comes to it
    if errors:
        raise errors[min(errors)]
    return [results.pop(i) for i in range(len(tasks))]


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each `process`, since threads do not survive a fork."""
    return ThreadPoolExecutor(CORES, "spdjax")
