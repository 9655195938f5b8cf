"""Custom operators' options: FlexBuffer maps as plain values, and ONE's eight built-in maps."""

import math
import re
from typing import Any

from chef.model import flex
from chef.recipe.message import Tree, enum_members, fields_of
from chef.values import scalars
from chef.values.scalars import Quoted

ATTRIBUTES = "composite_attributes"
"""The option that holds a map too, which a recipe may spell as `attributes`."""

_INTEGER = re.compile(r"[-+]?(0|[1-9]\d*|0x[\da-fA-F]+)")
_FLOAT = re.compile(r"[-+]?((\d+\.\d*|\.\d+)(e[-+]?\d+)?|\d+e[-+]?\d+|\.inf|\.nan)", re.IGNORECASE)
_WORDS = {"true": True, "false": False}

_LARGEST_FLOAT32 = 3.4028234663852886e38

_FIXED_MAPS = {
    "AddV2": {"T": 0},
    "Erf": {"T": 0},
    "BroadcastTo": {"T": 0, "Tidx": 2},
    "MatrixBandPart": {"T": 0, "Tindex": 4},
}


def ones_map(custom_code: str | None, options: Tree) -> dict[str, Any] | None:
    """The map that ONE writes for this custom operator, from its options message."""

    def flags(*names: str) -> dict[str, Any]:
        return {name: options.get(name, False) for name in names}

    if custom_code == "All":
        return {"Tidx": 2, **flags("keep_dims")}
    if custom_code == "BatchMatMulV2":
        return {**flags("adj_x", "adj_y"), "T": 0}
    if custom_code == "MatMul":
        return {**flags("transpose_a", "transpose_b"), "T": 0}
    if custom_code == "MaxPoolWithArgmax":
        given = {n: f.default for n, f in fields_of("MaxPoolWithArgmaxOptions").items()} | options
        return {
            "ksize": [1, given["filter_height"], given["filter_width"], 1],
            "strides": [1, given["stride_h"], given["stride_w"], 1],
            "Targmax": enum_members("TensorType").get(given["output_type"], given["output_type"]),
            "padding": given["padding"],
            **flags("include_batch_in_index"),
            "T": 0,
        }
    return _FIXED_MAPS.get(custom_code or "")


def ones_options(custom_code: str | None, raw: bytes, values: dict[str, Any]) -> Tree | None:
    """The options message from which ONE's map comes out as these bytes, if there is one."""
    options: Tree = {name: value for name, value in values.items() if isinstance(value, bool)}
    try:
        if custom_code == "MaxPoolWithArgmax":
            types = {number: name for name, number in enum_members("TensorType").items()}
            sizes = [*values["ksize"][1:3], *values["strides"][1:3]]
            names = ["filter_height", "filter_width", "stride_h", "stride_w"]
            options |= {n: scalars.PARSERS["int32"](repr(s)) for n, s in zip(names, sizes)}
            options["padding"] = {"SAME": "SAME", "VALID": "VALID"}[values["padding"]]
            options["output_type"] = types[values["Targmax"]]
    except (KeyError, TypeError, ValueError):
        return None
    expected = ones_map(custom_code, options)
    return options if expected is not None and encode(expected) == raw else None


def encode(value: Any) -> bytes:
    """Keys keep their order, and lists of numbers are typed vectors, as TensorFlow writes them."""
    from flatbuffers import flexbuffers

    builder = flexbuffers.Builder()

    def add(item: Any) -> None:
        if isinstance(item, dict):
            with builder.Map():
                for key, inner in item.items():
                    if not key.isascii() or "\0" in key:
                        raise ValueError(f"the custom option's key {key!r} must be ASCII")
                    builder.Key(key)
                    add(inner)
        elif isinstance(item, list):
            typed = {type(inner) for inner in item} in ({int}, {float})
            with builder.TypedVector() if typed else builder.Vector():
                for inner in item:
                    add(inner)
        elif isinstance(item, float) and _LARGEST_FLOAT32 < abs(item) < math.inf:
            # The library tries 32 bits first, and overflows.
            builder.Float(item, byte_width=8)
        else:
            builder.Add(item)

    try:
        add(value)
    except (AttributeError, TypeError) as error:
        raise ValueError(f"custom options hold plain values under text keys ({error})") from None
    return bytes(builder.Finish())


def readable(raw: bytes) -> dict[str, Any] | None:
    """The map that encodes to exactly these bytes, if both spellings can write it."""
    values = flex.read_map(raw)
    try:
        return values if values and _is_writable(values) and encode(values) == raw else None
    except ValueError:
        return None


def readable_attributes(raw: bytes) -> dict[str, Any] | None:
    """The same for a composite's attributes, which are often an empty map."""
    return {} if raw == encode({}) else readable(bytes(raw))


def _is_writable(value: Any) -> bool:
    # In protobuf text an empty map or list would look like null, and in YAML << merges.
    if isinstance(value, dict):
        return "<<" not in value and _is_writable(list(value.values()))
    if isinstance(value, list):
        return bool(value) and all(map(_is_writable, value))
    if type(value) is int:
        return value < 2**63
    return value is None or (isinstance(value, str | int | float) and value == value)


def from_yaml(raw: Any) -> Any:
    """No field gives these scalars a type, so their looks do, by YAML 1.2's rules."""
    if isinstance(raw, dict):
        return {str(key): from_yaml(value) for key, value in raw.items()}
    if isinstance(raw, list):
        return [from_yaml(item) for item in raw]
    if raw is None or isinstance(raw, Quoted):
        return raw if raw is None else str(raw)
    if _INTEGER.fullmatch(raw):
        return scalars.PARSERS["int64"](raw)
    return scalars.parse_double(raw) if _FLOAT.fullmatch(raw) else _WORDS.get(raw.lower(), raw)


def from_message(tree: Tree) -> Any:
    """The value that a FlexValue message spells."""
    said = [name for name in tree if name != "key"]
    if len(said) > 1:
        raise ValueError(f"a custom option is one thing, not {' and '.join(said)}")
    if "entry" in tree:
        entries = {entry.get("key", ""): from_message(entry) for entry in tree["entry"]}
        if len(entries) < len(tree["entry"]):
            raise ValueError("two custom options have the same key")
        return entries
    if "item" in tree:
        return [from_message(item) for item in tree["item"]]
    return tree[said[0]] if said else None


def to_message(value: Any) -> Tree:
    if isinstance(value, dict):
        return {"entry": [{"key": key, **to_message(inner)} for key, inner in value.items()]}
    if isinstance(value, list):
        return {"item": [to_message(item) for item in value]}
    return (
        {} if value is None else {"string" if type(value) is str else type(value).__name__: value}
    )
