"""The setting for work on a whole model."""

import contextlib
from collections.abc import Iterator

from chef.collector import collector_paused
from chef.errors import ChefError, printable


@contextlib.contextmanager
def bulk_work(name: str) -> Iterator[None]:
    """The collector pauses, and a lack of memory is an error that gives this name."""
    try:
        with collector_paused():
            yield
    except MemoryError:
        raise ChefError(f"{printable(name)}: there is not enough memory for this") from None
