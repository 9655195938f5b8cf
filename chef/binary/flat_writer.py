"""Write any FlatBuffer from dictionaries, back to front. Large arrays are not copied."""

import functools
import itertools
import operator
import struct
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from chef.errors import ChefError, quoted
from chef.schema.layout import (
    ARRAY,
    ENUM,
    FLOAT,
    SCALAR,
    STRING,
    TABLE,
    TAG,
    TUPLE,
    UNION,
    Field,
    Schema,
    float32_bits,
)

FILE_ALIGNMENT = 16
_COPY_BELOW = 4096
_ZEROS = [bytes(n) for n in range(FILE_ALIGNMENT + 1)]
_UINT32 = struct.Struct("<I").pack
_Item = TypeVar("_Item")


class LackingError(ChefError):
    """The schema has no such field, table or enum member."""


class _Plan:
    """The layout of a table with one particular set of fields."""

    def __init__(self, fields: Sequence[Field]) -> None:
        codes = [f.code if f.kind in (SCALAR, ENUM, TAG) else "I" for f in fields]
        sizes = [struct.calcsize(code) for code in codes]
        # Widest first, so that nothing inside needs padding.
        self.order = sorted(range(len(fields)), key=lambda i: -sizes[i])
        self.alignment = max([4, *sizes])
        slots = [0] * max((field.slot + 1 for field in fields), default=0)
        self.size = 4
        self.references: list[tuple[int, int]] = []
        for i in self.order:
            slots[fields[i].slot] = self.size
            if fields[i].kind >= STRING:
                self.references.append((i, self.size))
            self.size += sizes[i]
        ordered = "".join(codes[i] for i in self.order)
        self.pack: Callable[..., bytes] = struct.Struct(f"<i{ordered}").pack
        self.vtable = struct.pack(f"<{len(slots) + 2}H", 4 + 2 * len(slots), self.size, *slots)


_plan_for = functools.lru_cache(maxsize=4096)(_Plan)


class _Stamp(NamedTuple):
    """The bytes that writing a table gave, with blanks for all that differs in its like."""

    pack: Callable[..., bytes]
    size: int
    # What `pack` takes. Each use fills the blanks anew.
    parts: list[Any]
    # The place of each table's offset to its vtable, and its value were nothing written before.
    offsets: list[tuple[int, int]]
    # The place of each hole, and the reference to the first, counted from where the writing began.
    holes: list[int]
    first_hole: int


