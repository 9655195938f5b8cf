"""Reading files, and remembering which ones were read."""

import contextlib
import mmap
import os
import re
from collections.abc import Iterator
from contextvars import ContextVar

from chef.errors import ChefError
from chef.files.paths import StrPath, checked, reporting

Bytes = bytes | memoryview

# A mapping holds a file descriptor, which thousands of small models would run out of.
_LARGE = 1 << 20

_PACKINGS = (
    (rb"\x1f\x8b\x08", "a gzip", "gunzip"),
    (rb"BZh\d1AY&SY", "a bzip2", "bunzip2"),
    (rb"\xfd7zXZ\0", "an xz", "unxz"),
    (rb"\x28\xb5\x2f\xfd", "a Zstandard", "unzstd"),
    (rb"7z\xbc\xaf", "a 7-Zip", "7z x"),
    (rb".{256}\0ustar", "a tar", "tar xf"),
)
_ANY_PACKING = b"|".join(b"(%s)" % magic for magic, _, _ in _PACKINGS)

_mapping = ContextVar("mapping", default=False)
# Each watcher's paths by inode, the outermost first.
_watchers: ContextVar[tuple[dict[int, str], ...]] = ContextVar("watchers", default=())


@contextlib.contextmanager
def mapping(wanted: bool = True) -> Iterator[None]:
    """Map large files instead of copying them, for work whose results do not outlive it."""
    token = _mapping.set(wanted or _mapping.get())
    try:
        yield
    finally:
        _mapping.reset(token)


@contextlib.contextmanager
def watching() -> Iterator[dict[int, str]]:
    """Note the path of each file that is read, so that no output replaces an input."""
    paths: dict[int, str] = {}
    token = _watchers.set((*_watchers.get(), paths))
    try:
        yield paths
    finally:
        _watchers.reset(token)


def was_read(path: str) -> bool:
    """Whether this file, under any of its names, was read while watching."""
    with contextlib.suppress(OSError):
        inode = os.stat(path).st_ino
        known = (paths[inode] for paths in _watchers.get() if inode in paths)
        return os.path.isfile(path) and any(os.path.samefile(path, other) for other in known)
    return False


def note_read(path: str) -> None:
    """For a file that was opened elsewhere, as standard input is."""
    with contextlib.suppress(OSError):
        for paths in _watchers.get():
            paths[os.stat(path).st_ino] = path


def read(path: StrPath) -> memoryview:
    """A file's bytes, read-only."""
    name = checked(path)
    with reporting(name), open(name, "rb") as file:
        status = os.fstat(file.fileno())
        for paths in _watchers.get():
            paths[status.st_ino] = name
        if status.st_size < _LARGE:
            return memoryview(file.read())
        if _mapping.get():
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        import numpy as np

        # NumPy asks for huge pages, which fill several times as fast as those of `bytes`.
        data = np.empty(status.st_size, np.uint8).data
        return data[: file.readinto(data)].toreadonly()


def head(path: str, count: int) -> bytes:
    """How a file starts, or nothing if it is no readable plain file. This is not noted as read."""
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb", buffering=0) as file:
                return file.read(count)
    return b""


def refuse_packaging(data: Bytes, name: str) -> None:
    """Name what people often have in place of the file itself."""
    start = bytes(data[:512])
    if start.startswith(b"version https://git-lfs"):
        raise ChefError(f"{name}: this is a Git LFS pointer, not the file; run `git lfs pull`")
    if found := re.match(_ANY_PACKING, start, re.DOTALL):
        _, kind, tool = _PACKINGS[(found.lastindex or 1) - 1]
        raise ChefError(f"{name}: this is {kind} file; unpack it first, with {tool}")
