"""Spread independent jobs over processes, keeping their order."""

import signal
from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

from chef.errors import ChefError
from chef.kernels.threads import usable_cores

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# Fewer small jobs than this are done before a second process has started.
_WORTH_A_PROCESS = 64


def mapped(
    work: Callable[[_Item], _Result], items: Sequence[_Item], jobs: int | None
) -> Generator[_Result, None, None]:
    """`jobs` defaults to the usable cores, if there are enough items to repay them."""
    if jobs is None:
        jobs = min(usable_cores(), len(items) // _WORTH_A_PROCESS)
    if min(jobs, len(items)) <= 1:
        yield from map(work, items)
        return
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    # The first job imports what all of them need, once, before the workers are forked.
    yield work(items[0])
    # On Ctrl-C the workers finish the few jobs in hand, so that none leaves a file half done.
    pool = ProcessPoolExecutor(jobs, None, signal.signal, (signal.SIGINT, signal.SIG_IGN))
    try:
        yield from pool.map(work, items[1:], chunksize=max(1, min(32, len(items) // (8 * jobs))))
    except BrokenExecutor:
        raise ChefError(
            "a worker process was killed, perhaps for lack of memory; try -j 1"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)
