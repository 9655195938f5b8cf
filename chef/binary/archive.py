"""The zip archive that may end a model file, whose offsets count from the file's start."""

import struct
from collections.abc import Iterator

from chef.errors import ChefError

_END = b"PK\x05\x06"
_END_SIZE = 22
_ENTRY = b"PK\x01\x02"
_ENTRY_SIZE = 46
_LOCATOR64 = b"PK\x06\x07"
_LOCATOR64_SIZE = 20
_END64_SIZE = 56
_SEE_ZIP64 = 0xFFFFFFFF


def split(tail: memoryview) -> tuple[memoryview, bytes | None]:
    """The bytes before a closing zip, and that zip as a file of its own."""
    try:
        start, pointers = _survey(tail)
    except (ValueError, struct.error):
        return tail, None
    lowest = min(struct.unpack_from(code, tail, at)[0] for at, code in pointers)
    return tail[:start], _shifted(tail, pointers, -lowest)[start:]


def placed_at(archive: memoryview, position: int) -> bytes:
    """A zip file, with the offsets that it needs at this position of a larger file."""
    try:
        pointers = _survey(archive)[1]
    except (ValueError, struct.error):
        raise ChefError("the model's archive is not a zip file") from None
    try:
        return _shifted(archive, pointers, position)
    except struct.error:
        raise ChefError("the model's zip archive cannot start beyond 4 GiB") from None


def _shifted(data: memoryview, pointers: list[tuple[int, str]], distance: int) -> bytes:
    result = bytearray(data)
    for at, code in pointers:
        struct.pack_into(code, result, at, struct.unpack_from(code, data, at)[0] + distance)
    return bytes(result)


def _survey(data: memoryview) -> tuple[int, list[tuple[int, str]]]:
    """Where the zip starts, and the position and width of each offset in it."""
    window = max(0, len(data) - _END_SIZE - 0xFFFF)
    end = window + bytes(data[window:]).rindex(_END)
    size, stated, comment = struct.unpack_from("<IIH", data, end + 12)
    if end + _END_SIZE + comment != len(data):
        raise ValueError
    pointers = [] if stated == _SEE_ZIP64 else [(end + 16, "<I")]
    locator = end - _LOCATOR64_SIZE
    if locator >= _END64_SIZE and data[locator : locator + 4] == _LOCATOR64:
        end = locator - _END64_SIZE
        size, stated = struct.unpack_from("<QQ", data, end + 40)
        pointers += [(locator + 8, "<Q"), (end + 48, "<Q")]
    directory = end - size
    if directory < 0 or not pointers:
        raise ValueError
    members = list(_member_pointers(data, directory, end))
    first = min((struct.unpack_from(code, data, at)[0] for at, code in members), default=stated)
    start = directory - (stated - first)
    if not 0 <= start <= directory or bytes(data[start : start + 2]) != b"PK":
        raise ValueError
    return start, pointers + members


def _member_pointers(data: memoryview, at: int, end: int) -> Iterator[tuple[int, str]]:
    while at < end:
        if data[at : at + 4] != _ENTRY:
            raise ValueError
        packed, plain, name, extra, comment, offset = struct.unpack_from("<IIHHH8xI", data, at + 20)
        if offset != _SEE_ZIP64:
            yield at + 42, "<I"
        else:
            block = at + _ENTRY_SIZE + name
            while (header := struct.unpack_from("<HH", data, block))[0] != 1:
                block += 4 + header[1]
            yield block + 4 + 8 * [packed, plain].count(_SEE_ZIP64), "<Q"
        at += _ENTRY_SIZE + name + extra + comment
