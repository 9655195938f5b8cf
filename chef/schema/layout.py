"""How a FlatBuffer schema lays out its tables. Nothing here is particular to TFLite."""

import math
import struct
from typing import Any

STRUCT_CODES = {
    "bool": "?",
    "int8": "b",
    "uint8": "B",
    "int16": "h",
    "uint16": "H",
    "int32": "i",
    "uint32": "I",
    "int64": "q",
    "uint64": "Q",
    "float32": "f",
    "float64": "d",
}
# Field kinds, as small integers because readers and writers branch on them for every value.
SCALAR, ENUM, FLOAT, TAG, STRING, TUPLE, ARRAY, TABLE, TABLES, UNION = range(10)

# Vectors of these types can be huge, so they are NumPy arrays; all others are tuples.
_ARRAY_TYPES = {"uint8", "uint16", "int64", "float32", "float64"}
_FLOAT32, _UINT32 = struct.Struct("<f"), struct.Struct("<I")


class Field:
    """One slot of a table.

    `type` is the scalar type, table or union that it holds, or that its elements hold.
    `numbers` and `names` translate the members of its enum or union.
    """

    __slots__ = (
        *("alignment", "code", "default", "kind", "name", "names", "numbers", "size", "slot"),
        "type",
    )

    def __init__(self, name: str, row: list[Any], schema: "Schema", is_tag: bool) -> None:
        self.name = name
        self.slot: int = row[0]
        self.type: str = row[1].strip("[]")
        self.code = STRUCT_CODES.get(self.type, "I")
        self.size = struct.calcsize("<" + self.code)
        self.alignment: int = max(row[4], self.size)
        self.numbers: dict[str, int] = schema.enums.get(row[3]) or schema.unions.get(self.type, {})
        self.names = {number: member for member, number in self.numbers.items()}
        self.default: Any = self.names.get(row[2], row[2])
        if self.type != row[1]:
            is_scalar = self.type in STRUCT_CODES
            self.kind = ARRAY if self.type in _ARRAY_TYPES else TUPLE if is_scalar else TABLES
        elif self.type in STRUCT_CODES:
            plain = FLOAT if self.type == "float32" else SCALAR
            self.kind = TAG if is_tag else ENUM if self.numbers else plain
        else:
            self.kind = STRING if self.type == "string" else UNION if self.numbers else TABLE


class Schema(dict[str, dict[str, Field]]):
    """The fields of each table by name, worked out when a table is first used."""

    # Each is itself alone, however many of its tables have been worked out.
    __eq__, __hash__ = object.__eq__, object.__hash__  # type: ignore[assignment]

    @classmethod
    def outlined(
        cls, tables: dict[str, str], enums: dict[str, str], unions: dict[str, str]
    ) -> "Schema":
        """A small schema whose defaults are all zero, and whose enums are one byte wide.

        A table is its `name:type` words in order, and an enum or union its members in order.
        """

        def numbered(groups: dict[str, str], *first: str) -> dict[str, dict[str, int]]:
            return {
                name: {member: number for number, member in enumerate([*first, *words.split()])}
                for name, words in groups.items()
            }

        def rows(words: str) -> dict[str, list[Any]]:
            found: dict[str, list[Any]] = {}
            for name, type in (word.split(":") for word in words.split()):
                if type in unions:
                    found[f"{name}_type"] = [len(found), "uint8", 0, None, 0]
                stored, enum = ("int8", type) if type in enums else (type, None)
                # The widest alignment serves any bytes, whatever they hold.
                alignment = 16 if type == "[uint8]" else 0
                found[name] = [
                    len(found),
                    stored,
                    0 if stored in STRUCT_CODES else None,
                    enum,
                    alignment,
                ]
            return found

        described = {name: rows(words) for name, words in tables.items()}
        return cls(
            {"enums": numbered(enums), "unions": numbered(unions, "NONE"), "tables": described}
        )

    def __init__(self, description: dict[str, Any]) -> None:
        self.enums: dict[str, dict[str, int]] = description["enums"]
        self.unions: dict[str, dict[str, int]] = description["unions"]
        self.tables: dict[str, dict[str, list[Any]]] = description["tables"]

    def __missing__(self, table: str) -> dict[str, Field]:
        rows = self.tables[table]
        tags = {row[0] - 1 for row in rows.values() if row[1] in self.unions}
        fields = {name: Field(name, row, self, row[0] in tags) for name, row in rows.items()}
        return self.setdefault(table, fields)


def float32_from_bits(bits: int) -> float:
    """The Python float for a float32. A C cast would change a signalling NaN."""
    value: float = _FLOAT32.unpack(_UINT32.pack(bits))[0]
    if math.isnan(value):
        wide = (bits >> 31 << 63) | (0x7FF << 52) | ((bits & 0x7FFFFF) << 29)
        value = struct.unpack("<d", struct.pack("<Q", wide))[0]
    return value


def float32_bits(value: float) -> int:
    """The inverse of `float32_from_bits`."""
    if math.isnan(value):
        wide: int = struct.unpack("<Q", struct.pack("<d", value))[0]
        return (wide >> 63 << 31) | 0x7F800000 | ((wide >> 29) & 0x7FFFFF or 0x400000)
    bits: int = _UINT32.unpack(_FLOAT32.pack(value))[0]
    return bits
