"""Reading files, and writing them whole or not at all."""

from chef.files.guards import ENDING_SIGNALS, lock, uninterrupted
from chef.files.paths import StrPath, checked, reporting, split_member, stem
from chef.files.reading import (
    Bytes,
    head,
    mapping,
    note_read,
    read,
    refuse_packaging,
    was_read,
    watching,
)
from chef.files.writing import Content, emit, is_stream, refuse_read_only, write

__all__ = [
    "ENDING_SIGNALS",
    "Bytes",
    "Content",
    "StrPath",
    "checked",
    "emit",
    "head",
    "is_stream",
    "lock",
    "mapping",
    "note_read",
    "read",
    "refuse_packaging",
    "refuse_read_only",
    "reporting",
    "split_member",
    "stem",
    "uninterrupted",
    "was_read",
    "watching",
    "write",
]
