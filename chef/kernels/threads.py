"""Work shared between the calling thread and workers that outlive the call."""

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

_MOST_WORKERS = 63


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def share(work: Callable[[], None], threads: int) -> None:
    """Calls `work` on up to `threads` threads. Each call must go on until nothing is left."""
    futures = []
    try:
        for number in range(min(threads - 1, _MOST_WORKERS)):
            futures.append(_worker(number).submit(work))
    except RuntimeError:
        pass  # No thread can start, as when Python exits: the caller does all the work.
    try:
        work()
    finally:
        errors = [future.exception() for future in futures if not future.cancel()]
    for error in errors:
        if error is not None:
            raise error


@functools.cache
def _worker(number: int) -> "ThreadPoolExecutor":
    """One thread each, so that the same threads, with their scratch memory, work every time."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(1, f"tflchef-{number}")


# A forked child inherits the executors, but none of their threads.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_worker.cache_clear)
