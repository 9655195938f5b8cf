"""Recipes that are not text: dictionaries, protobuf messages and their binary form."""

import binascii
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from google.protobuf import descriptor_pool, message_factory, unknown_fields
from google.protobuf.message import DecodeError, Message

from chef.errors import ChefError, Finding, Path, quoted
from chef.files import Bytes
from chef.limits import MAX_ALIAS_GROWTH, MAX_DEPTH
from chef.model import dtypes
from chef.recipe import custom
from chef.recipe.message import NESTING, ROOT, Tree, descriptors, enum_members, fields_of
from chef.values.scalars import Quoted, decode_text, encode_text


def _recipe_class() -> Any:
    # A pool of its own, so that a program may also compile recipe.proto, or ONE's.
    pool = descriptor_pool.DescriptorPool()
    for file in descriptors().file:
        pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(f"tflchef.{ROOT}"))


ModelRecipe = _recipe_class()


def decoded(data: Bytes, file: str) -> Message:
    try:
        message: Message = ModelRecipe.FromString(bytes(data))
    except DecodeError:
        raise _error(file, (), f"this is not a whole {ROOT} in protobuf's binary form") from None
    return message


class Unfolder:
    """Gives what a parser would: dictionaries, lists and strings."""

    def __init__(self, file: str) -> None:
        self._file = file
        # What has been unfolded, by identity, with the number of values in it.
        self._known: dict[int, tuple[object, Any, int]] = {}
        self._count = self._repeated = 0

    def value(self, value: Any, path: Path = ()) -> Any:
        self._count += 1
        if value is None:
            return None
        if isinstance(value, str):
            return Quoted(value)
        if isinstance(value, (int, float, complex)):
            return _number(value)
        if isinstance(value, bytes):
            return Quoted(decode_text(value))
        if isinstance(value, (np.ndarray, np.generic)):
            return self.value(value.tolist(), path)
        if len(path) > MAX_DEPTH:
            raise _error(self._file, path[:4], f"values nest more than {MAX_DEPTH} deep")
        if id(value) not in self._known:
            before = self._count
            self._known[id(value)] = value, self._container(value, path), self._count - before
        else:
            # Like YAML's aliases, a few lists that hold each other can describe a huge tree.
            self._count += self._known[id(value)][2]
            self._repeated += self._known[id(value)][2]
            if self._repeated > 10 * MAX_ALIAS_GROWTH:
                raise _error(self._file, path[:4], "shared parts unfold to too many values")
        return self._known[id(value)][1]

    def _container(self, value: Any, path: Path) -> Any:
        if isinstance(value, Message):
            return self._message(value, path)
        if isinstance(value, os.PathLike):
            return Quoted(os.fsdecode(value))
        if isinstance(value, Mapping):
            if "operand" in path[-2:] and isinstance(value.get("data"), np.ndarray | np.generic):
                try:
                    value = _with_array(value)
                except ChefError as error:
                    raise _error(self._file, (*path, "data"), str(error)) from None
            return {str(key): self.value(inner, (*path, str(key))) for key, inner in value.items()}
        if isinstance(value, Sequence):
            return [self.value(inner, (*path, i)) for i, inner in enumerate(value)]
        raise _error(self._file, path, f"a recipe cannot hold a {type(value).__name__}")

    def _message(self, message: Message, path: Path) -> dict[str, Any]:
        if len(unknowns := unknown_fields.UnknownFieldSet(message)):
            unknown = unknowns[0]
            problem = f"{message.DESCRIPTOR.name} has no field numbered {unknown.field_number}"
            raise _error(self._file, path, problem)
        fields = {}
        for field, value in message.ListFields():
            if field.enum_type:
                members = field.enum_type.values_by_number
                numbers = [value] if isinstance(value, int) else value
                names = [
                    members[number].name if number in members else number for number in numbers
                ]
                value = names[0] if isinstance(value, int) else names
            elif not isinstance(value, (str, int, float, bytes, Message)):
                value = list(value)
            fields[field.name] = self.value(value, (*path, field.name))
        return fields


def _with_array(operand: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """An array gives its type and shape where none is stated, and goes on as bytes if it fits."""
    array, type, shape = np.asarray(operand["data"]), operand.get("type"), operand.get("shape")
    if array.dtype == object:
        return operand
    if type is None:
        type = "FLOAT32" if array.dtype == np.float64 else dtypes.type_of(array.dtype)
    fits = shape is None or (isinstance(shape, list | tuple) and tuple(shape) == array.shape)
    if not fits or "base64" in operand or dtypes.dtype_of(str(type)) is None:
        return {**operand, "type": type}
    raw = dtypes.encode(dtypes.convert(array, type), type)
    text = binascii.b2a_base64(raw.data, newline=False).decode()
    return {**operand, "type": type, "shape": list(array.shape), "data": None, "base64": text}


def _number(value: int | float | complex) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        # Python refuses to print huge integers, but only in decimal.
        return str(int(value)) if abs(value) < 2**64 else hex(value)
    if isinstance(value, complex):
        return repr(complex(value))
    # With YAML's dots, by which custom options tell them from text.
    return repr(float(value)).replace("inf", ".inf").replace("nan", ".nan")


def as_message(tree: Tree) -> Any:
    message = ModelRecipe()
    _fill(message, tree, ROOT)
    return message


def _fill(message: Any, tree: Tree, name: str) -> None:
    message.SetInParent()
    for key, value in tree.items():
        if key == NESTING:
            continue
        field = fields_of(name)[key]
        plain: Any = custom.to_message(value) if field.is_free else value
        items = plain if field.repeated else (plain,)
        if field.kind == "message":
            for item in items:
                inner = getattr(message, key)
                _fill(inner.add() if field.repeated else inner, item, field.type)
            continue
        if field.kind == "enum":
            items = [enum_members(field.type).get(item, item) for item in items]
        elif field.kind == "string":
            for text in (t for t in items if encode_text(t).decode(errors="replace") != t):
                problem = "is not UTF-8, so no protobuf message can hold it; YAML and text can"
                raise ChefError(f"the {key} {quoted(text)} {problem}")
        if field.repeated:
            getattr(message, key).extend(items)
        else:
            setattr(message, key, bytes(items[0]) if field.kind == "bytes" else items[0])


def _error(file: str, path: Path, message: str) -> ChefError:
    return ChefError.of([Finding("error", "bad-value", message, path, file)])
