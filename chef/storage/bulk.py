"""The setting for work on a whole model."""

import contextlib
import gc
from collections.abc import Iterator

from chef.errors import ChefError, printable


@contextlib.contextmanager
def bulk_work(name: str) -> Iterator[None]:
    """Building many small objects that form no cycles is much faster without the collector."""
    # Only the thread that found it on may touch it, or another could switch it off for good.
    was_enabled = gc.isenabled()
    try:
        if was_enabled:
            gc.disable()
        yield
    except MemoryError:
        raise ChefError(f"{printable(name)}: there is not enough memory for this") from None
    finally:
        if was_enabled:
            gc.enable()
