"""NumPy's .npy and .npz files: read mapped and without pickle, written deterministically."""

import io
import math
import struct
from collections.abc import Mapping
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from chef import files
from chef.arrays import Array
from chef.errors import ChefError, did_you_mean, printable, quoted
from chef.model.dtypes import bytes_of

if TYPE_CHECKING:
    from zipfile import ZipInfo

_ALIGNMENT = 64
_PIECE = 1 << 24
_LONGEST_KEY = 4096
_MAGIC = b"\x93NUMPY"


def is_npy(data: memoryview) -> bool:
    return data[: len(_MAGIC)] == _MAGIC


def parse_npy(data: memoryview, name: str) -> Array:
    header = io.BytesIO(data[: 1 << 14])
    try:
        wide = np.lib.format.read_magic(header)[0] > 1
        read = np.lib.format.read_array_header_2_0 if wide else np.lib.format.read_array_header_1_0
        shape, transposed, dtype = read(header)
        if dtype.hasobject:
            raise ChefError(f"{name}: it holds pickled objects, which are never loaded")
        flat = np.frombuffer(data, dtype, math.prod(shape), header.tell())
        array = flat.reshape(shape, order="F" if transposed else "C")
    except ChefError:
        raise
    except Exception:  # the header is Python syntax, and fails in as many ways
        files.refuse_packaging(data, name)
        raise ChefError(f"{name}: this is not a whole .npy file") from None
    return array if dtype.isnative else array.astype(dtype.newbyteorder("="))


def npy_payload(data: memoryview) -> memoryview:
    """An .npy file's bytes after its header, which is slow to parse."""
    width = 2 if bytes(data[6:7]) == b"\1" else 4
    return data[8 + width + int.from_bytes(data[8 : 8 + width], "little") :]


def npy_pieces(array: Array) -> list[files.Bytes]:
    """Strings become fixed-width bytes, since objects would need pickle."""
    plain = array.astype(bytes) if array.dtype == object else array
    descr = plain.dtype.str if plain.dtype.isbuiltin < 2 else f"|V{plain.itemsize}"
    text = f"{{'descr': {descr!r}, 'fortran_order': False, 'shape': {plain.shape!r}, }}"
    text += " " * (-(len(_MAGIC) + 5 + len(text)) % _ALIGNMENT) + "\n"
    header = _MAGIC + struct.pack("<BBH", 1, 0, len(text)) + text.encode()
    return [header, bytes_of(plain).data]


class Npz:
    """The members of an .npz file. Uncompressed ones are views of the mapped file."""

    def __init__(self, path: str, max_bytes: int) -> None:
        from chef.files.zips import Zip

        self.path = path
        data = files.read(path)
        files.refuse_packaging(data, path)
        self._zip = Zip(data, path, max_bytes, ".npz")
        self.members = {m.filename.removesuffix(".npy"): m for m in self._zip.entries}

    def array(self, key: str) -> Array:
        return parse_npy(self._zip.checked_content(self._entry(key)), f"{self.path}: {quoted(key)}")

    def member(self, key: str) -> memoryview:
        return self._zip.content(self._entry(key))

    def _entry(self, key: str) -> "ZipInfo":
        if key not in self.members:
            hint = did_you_mean(key, self.members)
            raise ChefError(f"{self.path} has no entry {quoted(key)}{hint}")
        return self.members[key]


def npz_key(name: str) -> str:
    """The key of a tensor's entry: its name, or a distinct likeness if no zip file can hold it."""
    encoded = name.encode("utf-8", "surrogatepass")
    is_unicode = encoded.decode("utf-8", "replace") == name
    if is_unicode and "\0" not in name and len(encoded) <= _LONGEST_KEY:
        return name
    import hashlib

    return f"{printable(name[:200])}#{hashlib.sha256(encoded).hexdigest()[:12]}"


def write_npz(arrays: Mapping[str, Array], file: BinaryIO) -> None:
    """Uncompressed and aligned, so that reading can map it; with no date, so that it is stable."""
    import zipfile

    from chef.files.zips import LOCAL_HEADER_SIZE

    position = 0
    with zipfile.ZipFile(file, "w") as archive:
        for key, array in arrays.items():
            info = zipfile.ZipInfo(f"{npz_key(key)}.npy")
            info.create_system = 3
            large = array.nbytes > 1 << 30
            position += LOCAL_HEADER_SIZE + len(info.filename.encode()) + 20 * large + 4
            padding = -position % _ALIGNMENT
            info.extra = struct.pack("<HH", 0xD935, padding) + bytes(padding)
            with archive.open(info, "w", force_zip64=large) as member:
                for piece in npy_pieces(array):
                    # In parts, so that the checksum leaves them in the cache for the write.
                    for start in range(0, len(piece), _PIECE):
                        position += member.write(piece[start : start + _PIECE])
            position += padding
