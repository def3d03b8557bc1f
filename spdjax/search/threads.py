"""Python threads for work that releases the GIL."""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

S = TypeVar("S")
T = TypeVar("T")


def parallel_map(function: Callable[[S], T], tasks: Sequence[S], threads: int) -> list[T]:
    """`map` on up to `threads` threads. The caller is one, so it never waits for a busy pool."""
    results: dict[int, T] = {}
    queue = enumerate(tasks)

    def work() -> None:
        for i, task in queue:
            results[i] = function(task)

    helpers = [_pool(os.getpid()).submit(work) for _ in range(min(threads, len(tasks)) - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    del function, queue  # a cancelled helper holds `work` until the pool comes to it
    return [results.pop(i) for i in range(len(tasks))]


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each `process`, since threads do not survive a fork."""
    return ThreadPoolExecutor(os.cpu_count(), "spdjax-search")
