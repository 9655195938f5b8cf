"""Reading files without copying them, and writing them whole or not at all."""

import contextlib
import mmap
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import BinaryIO

from chef.errors import ChefError, printable

StrPath = str | os.PathLike[str]
Bytes = bytes | memoryview
Content = Bytes | Iterable[Bytes] | Callable[[BinaryIO], object]
"""A file's bytes, its pieces in order, or a function that writes them."""

# A mapping holds a file descriptor, which thousands of small models would run out of.
_MAP_FROM = 1 << 20


@contextlib.contextmanager
def reporting(path: StrPath) -> Iterator[None]:
    """Turn the system's complaint about a file into a ChefError that names it."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise ChefError(f"{printable(os.fspath(path))}: {error.strerror or error}") from None


def stem(path: str) -> str:
    """A file's name without its folder and extension."""
    return os.path.splitext(os.path.basename(path))[0]


def read(path: StrPath) -> memoryview:
    """A file's bytes; large files are mapped."""
    with reporting(path), open(path, "rb", buffering=0) as file:
        if os.fstat(file.fileno()).st_size < _MAP_FROM:
            return memoryview(file.read())
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def refuse_lfs_pointer(data: Bytes, name: str) -> None:
    if bytes(data[:64]).startswith(b"version https://git-lfs"):
        raise ChefError(f"{name}: this is a Git LFS pointer, not the file; run `git lfs pull`")


def write(files: Mapping[str, Content]) -> None:
    """Write all the files, then put them in place together: a failure changes none of them."""
    staged: list[tuple[str, str, str]] = []
    try:
        for path, content in files.items():
            with reporting(path):
                _stage(path, content, staged)
        for path, temporary, target in staged:
            with reporting(path):
                os.replace(temporary, target)
    except BaseException:
        for _, temporary, _ in staged:
            with contextlib.suppress(OSError):
                os.unlink(temporary)
        raise


def emit(content: Content, file: BinaryIO) -> None:
    if callable(content):
        content(file)
    else:
        file.writelines([content] if isinstance(content, bytes | memoryview) else content)


def _stage(path: str, content: Content, staged: list[tuple[str, str, str]]) -> None:
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    if mode is not None and not stat.S_ISREG(mode):
        # A pipe or device such as /dev/stdout must be written to, never replaced.
        with open(path, "wb") as file:
            emit(content, file)
        return
    target = os.path.realpath(path) if os.path.islink(path) else path
    temporary = os.path.join(os.path.dirname(target), f".{os.urandom(6).hex()}.tmp")
    staged.append((path, temporary, target))
    with open(temporary, "xb") as file:
        if mode is not None:
            os.chmod(temporary, stat.S_IMODE(mode))
        emit(content, file)
