"""The threads that kernels use: our own workers, which outlive a call, and those of BLAS."""

import functools
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

_MOST_WORKERS = 63

_Result = TypeVar("_Result")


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


def with_blas_threads(count: int, call: Callable[..., _Result]) -> Callable[..., _Result]:
    """`call`, during which BLAS has so many threads."""

    def governed(*arguments: Any) -> _Result:
        blas = _blas()
        blas.enter(count)
        try:
            return call(*arguments)
        finally:
            blas.leave()

    return governed


class _Blas:
    """BLAS has one setting for the whole process, so the last call to leave puts it back."""

    def __init__(self) -> None:
        from threadpoolctl import ThreadpoolController

        self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
        self._lock = threading.Lock()
        self._calls = 0
        self._before: dict[Any, int] = {}

    def enter(self, count: int) -> None:
        with self._lock:
            self._calls += 1
            for library in self._libraries:
                if (present := library.get_num_threads()) != count:
                    self._before.setdefault(library, present)
                    library.set_num_threads(count)

    def leave(self) -> None:
        with self._lock:
            self._calls -= 1
            while self._before and not self._calls:
                library, count = self._before.popitem()
                library.set_num_threads(count)


_blas = functools.cache(_Blas)

# A forked child inherits the executors and the lock, but none of the threads that serve them.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_worker.cache_clear)
    os.register_at_fork(after_in_child=_blas.cache_clear)
