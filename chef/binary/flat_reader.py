"""Read any FlatBuffer into dictionaries, checking every offset. Arrays are views, not copies."""

import functools
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from chef.errors import ChefError, Path, path_text
from chef.schema.layout import (
    ARRAY,
    ENUM,
    FLOAT,
    SCALAR,
    TABLE,
    TABLES,
    TAG,
    TUPLE,
    Field,
    Schema,
    float32_from_bits,
)

Table = dict[str, Any]
"""The fields that differ from their defaults. A union is a pair of table name and Table."""

MAX_TABLES = 10_000_000
# Parts may be shared, so a small file can describe a huge tree. Real ones decode about once over.
_MAX_EXPANSION = 8
_TABLE_COST = 16

_INT32 = struct.Struct("<i").unpack_from
_UINT32 = struct.Struct("<I").unpack_from
# For one vtable: how to unpack a table's bytes, their number, and each field with its offset
# and the offset of the slot before it, where a union has its tag.
_Plan = tuple[Callable[..., tuple[Any, ...]], int, list[tuple[Field, int, int]]]


@functools.lru_cache(maxsize=256)
def _unpacker(count: int, code: str) -> Callable[..., tuple[Any, ...]]:
    return struct.Struct(f"<{count}{code}").unpack_from


class _UnreadableError(Exception):
    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.path: Path = ()


class FlatReader:
    """After `root`, `end` is the position just past the last byte that the tables use."""

    def __init__(self, data: memoryview, schema: Schema, drop_unknown: bool = False) -> None:
        self.end = 8
        self.dropped: dict[str, None] = {}
        self._data = data
        self._schema = schema
        self._drop_unknown = drop_unknown
        self._plans: dict[tuple[str, int], _Plan] = {}
        # Strings and arrays by position: what the file shares is decoded once.
        self._shared: dict[tuple[int, str], Any] = {}
        self._tables_left = MAX_TABLES
        self._budget = _MAX_EXPANSION * len(data) + (1 << 18)

    def root(self, table: str) -> Table:
        try:
            return self._table(table, _UINT32(self._data)[0])
        except _UnreadableError as error:
            raise ChefError(f"{path_text(error.path) or table}: {error.problem}") from None

    def _table(self, name: str, position: int) -> Table:
        data = self._data
        self._budget -= _TABLE_COST
        if position + 4 > self.end or self._budget < 0:
            self._claim(position + 4, 0)
        key = (name, position - _INT32(data, position)[0])
        unpack, size, fields = self._plans.get(key) or self._plan(*key)
        if position + size > self.end:
            self._claim(position + size, 0)
        values: Table = {}
        for (field, offset, tag_offset), value in zip(fields, unpack(data, position)):
            kind = field.kind
            if kind <= ENUM:
                if kind != SCALAR:
                    value = field.names.get(value, value)
                if value != field.default:
                    values[field.name] = value
            elif kind == FLOAT:
                values[field.name] = float32_from_bits(value)
            else:
                at = position + offset + value
                try:
                    if kind < TABLE:
                        values[field.name] = self._vector(field, at)
                    elif kind == TABLE:
                        values[field.name] = self._table(field.type, at)
                    elif kind == TABLES:
                        values[field.name] = self._tables(field.type, at)
                    elif tag := tag_offset and data[position + tag_offset]:
                        if member := field.names.get(tag):
                            values[field.name] = member, self._table(member, at)
                        else:
                            self._unknown(f"member {tag} of the union {field.type}")
                except _UnreadableError as error:
                    error.path = (field.name, *error.path)
                    raise
        return values

    def _tables(self, name: str, position: int) -> list[Table]:
        count = self._count(position, 4)
        self._tables_left -= count
        if self._tables_left < 0:
            raise _UnreadableError(f"the file has more than {MAX_TABLES:,} tables")
        tables: list[Any] = []
        read = self._text if name == "string" else self._table
        try:
            for offset in struct.unpack_from(f"<{count}I", self._data, position + 4):
                position += 4
                tables.append(read(name, position + offset))
        except _UnreadableError as error:
            error.path = (len(tables), *error.path)
            raise
        return tables

    def _text(self, _type: str, position: int) -> str:
        count = self._count(position, 1, terminator=1)
        return str(self._data[position + 4 : position + 4 + count], "utf-8", "surrogateescape")

    def _vector(self, field: Field, position: int) -> Any:
        start = position + 4
        if field.kind == TUPLE:
            count = self._count(position, field.size)
            items = _unpacker(count, field.code)(self._data, start)
            return tuple(field.names.get(item, item) for item in items) if field.names else items
        key = (position, field.type)
        if (value := self._shared.get(key)) is None:
            if field.kind == ARRAY:
                count = self._count(position, field.size)
                value = np.frombuffer(self._data, field.type, count, start)
            else:
                value = self._text(field.type, position)
            self._shared[key] = value
        return value

    def _count(self, position: int, item_size: int, terminator: int = 0) -> int:
        if position + 4 > self.end:
            self._claim(position + 4, 0)
        count: int = _UINT32(self._data, position)[0]
        self._claim(position + 4 + count * item_size + terminator, count * item_size)
        return count

    def _claim(self, end: int, cost: int) -> None:
        if end > self.end:
            if end > len(self._data):
                raise _UnreadableError(
                    f"reaches to byte {end:,} of {len(self._data):,}; "
                    "the file is truncated or damaged"
                )
            self.end = end
        self._budget -= cost
        if self._budget < 0:
            raise _UnreadableError(
                f"shared parts unfold to more than {_MAX_EXPANSION} times the file's size"
            )

    def _plan(self, name: str, position: int) -> _Plan:
        damaged = _UnreadableError(f"the layout of this {name} table is damaged")
        if position < 0:
            raise damaged
        self._claim(position + 4, 0)
        length, table_size = struct.unpack_from("<HH", self._data, position)
        if length < 4 or length % 2:
            raise damaged
        self._claim(position + length, length)
        offsets = struct.unpack_from(f"<{length // 2 - 2}H", self._data, position + 4)
        by_slot = {field.slot: field for field in self._schema[name].values()}
        codes, size, fields = "<4x", 4, []
        for offset, slot in sorted((o, slot) for slot, o in enumerate(offsets) if o):
            field = by_slot.get(slot)
            if field is None:
                self._unknown(f"slot {slot} of the table {name}")
                continue
            if offset < size:
                raise damaged
            code = "x" if field.kind == TAG else field.code if field.kind <= ENUM else "I"
            if (
                code == "q"
                and min(o for o in (*offsets, table_size, offset + 8) if o > offset) == offset + 4
            ):
                # Older schemas had 32 bits here, as for the seeds of random operators.
                code = "i"
            codes += f"{offset - size}x{code}"
            size = struct.calcsize(codes)
            if field.kind != TAG:
                fields.append((field, offset, offsets[slot - 1]))
        plan = self._plans[name, position] = (struct.Struct(codes).unpack_from, size, fields)
        return plan

    def _unknown(self, what: str) -> None:
        if not self._drop_unknown:
            raise _UnreadableError(
                f"{what} is unknown: the file is damaged or from a newer schema "
                "(--drop-unknown leaves such fields out)"
            )
        self.dropped[what] = None
