"""File names, and the system's complaints about them."""

import contextlib
import os
from collections.abc import Iterator

from chef.errors import ChefError, printable, quoted

StrPath = str | os.PathLike[str]

_LONGEST_PATH = 4096


def checked(path: object) -> str:
    """A caller's path as text."""
    if not isinstance(path, (str, os.PathLike)):
        raise ChefError(f"a path is needed, not {type(path).__name__}")
    text = os.fsdecode(path)
    try:
        if b"\0" not in os.fsencode(text):
            return text
    except UnicodeError:
        pass
    raise ChefError(f"{quoted(text)} is not a file name")


def split_member(path: str) -> tuple[str, str | None]:
    """The two parts of BUNDLE:MEMBER. A file that has the colon in its own name comes first."""
    if ":" in path and not os.path.lexists(path):
        for colon in reversed([at for at, c in enumerate(path[:_LONGEST_PATH]) if c == ":"]):
            if os.path.isfile(path[:colon]):
                return path[:colon], path[colon + 1 :]
    return path, None


def stem(path: str) -> str:
    """A file's or member's name without its folder and extension."""
    return os.path.splitext(os.path.basename(split_member(path)[1] or path))[0]


@contextlib.contextmanager
def reporting(path: StrPath) -> Iterator[None]:
    """Turn the system's complaint about a file into a ChefError that names it."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise ChefError(f"{printable(os.fspath(path))}: {error.strerror or error}") from None
