"""Writing files whole or not at all."""

import contextlib
import os
import stat
import sys
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import BinaryIO

from chef.errors import ChefError, printable
from chef.files.guards import lock, uninterrupted
from chef.files.paths import checked, reporting
from chef.files.reading import Bytes

Content = Bytes | Iterable[Bytes] | Callable[[BinaryIO], object] | None
"""A file's bytes, its pieces in order, a function that writes them, or None to remove it."""

_MOST_LINKS = 40


def write(files: Mapping[str, Content]) -> None:
    """Write all the files, then put them in place together: a failure changes none of them."""
    drafts: dict[str, _Draft] = {}
    try:
        for path, content in files.items():
            with reporting(checked(path)):
                if content is None:
                    continue
                if is_stream(path):
                    descriptor = _descriptor(path)
                    with open(path if descriptor is None else os.dup(descriptor), "wb") as file:
                        emit(content, file)
                else:
                    refuse_read_only(path)
                    drafts[path] = _Draft(path)
                    drafts[path].fill(content)
        with uninterrupted() if len(files) > 1 else contextlib.nullcontext():
            for path, content in files.items():
                with reporting(path):
                    if content is None:
                        os.unlink(path)
                    elif path in drafts:
                        drafts[path].put_in_place()
    finally:
        for draft in drafts.values():
            draft.close()


def emit(content: Content, file: BinaryIO) -> None:
    if callable(content):
        content(file)
    elif content is not None:
        file.writelines([content] if isinstance(content, bytes | memoryview) else content)


def is_stream(path: str) -> bool:
    """A pipe, a device or an open descriptor is written to, and never replaced."""
    return _descriptor(path) is not None or (os.path.exists(path) and not os.path.isfile(path))


def refuse_read_only(path: str) -> None:
    """Renaming over a file would ignore its protection."""
    with contextlib.suppress(FileNotFoundError):
        if not os.stat(path).st_mode & 0o222 or not os.access(path, os.W_OK):
            raise ChefError(f"{printable(path)} is read-only")


def _descriptor(path: str) -> int | None:
    """The number behind a name such as /dev/stdout. Opening it anew would erase a `>>` log."""
    for _ in range(_MOST_LINKS):
        folder, name = os.path.split(path)
        if name.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(name) if os.path.exists(path) else None
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None


class _Draft:
    """A file's next content, beside it.

    Its name follows from the file's, so the next run finds what a killed one left. A lock tells
    such a leftover from the draft of a run that is still at work.
    """

    def __init__(self, path: str) -> None:
        self._target = os.path.realpath(path) if os.path.islink(path) else path
        folder, name = os.path.split(self._target)
        self._path = os.path.join(folder, f".tflchef-{zlib.crc32(os.fsencode(name)):08x}.tmp")
        self._file: BinaryIO | None = None

    def fill(self, content: Content) -> None:
        while self._file is None or not self._holds(self._file):
            self.close()
            if os.path.lexists(self._path):
                self._clear_leftover()
            with contextlib.suppress(FileExistsError):
                # In one step, so that no signal finds the file made but not yet known.
                vars(self).update(zip(["_file"], map(open, [self._path], ["xb"])))
            if self._file:
                lock(self._file.fileno())
        with contextlib.suppress(FileNotFoundError):
            os.chmod(self._path, stat.S_IMODE(os.stat(self._target).st_mode))
        emit(content, self._file)
        self._file.flush()

    def put_in_place(self) -> None:
        if sys.platform == "win32" and self._file:
            self._file.close()  # Windows does not rename open files
        os.replace(self._path, self._target)

    def close(self) -> None:
        if self._file:
            with contextlib.suppress(OSError), contextlib.closing(self._file):
                if self._file.closed or self._holds(self._file):
                    os.unlink(self._path)
            self._file = None

    def _clear_leftover(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            if not stat.S_ISREG(os.lstat(self._path).st_mode):
                raise ChefError(f"{printable(self._path)} is in the way; remove it")
            with open(self._path, "rb") as other:
                lock(other.fileno())
                abandoned = self._holds(other)
                if sys.platform == "win32":
                    other.close()
                if abandoned:
                    os.unlink(self._path)

    def _holds(self, file: BinaryIO) -> bool:
        """Whether the draft's name still means this open file."""
        try:
            return os.path.samestat(os.fstat(file.fileno()), os.lstat(self._path))
        except FileNotFoundError:
            return False
