"""Shares a loader's reading and repacking between threads. Both release the GIL."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_MOST_THREADS = 8
BYTES_IN_A_READ = 1 << 21

Item = TypeVar("Item")


def for_each(work: Callable[[Item], object], items: Sequence[Item]) -> None:
    count = min(len(os.sched_getaffinity(0)), _MOST_THREADS, len(items))

    def take_share(index: int) -> None:
        for item in items[len(items) * index // count : len(items) * (index + 1) // count]:
            work(item)

    with ThreadPoolExecutor(max(count - 1, 1)) as threads:
        others = threads.map(take_share, range(1, count))
        if items:
            take_share(0)
        list(others)
