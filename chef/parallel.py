"""Spread independent jobs over processes, keeping their order."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable, Generator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from chef.errors import ChefError
from chef.kernels.threads import usable_cores

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# Fewer small jobs than this are done before a second process has started.
_WORTH_A_PROCESS = 64
_SECONDS_TO_TIDY_UP = 2


def mapped(
    work: Callable[[_Item], _Result], items: Sequence[_Item], jobs: int | None
) -> Generator[_Result, None, None]:
    """`jobs` defaults to the usable cores, if there are enough items to repay them.

    The workers end when the generator is closed, or when this process dies.
    """
    if jobs is None:
        jobs = min(usable_cores(), len(items) // _WORTH_A_PROCESS)
    jobs = min(jobs, len(items))
    if jobs <= 1:
        yield from map(work, items)
        return
    import multiprocessing

    # The first job imports what all of them need, once, before the workers are forked.
    yield work(items[0])
    size = max(1, min(32, len(items) // (8 * jobs)))
    batches = [range(at, min(at + size, len(items))) for at in range(1, len(items), size)]
    workers = {}
    try:
        for _ in batches[:jobs]:
            ours, theirs = multiprocessing.Pipe()
            worker = multiprocessing.Process(target=_serve, args=(work, items, theirs))
            worker.start()
            workers[ours] = worker
            theirs.close()
        yield from _gathered(list(workers), batches)
    finally:
        for worker in workers.values():
            worker.terminate()
        for connection, worker in workers.items():
            worker.join(_SECONDS_TO_TIDY_UP)
            worker.kill()
            connection.close()


def _gathered(idle: list[Any], batches: list[range]) -> Generator[Any, None, None]:
    from multiprocessing.connection import wait

    waiting = batches[::-1]
    busy: dict[Any, range] = {}
    done: dict[range, list[Any] | Exception] = {}
    for batch in batches:
        try:
            while True:
                while idle and waiting:
                    connection = idle.pop()
                    busy[connection] = waiting.pop()
                    connection.send(busy[connection])
                if batch in done:
                    break
                idle = list(wait(busy))
                done |= {busy.pop(connection): connection.recv() for connection in idle}
        except (EOFError, OSError):
            raise ChefError(
                "a worker process was killed, perhaps for lack of memory; try -j 1"
            ) from None
        results = done.pop(batch)
        if isinstance(results, Exception):
            raise results
        yield from results


def _serve(work: Callable[[Any], Any], items: Sequence[Any], connection: Connection) -> None:
    import threading

    # Ctrl-C reaches the whole group; the parent then ends us, by a signal that lets us tidy up.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        while True:
            batch = connection.recv()
            try:
                results: list[Any] | Exception = [work(items[i]) for i in batch]
            except Exception as error:
                results = error
            connection.send(results)
    except (EOFError, OSError):
        return


def _end_with_parent() -> None:
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
