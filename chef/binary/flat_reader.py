"""Read any FlatBuffer, checking every offset. Arrays are views, not copies.

Tables of one type are read together, a field at a time, which keeps Python's loops short.
"""

import functools
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from chef.errors import ChefError, Path, path_text
from chef.schema.layout import (
    ENUM,
    FLOAT,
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

_Unpack = Callable[..., tuple[Any, ...]]
_Make = Callable[["Tables"], list[Any]]
_INT32 = struct.Struct("<i").unpack_from
_UINT32 = struct.Struct("<I").unpack_from


@functools.lru_cache(maxsize=1024)
def _unpacker(code: str, count: int = 1, offset: int = 0) -> _Unpack:
    return struct.Struct(f"<{offset}x{count}{code}").unpack_from


class _UnreadableError(Exception):
    """`path` leads to the problem from the object at `position`."""

    def __init__(self, problem: str, position: int) -> None:
        self.problem, self.position = problem, position
        self.path: Path = ()


class _Layout(NamedTuple):
    """What a vtable says of its tables: by field, where it lies and how to unpack it."""

    size: int
    offsets: dict[str, int]
    unpackers: dict[str, _Unpack]
    unknown_slots: list[int]


@functools.lru_cache(maxsize=1024)
def _layout(schema: Schema, name: str, vtable: bytes) -> _Layout | None:
    """None if it is damaged."""
    if len(vtable) < 4 or len(vtable) % 2:
        return None
    _, table_size, *offsets = _unpacker("H", len(vtable) // 2)(vtable)
    by_slot = {field.slot: field for field in schema[name].values()}
    size, places, unpackers, unknown = 4, {}, {}, []
    for offset, slot in sorted([(offset, slot) for slot, offset in enumerate(offsets) if offset]):
        if (field := by_slot.get(slot)) is None:
            unknown.append(slot)
            continue
        if offset < size:
            return None
        code = field.code if field.kind <= ENUM or field.kind == TAG else "I"
        if code == "q" and offset + 4 == min(
            other for other in (*offsets, table_size, offset + 8) if other > offset
        ):
            # Older schemas had 32 bits here, as for the seeds of random operators.
            code = "i"
        size = offset + struct.calcsize(code)
        places[field.name], unpackers[field.name] = offset, _unpacker(code, 1, offset)
    return _Layout(size, places, unpackers, unknown)


def _spread(found: list[Any], targets: list[int]) -> list[Any]:
    """What was found at the targets other than 0, with None for those."""
    if len(found) == len(targets):
        return found
    items = iter(found)
    return [next(items) if at else None for at in targets]


class Tables:
    """Tables of one type. Whoever reads them takes the fields that it knows, and then the rest."""

    def __init__(self, reader: "FlatReader", name: str, positions: list[int]) -> None:
        self._reader, self._positions = reader, positions
        self._fields = reader.schema[name]
        self._layouts, self._left = reader.layouts(name, positions)

    def take(self, name: str, make: _Make | None = None) -> list[Any]:
        """One field of each table. If absent, a whole number has its default, and the rest None.

        `make` turns the tables that the field holds into objects; without it, into dictionaries.
        """
        field, data = self._fields[name], self._reader.data
        if name not in self._left:
            return [field.default if field.kind <= ENUM else None] * len(self._positions)
        self._left.remove(name)
        rows = zip(self._positions, self._layouts)
        if field.kind <= TAG:
            absent = None if field.kind == FLOAT else field.default
            words: list[Any] = [
                unpack(data, at)[0] if (unpack := layout.unpackers.get(name)) else absent
                for at, layout in rows
            ]
            if field.kind == FLOAT:
                return [bits if bits is None else float32_from_bits(bits) for bits in words]
            return [*map(field.names.get, words, words)] if field.names else words
        targets = [
            at + offset + _UINT32(data, at + offset)[0]
            if (offset := layout.offsets.get(name))
            else 0
            for at, layout in rows
        ]
        try:
            return self._follow(field, targets, make or Tables.rest)
        except _UnreadableError as error:
            error.position = self._positions[targets.index(error.position)]
            error.path = (name, *error.path)
            raise

    def rest(self) -> list[Table]:
        """For each table, the fields that nobody has taken."""
        tables: list[Table] = [{} for _ in self._positions]
        for name, field in self._fields.items() if self._left else ():
            if name in self._left and field.kind != TAG:
                absent = field.default if field.kind <= ENUM else None
                for table, value in zip(tables, self.take(name)):
                    if value is not None and (absent is None or value != absent):
                        table[name] = value
        return tables

    def _follow(self, field: Field, targets: list[int], make: _Make) -> list[Any]:
        """What lies at each target; 0 stands for none."""
        reader = self._reader
        if field.kind == TUPLE:
            return reader.tuples(field, targets)
        if field.kind < TABLE:
            return reader.shared(field, targets)
        if field.kind == TABLES:
            return [reader.listed(field, at, make) if at else None for at in targets]
        if field.kind == TABLE:
            return _spread(make(Tables(reader, field.type, [*filter(None, targets)])), targets)
        rows_by_tag: dict[int, list[int]] = {}
        for row, tag in enumerate(self.take(f"{field.name}_type")):
            if tag and targets[row]:
                rows_by_tag.setdefault(tag, []).append(row)
        members: list[Any] = [None] * len(targets)
        for tag, rows in rows_by_tag.items():
            if (name := field.names.get(tag)) is None:
                reader.unknown(f"member {tag} of the union {field.type}", targets[rows[0]])
                continue
            for row, table in zip(rows, make(Tables(reader, name, [targets[r] for r in rows]))):
                members[row] = name, table
        return members


class FlatReader:
    """After `root`, `end` is the position just past the last byte that the tables use."""

    def __init__(self, data: memoryview, schema: Schema, drop_unknown: bool = False) -> None:
        self.data, self.schema = data, schema
        self.end = 8
        self.dropped: dict[str, None] = {}
        self._drop_unknown = drop_unknown
        # Strings and arrays, by type and position.
        self._shared: dict[str, dict[int, Any]] = {}
        self._tables_left = MAX_TABLES
        self._budget = _MAX_EXPANSION * len(data) + (1 << 18)

    def root(self, name: str, make: _Make = Tables.rest) -> Any:
        """The root table, as `Tables.take` would give it."""
        try:
            return make(Tables(self, name, [*_UINT32(self.data)]))[0]
        except _UnreadableError as error:
            raise ChefError(f"{path_text(error.path) or name}: {error.problem}") from None

    def layouts(self, name: str, positions: list[int]) -> tuple[list[_Layout], set[str]]:
        """The layout of each table, and the fields that any of them has."""
        data = self.data
        self._claim(positions, positions, 4, _TABLE_COST * len(positions))
        vtables = [at - _INT32(data, at)[0] for at in positions]
        first_users = dict(zip(reversed(vtables), reversed(positions)))
        found: dict[int, _Layout] = {}
        names: set[str] = set()
        for start, user in first_users.items():
            layout = found[start] = self._layout_at(start, name, user)
            names.update(layout.offsets)
        layouts = [*map(found.__getitem__, vtables)]
        self._claim(positions, [at + layout.size for at, layout in zip(positions, layouts)])
        return layouts, names

    def tuples(self, field: Field, targets: list[int]) -> list[Any]:
        """The vector at each position, or None for 0. Its users copy it, so each use counts."""
        data, present = self.data, [*filter(None, targets)]
        counts = self._counts(present, field.size)
        unpackers = {count: _unpacker(field.code, count, 4) for count in set(counts)}
        found = [unpackers[count](data, at) for at, count in zip(present, counts)]
        if field.names:
            found = [tuple(map(field.names.get, items, items)) for items in found]
        return _spread(found, targets)

    def shared(self, field: Field, targets: list[int]) -> list[Any]:
        """The string or array at each position, or None for 0. Each is decoded only once."""
        known = self._shared.setdefault(field.type, {0: None})
        new = [*set(targets).difference(known)]
        if field.type == "string":
            data, spans = self.data[4:], zip(new, self._counts(new, 1, terminator=1))
            for at, count in spans:
                known[at] = data[at : at + count].tobytes().decode("utf-8", "surrogateescape")
        else:
            # Slicing is the cheapest way to an array, so there is a view for each alignment.
            data, size, spans = self.data[4:], field.size, zip(new, self._counts(new, field.size))
            views = {
                skew: np.frombuffer(data, field.type, (len(data) - skew) // size, skew)
                for skew in {at % size for at in new}
            }
            for at, count in spans:
                known[at] = views[at % size][at // size : at // size + count]
        return [*map(known.__getitem__, targets)]

    def listed(self, field: Field, position: int, make: _Make) -> list[Any]:
        """The vector of tables or strings at a position."""
        (count,) = self._counts([position], 4)
        self._tables_left -= count
        if self._tables_left < 0:
            raise _UnreadableError(f"the file has more than {MAX_TABLES:,} tables", position)
        places = range(position + 4, position + 4 + 4 * count, 4)
        offsets = struct.unpack_from(f"<{count}I", self.data, places.start)
        targets = [at + offset for at, offset in zip(places, offsets)]
        try:
            if field.type == "string":
                return self.shared(field, targets)
            return make(Tables(self, field.type, targets)) if count else []
        except _UnreadableError as error:
            error.path = (targets.index(error.position), *error.path)
            error.position = position
            raise

    def unknown(self, what: str, position: int) -> None:
        if not self._drop_unknown:
            problem = f"{what} is unknown: the file is damaged or from a newer schema"
            raise _UnreadableError(f"{problem} (--drop-unknown leaves such fields out)", position)
        self.dropped[what] = None

    def _layout_at(self, start: int, name: str, user: int) -> _Layout:
        layout = None
        if start >= 0:
            length = int.from_bytes(self.data[start : start + 2], "little")
            self._claim([user], [start], max(length, 4), length)
            layout = _layout(self.schema, name, bytes(self.data[start : start + length]))
        if layout is None:
            raise _UnreadableError(f"the layout of this {name} table is damaged", user)
        for slot in layout.unknown_slots:
            self.unknown(f"slot {slot} of the table {name}", user)
        return layout

    def _counts(self, positions: list[int], item_size: int, terminator: int = 0) -> list[int]:
        """The length of each vector, once it is known to lie within the file."""
        data = self.data
        try:
            counts = [_UINT32(data, at)[0] for at in positions]
        except struct.error:
            counts = [0] * len(positions)  # the claim below says which one lies outside
        ends = [at + count * item_size for at, count in zip(positions, counts)]
        self._claim(positions, ends, 4 + terminator, sum(counts) * item_size)
        return counts

    def _claim(self, owners: list[int], starts: list[int], size: int = 0, cost: int = 0) -> None:
        """The object at each of `owners` reaches `size` bytes beyond its place in `starts`."""
        if starts and (end := max(starts) + size) > self.end:
            if end > len(self.data):
                owner, end = next(
                    (o, s + size) for o, s in zip(owners, starts) if s + size > len(self.data)
                )
                problem = f"reaches to byte {end:,} of {len(self.data):,}"
                raise _UnreadableError(f"{problem}; the file is truncated or damaged", owner)
            self.end = end
        self._budget -= cost
        if self._budget < 0:
            problem = f"shared parts unfold to more than {_MAX_EXPANSION} times the file's size"
            raise _UnreadableError(problem, owners[0])
