"""Work shared between the calling thread and a pool that outlives the call."""

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

_MOST_HELPERS = 63


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def share(work: Callable[[], None], threads: int) -> None:
    """Calls `work` on up to `threads` threads. Each call must go on until nothing is left."""
    helpers = []
    try:
        for _ in range(min(threads - 1, _MOST_HELPERS)):
            helpers.append(_pool().submit(work))
    except RuntimeError:
        pass  # No thread can start, as when Python exits: the caller does all the work.
    try:
        work()
    finally:
        errors = [helper.exception() for helper in helpers if not helper.cancel()]
    for error in errors:
        if error is not None:
            raise error


@functools.cache
def _pool() -> "ThreadPoolExecutor":
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_MOST_HELPERS, "tflchef")


# A forked child inherits the pool, but none of its threads.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
