"""File names, and the system's complaints about them."""

import contextlib
import os
from collections.abc import Iterator

from chef.errors import ChefError, printable, quoted

StrPath = str | os.PathLike[str]


def checked(path: object) -> str:
    """A caller's path as text."""
    if not isinstance(path, str | os.PathLike):
        raise ChefError(f"a path is needed, not {type(path).__name__}")
    text = os.fsdecode(path)
    with contextlib.suppress(UnicodeError):
        if b"\0" not in os.fsencode(text):
            return text
    raise ChefError(f"{quoted(text)} is not a file name")


def stem(path: str) -> str:
    """A file's name without its folder and extension."""
    return os.path.splitext(os.path.basename(path))[0]


@contextlib.contextmanager
def reporting(path: StrPath) -> Iterator[None]:
    """Turn the system's complaint about a file into a ChefError that names it."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise ChefError(f"{printable(os.fspath(path))}: {error.strerror or error}") from None
