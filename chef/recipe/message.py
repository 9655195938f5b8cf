"""The recipe's protobuf message, as tables that the readers and printers walk."""

import functools
import json
import os
from typing import TYPE_CHECKING, Any

from chef.values import scalars

if TYPE_CHECKING:
    from google.protobuf.descriptor_pb2 import FileDescriptorSet

Tree = dict[str, Any]
"""A message with typed values. Repeated fields are sequences; absent fields have no key."""

ROOT = "ModelRecipe"
NESTING = "nesting"
"""The key beside an operand's flattened `data` that holds the shape of its brackets."""

SCHEMES = ("int8", "int8-per-tensor", "uint8", "int16", "int4-weights", "dynamic", "float16")
"""What `quantize` may say, beside `none`."""

_FIRST_EXTRA = 99


class Field:
    """`kind` is the protobuf type; `type` names the message or enum of such a field.

    Trees hold one that `is_free` as plain values of any form, and not as a message.
    """

    __slots__ = ("default", "is_extra", "is_free", "kind", "name", "repeated", "type")

    def __init__(self, message: str, row: list[Any]) -> None:
        name, number, kind, repeated, type, default = row
        self.name: str = name
        self.kind: str = kind
        self.repeated = bool(repeated)
        self.type: str = type
        self.is_extra = number >= _FIRST_EXTRA and not name.endswith("_options")
        self.is_free = type == "FlexValue" != message
        self.default: Any = None
        if repeated:
            self.default = ()
        elif kind == "enum":
            self.default = default or next(iter(enum_members(type)))
        elif kind in ("string", "bytes"):
            self.default = default or None
        elif kind != "message":
            self.default = scalars.PARSERS[kind](default or "0")


@functools.cache
def descriptors() -> "FileDescriptorSet":
    from google.protobuf.descriptor_pb2 import FileDescriptorSet

    return FileDescriptorSet.FromString(_beside("recipe.desc"))


@functools.cache
def _tables() -> dict[str, Any]:
    """What the descriptors say of fields and enums. It loads far sooner than protobuf does."""
    return dict(json.loads(_beside("fields.json")))


def _beside(name: str) -> bytes:
    with open(os.path.join(os.path.dirname(__file__), name), "rb") as file:
        return file.read()


@functools.cache
def fields_of(message: str) -> dict[str, Field]:
    return {row[0]: Field(message, row) for row in _tables()["messages"][message]}


@functools.cache
def extras_of(message: str) -> frozenset[str]:
    """The fields that a model carries by name, without code of their own."""
    return frozenset(name for name, field in fields_of(message).items() if field.is_extra)


def enum_members(enum: str) -> dict[str, int]:
    members: dict[str, int] = _tables()["enums"][enum]
    return members


def is_dimension_list(message: str) -> bool:
    """Whether YAML writes this message as a plain list."""
    return message in ("TensorShape", "ShapeSignature", "TraversalOrder", "BlockMap")
