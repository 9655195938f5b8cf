"""The members of a zip file that is in memory. Uncompressed ones are views of it."""

import contextlib
import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

from chef.errors import ChefError, quoted

LOCAL_HEADER_SIZE = 30


class Zip:
    """Errors start with `name`, and call the file a `kind`. It unpacks `max_bytes` at most."""

    def __init__(self, data: memoryview, name: str, max_bytes: int, kind: str = "zip") -> None:
        self._data, self._name, self._kind = data, name, kind
        self._bytes_left = max_bytes
        with self._reporting():
            self._archive = zipfile.ZipFile(_Reader(data))
        self.entries = self._archive.infolist()

    def head(self, entry: zipfile.ZipInfo, count: int) -> bytes:
        with self._reporting(), self._open(entry) as member:
            return bytes(member.read(count))

    def content(self, entry: zipfile.ZipInfo) -> memoryview:
        """The bytes, for a caller that has a checksum of its own."""
        with self._reporting():
            if entry.compress_type == zipfile.ZIP_STORED:
                lengths = struct.unpack_from("<HH", self._data, entry.header_offset + 26)
                start = entry.header_offset + LOCAL_HEADER_SIZE + sum(lengths)
                return self._data[start : start + entry.file_size]
            self._bytes_left -= entry.file_size
            if self._bytes_left < 0:
                raise ChefError(f"{self._name} unpacks to more than --max-bytes allows")
            with self._open(entry) as member:
                return memoryview(member.read(entry.file_size))

    def checked_content(self, entry: zipfile.ZipInfo) -> memoryview:
        data = self.content(entry)
        if zlib.crc32(data) != entry.CRC:
            raise ChefError(f"{self._name}: the entry {quoted(entry.filename)} is damaged")
        return data

    def _open(self, entry: zipfile.ZipInfo) -> Any:
        if entry.flag_bits & 1:
            raise ChefError(f"{self._name}: the entry {quoted(entry.filename)} is encrypted")
        return self._archive.open(entry)

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (ChefError, MemoryError):
            raise
        except Exception:  # zipfile passes on whatever its decompressors raise
            raise ChefError(f"{self._name}: this is not a whole {self._kind} file") from None


class _Reader(io.RawIOBase):
    """Like BytesIO, which would copy the whole file."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._position = data, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, len(self._data))[whence])
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        rest = self._data[self._position :]
        piece = bytes(rest if size is None or size < 0 else rest[:size])
        self._position += len(piece)
        return piece
