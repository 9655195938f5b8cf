"""The files beside a recipe: its weights file, and what its file fillers name.

A weights entry's key ends with the CRC-32 of its bytes. The recipe holds the keys, so it can
never be cooked with other weights than it was written with.
"""

import os
import re
import zlib
from collections.abc import Sequence

import numpy as np

from chef import files
from chef.arrays import Array
from chef.errors import ChefError, quoted
from chef.model import dtypes
from chef.model.dtypes import Raw
from chef.values.array_files import Npz, npy_payload

_LABEL_LENGTH = 16


def checksum(array: Array) -> str:
    return f"{zlib.crc32(dtypes.bytes_of(array).data):08x}"


class WeightsWriter:
    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}

    def add(self, label: str, array: Array) -> str:
        """The key under which the array will be stored."""
        label = re.sub(r"[^A-Za-z0-9]+", "_", label[-_LABEL_LENGTH:]).strip("_") or "data"
        key = f"{label}-{checksum(array)}"
        while (earlier := self.arrays.setdefault(key, array)) is not array:
            same_form = (earlier.dtype, earlier.shape) == (array.dtype, array.shape)
            if same_form and np.array_equal(dtypes.bytes_of(earlier), dtypes.bytes_of(array)):
                break
            key = f"{len(self.arrays)}_{key}"
        return key


class Folder:
    """Opens files beneath the recipe's folder, or beneath others that the user has named."""

    def __init__(self, roots: Sequence[str], max_bytes: int) -> None:
        self.opened: list[str] = []
        self._roots = roots
        self._max_bytes = max_bytes
        self._archives: dict[str, Npz] = {}
        self._checked: dict[tuple[str, str], Raw] = {}

    @classmethod
    def beside(cls, file: str, data_dirs: Sequence[str], max_bytes: int) -> "Folder":
        """A file's own folder comes first; a link to it has the folder that it leads to as well."""
        names = [file, os.path.realpath(file)] if os.path.islink(file) else [file]
        return cls([*map(os.path.dirname, names), *data_dirs], max_bytes)

    def allows(self, path: str) -> bool:
        roots = tuple(os.path.join(os.path.realpath(root), "") for root in self._roots)
        return os.path.realpath(path).startswith(roots)

    def find(self, name: str) -> str:
        candidates = [os.path.join(root, files.checked(name)) for root in self._roots]
        allowed = list(filter(self.allows, candidates))
        if not allowed:
            raise ChefError(
                f"{quoted(name)} leads outside the recipe's folder; --data-dir allows another"
            )
        for path in allowed:
            if os.path.isfile(path):
                self.opened.append(path)
                return path
        raise ChefError(f"there is no file {quoted(allowed[0])}")

    def archive(self, name: str) -> Npz:
        if name not in self._archives:
            self._archives[name] = Npz(self.find(name), self._max_bytes)
        return self._archives[name]

    def stored(self, name: str, key: str) -> Raw:
        """The bytes of a weights entry, once they have proved to be the recipe's own."""
        if (name, key) not in self._checked:
            archive = self.archive(name)
            if key not in archive.members:
                raise ChefError(
                    f"{archive.path} has no entry {quoted(key)}, "
                    "so it is not the weights file that was written with this recipe"
                )
            raw = np.frombuffer(npy_payload(archive.member(key)), np.uint8)
            if not key.endswith(f"-{checksum(raw)}"):
                raise ChefError(
                    f"the entry {quoted(key)} of {archive.path} is not what this recipe was "
                    "written with; to change a constant on purpose, use a file filler"
                )
            self._checked[name, key] = raw
        return self._checked[name, key]