class FlatWriter:
    """Methods return a reference: the distance from the object's start to the buffer's end.

    With `known_enums_only`, an enum given as a number is refused, since another schema may
    have meant something else by it.
    """

    def __init__(self, schema: Schema, known_enums_only: bool = False) -> None:
        self.size = 0
        self._schema = schema
        self._known_enums_only = known_enums_only
        self._chunks: list[bytes | memoryview] = []
        self._vtables: dict[bytes, int] = {}
        self._strings: dict[str, int] = {}
        self._empty_vector = 0
        self._widest = 4
        self._stamps: dict[Hashable, _Stamp | None] = {}
        # While a stamp is made: each table's chunk, its vtable, and its earliest reference.
        self._laid_out: list[tuple[int, int, int]] | None = None

    def like_table(
        self,
        key: Hashable,
        holes: Sequence[bytes],
        write: Callable[[_Item], int],
        item: _Item,
        text: str | None = None,
    ) -> int:
        """`write(item)`, or the same bytes by a copy of what it wrote for an equal `key`.

        Such items differ only in the vectors whose bytes are `holes`. `text` is the string in the
        first hole, if that is one.
        """
        begin = self.size
        key = key, begin % FILE_ALIGNMENT, *map(len, holes)
        try:
            stamp = self._stamps.get(key)
        except TypeError:  # such as a list, where a program has assigned one for a shape
            return write(item)
        if stamp:
            if text in self._strings:
                return write(item)
            pack, size, parts, offsets, places, first_hole = stamp
            for place, offset in offsets:
                parts[place] = offset - begin
            for place, content in zip(places, holes):
                parts[place] = content
            if text is not None:
                self._strings[text] = begin + first_hole
            self._chunks.append(pack(*parts))
            self.size = begin + size
            return self.size
        if key not in self._stamps:
            self._stamps[key] = None
            return write(item)
        first, self._laid_out = len(self._chunks), []
        try:
            reference = write(item)
            self._stamps[key] = self._stamp(begin, first, self._laid_out, holes)
        finally:
            self._laid_out = None
        return reference

    def _stamp(
        self, begin: int, first: int, tables: list[tuple[int, int, int]], holes: Sequence[bytes]
    ) -> _Stamp | None:
        """None if the tables share a part with earlier ones, or a hole cannot be told apart."""
        if any(vtable > begin or earliest <= begin for _, vtable, earliest in tables):
            return None
        chunks = [bytes(chunk) for chunk in self._chunks[first:]]
        if len(set(holes)) < len(holes) or any(chunks.count(hole) != 1 for hole in holes):
            return None
        vtables = {chunk - first: vtable for chunk, vtable, _ in tables}
        ends = [*itertools.accumulate(map(len, chunks))]
        codes, parts, offsets, places = "<", list[Any](), [], {}
        for at, chunk in reversed([*enumerate(chunks)]):
            if at in vtables:
                offsets.append((len(parts), vtables[at] - ends[at]))
                codes, chunk = f"{codes}i", chunk[4:]
                parts.append(0)
            elif chunk in holes:
                places[chunk] = len(parts), ends[at] + 4
            codes += f"{len(chunk)}s"
            parts.append(chunk)
        if len(places) < len(holes):
            return None
        pack, first_hole = struct.Struct(codes).pack, places[holes[0]][1]
        return _Stamp(pack, ends[-1], parts, offsets, [places[h][0] for h in holes], first_hole)

    def table(self, name: str, values: dict[str, Any]) -> int:
        """Write a table as FlatReader returns it. A list of tables may hold references."""
        known = self._schema[name]
        fields: list[Field] = []
        words: list[Any] = []
        try:
            for key, value in values.items():
                if value is None:
                    continue
                field = known.get(key)
                if field is None:
                    if np.size(value):
                        raise LackingError(f"the field {name}.{key}")
                    continue
                kind = field.kind
                if kind <= ENUM:
                    if value == field.default:
                        continue
                    if kind == ENUM:
                        value = self._number(field, value)
                elif kind == FLOAT:
                    value = float32_bits(value)
                    if value == float32_bits(field.default):
                        continue
                elif kind == TUPLE:
                    value = self._tuple(field, value)
                elif kind == STRING:
                    value = self._strings.get(value) or self._string(value)
                elif kind == ARRAY:
                    value = self._array(field, value)
                elif kind == TABLE:
                    value = self.table(field.type, value)
                elif kind == UNION:
                    if value[0] not in field.numbers:
                        raise LackingError(f"the table {value[0]}")
                    fields.append(known[f"{key}_type"])
                    words.append(field.numbers[value[0]])
                    value = self.table(*value)
                else:
                    value = self._tables(field.type, value)
                fields.append(field)
                words.append(value)
        except (struct.error, AttributeError, OverflowError, TypeError, ValueError):
            raise ChefError(f"{name}.{key} cannot hold {quoted(values[key])}") from None
        try:
            return self._lay_out(tuple(fields), words)
        except struct.error:
            key = next(f.name for f, w in zip(fields, words) if not _fits(f, w))
            raise ChefError(f"{name}.{key} cannot hold {quoted(values[key])}") from None

    def finish(self, root: int, identifier: bytes) -> list[bytes | memoryview]:
        """The buffer's pieces in order. It ends with the last byte of its last object."""
        self._prepend(8, self._widest)
        self._chunks.append(_UINT32(self.size - root) + identifier)
        # The first chunk is the padding that aligned the first object.
        self.size -= len(self._chunks[0])
        return self._chunks[:0:-1]

    def _lay_out(self, fields: tuple[Field, ...], words: list[Any]) -> int:
        plan = _plan_for(fields)
        vtable = self._vtables.get(plan.vtable)
        if vtable is None:
            vtable = self._vtables[plan.vtable] = self._prepend(len(plan.vtable), 2)
            self._chunks.append(plan.vtable)
        self._prepend(plan.size - 4, plan.alignment)
        start = self.size = self.size + 4
        if self._laid_out is not None:
            earliest = min([start, *(words[index] for index, _ in plan.references)])
            self._laid_out.append((len(self._chunks), vtable, earliest))
        for index, offset in plan.references:
            words[index] = start - offset - words[index]
        self._chunks.append(plan.pack(vtable - start, *[words[i] for i in plan.order]))
        return start

    def _prepend(self, size: int, alignment: int) -> int:
        """Make room for `size` bytes at an aligned place; the caller appends their chunk."""
        if alignment > self._widest:
            self._widest = alignment
        padding = -(self.size + size) % alignment
        if padding or not self._chunks:
            self._chunks.append(_ZEROS[padding])
        self.size += padding + size
        return self.size

    def _counted(self, count: int, body: bytes | memoryview, alignment: int) -> int:
        if not body and self._empty_vector and alignment <= 4:
            return self._empty_vector
        self._prepend(len(body), alignment if alignment > 4 else 4)
        self._chunks += (body, _UINT32(count))
        self.size += 4
        if not body:
            self._empty_vector = self.size
        return self.size

    def _string(self, text: str) -> int:
        encoded = text.encode("utf-8", "surrogateescape")
        reference = self._strings[text] = self._counted(len(encoded), encoded + b"\0", 4)
        return reference

    def _tuple(self, field: Field, items: Sequence[Any]) -> int:
        if field.numbers:
            items = [self._number(field, item) for item in items]
        body = struct.pack(f"<{len(items)}{field.code}", *items)
        return self._counted(len(items), body, field.alignment)

    def _array(self, field: Field, items: Any) -> int:
        if isinstance(items, bytes):
            return self._counted(len(items), items, field.alignment)
        array = np.ascontiguousarray(items, field.code)
        body = array.tobytes() if array.nbytes < _COPY_BELOW else array.data.cast("B")
        return self._counted(array.size, body, field.alignment)

    def _tables(self, name: str, items: Sequence[Any]) -> int:
        if name == "string":
            items = [self._string(item) for item in items]
        references = [i if type(i) is int else self.table(name, i) for i in reversed(items)]
        end = self.size + -self.size % 4
        offsets = map(operator.sub, range(end + 4 * len(items), end, -4), reversed(references))
        return self._counted(len(items), struct.pack(f"<{len(items)}I", *offsets), 4)

    def _number(self, field: Field, member: str | int) -> int:
        if isinstance(member, str):
            if member not in field.numbers:
                raise LackingError(f"the {field.name} {member}")
            return field.numbers[member]
        if self._known_enums_only:
            raise LackingError(f"a meaning for the {field.name} number {member}")
        return member


def _fits(field: Field, word: Any) -> bool:
    try:
        struct.pack(field.code if field.kind <= ENUM else "I", word)
    except struct.error:
        return False
    return True
