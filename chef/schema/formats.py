"""The two file formats and the operators that they know."""

import json
import os
from typing import NamedTuple

from chef.errors import ChefError
from chef.schema.layout import Field, Schema

with open(os.path.join(os.path.dirname(__file__), "tables.json"), "rb") as _file:
    _TABLES = json.load(_file)


class Format(NamedTuple):
    name: str
    title: str
    identifier: bytes
    model_version: int
    schema: Schema

    @property
    def operators(self) -> dict[str, int]:
        return self.schema.enums["BuiltinOperator"]


class OperatorTraits(NamedTuple):
    """What ONE's recipes call an operator, and which options it takes."""

    recipe_name: str | None = None
    options_table: str | None = None
    options_field: str | None = None


TFLITE = Format("tflite", "TFLite", b"TFL3", 3, Schema(_TABLES["formats"]["tflite"]))
CIRCLE = Format("circle", "Circle", b"CIR0", 0, Schema(_TABLES["formats"]["circle"]))
FORMATS = {format.name: format for format in (TFLITE, CIRCLE)}
_BY_IDENTIFIER = {format.identifier: format for format in FORMATS.values()}

CUSTOM = "CUSTOM"
"""The type of every operator that goes by a name of its own."""

OPERATORS = {
    name: OperatorTraits(*_TABLES["operators"].get(name, ()))
    for format in FORMATS.values()
    for name in format.operators
}


def named(name: str) -> Format:
    if name not in FORMATS:
        raise ChefError(f"unknown format {name!r}: the formats are tflite and circle")
    return FORMATS[name]


def identify(data: bytes | memoryview) -> Format | None:
    """The format whose identifier these bytes carry."""
    return _BY_IDENTIFIER.get(bytes(data[4:8]))


def table_fields(table: str) -> dict[str, Field]:
    """The fields that a table has in any format."""
    owners = [f.schema for f in FORMATS.values() if table in f.schema.tables]
    if not owners:
        raise ChefError(f"no format has a table {table!r}")
    return {name: field for schema in reversed(owners) for name, field in schema[table].items()}
