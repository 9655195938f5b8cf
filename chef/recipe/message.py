"""The recipe's protobuf message, as tables that the readers and printers walk."""

import functools
import os
from typing import Any

from google.protobuf import descriptor_pb2

from chef.values import scalars

Tree = dict[str, Any]
"""A message with typed values. Repeated fields are sequences; absent fields have no key."""

ROOT = "ModelRecipe"
NESTING = "nesting"
"""The key beside an operand's flattened `data` that holds the shape of its brackets."""

SCHEMES = ("int8", "int8-per-tensor", "uint8", "int16", "int4-weights", "dynamic", "float16")
"""What `quantize` may say, beside `none`."""

_FIRST_EXTRA = 99
_Proto = descriptor_pb2.FieldDescriptorProto
_KINDS = {number: name.removeprefix("TYPE_").lower() for name, number in _Proto.Type.items()}


class Field:
    """`kind` is the protobuf type; `type` names the message or enum of such a field."""

    __slots__ = ("default", "is_extra", "kind", "name", "repeated", "type")

    def __init__(self, proto: descriptor_pb2.FieldDescriptorProto) -> None:
        self.name = proto.name
        self.kind = _KINDS[proto.type]
        self.repeated = proto.label == _Proto.LABEL_REPEATED
        self.type = proto.type_name.removeprefix(".tflchef.").removesuffix(".Value")
        self.is_extra = proto.number >= _FIRST_EXTRA and not self.name.endswith("_options")
        self.default: Any = None
        if self.repeated:
            self.default = ()
        elif self.kind == "enum":
            self.default = proto.default_value or next(iter(enum_members(self.type)))
        elif self.kind in ("string", "bytes"):
            self.default = proto.default_value or None
        elif self.kind != "message":
            self.default = scalars.PARSERS[self.kind](proto.default_value or "0")

    def is_free(self, owner: str) -> bool:
        """Whether trees hold it as plain values of any form, and not as a message."""
        return self.type == "FlexValue" != owner


@functools.cache
def descriptors() -> descriptor_pb2.FileDescriptorSet:
    with open(os.path.join(os.path.dirname(__file__), "recipe.desc"), "rb") as file:
        return descriptor_pb2.FileDescriptorSet.FromString(file.read())


@functools.cache
def _messages() -> dict[str, descriptor_pb2.DescriptorProto]:
    return {message.name: message for file in descriptors().file for message in file.message_type}


@functools.cache
def fields_of(message: str) -> dict[str, Field]:
    return {proto.name: Field(proto) for proto in _messages()[message].field}


@functools.cache
def extras_of(message: str) -> frozenset[str]:
    """The fields that a model carries by name, without code of their own."""
    return frozenset(name for name, field in fields_of(message).items() if field.is_extra)


@functools.cache
def enum_members(enum: str) -> dict[str, int]:
    return {value.name: value.number for value in _messages()[enum].enum_type[0].value}


def is_dimension_list(message: str) -> bool:
    """Whether YAML writes this message as a plain list."""
    return message in ("TensorShape", "ShapeSignature", "TraversalOrder", "BlockMap")
