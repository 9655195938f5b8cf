"""A JSON Schema for the YAML spelling, generated from the recipe message."""

from collections.abc import Iterable
from typing import Any

from chef.recipe import operator_names
from chef.recipe.message import (
    ROOT,
    SCHEMES,
    Field,
    descriptors,
    enum_members,
    fields_of,
    is_dimension_list,
)
from chef.schema.formats import OPERATORS

Json = dict[str, Any]

# A scalar is read by its field's type, so a name may look like a number and a number like text.
_SCALAR: Json = {"type": ["string", "number", "boolean"]}
_NUMBER_TEXT = r"^([-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?[fF]?|[-+]?inf|nan(:0x[0-9a-f]+)?)$"
_KINDS: dict[str, Json] = {
    "string": _SCALAR,
    "bytes": _SCALAR,
    "bool": {"type": "boolean"},
    "float": {"type": ["number", "string"], "pattern": _NUMBER_TEXT},
    "double": {"type": ["number", "string"], "pattern": _NUMBER_TEXT},
    "int32": {"type": "integer"},
    "int64": {"type": "integer"},
    "uint32": {"type": "integer", "minimum": 0},
    "uint64": {"type": "integer", "minimum": 0},
}


def json_schema() -> Json:
    comments = _comments()
    definitions: Json = {
        "Values": {"anyOf": [_SCALAR, {"type": "array", "items": _reference("Values")}]}
    }
    for message in (m for file in descriptors().file for m in file.message_type):
        name = message.name
        if message.enum_type:
            definitions[name] = _choice(enum_members(name))
        elif name != "FlexValue":
            definitions[name] = _message(name, comments)
    operation = definitions["Operation"]
    operation["required"] = ["type"]
    names = [*dict.fromkeys([*map(operator_names.recipe_name, OPERATORS), *OPERATORS])]
    operation["properties"]["type"] |= _choice(names)
    operation["properties"]["options"] = {"description": "The options that this operator takes."}
    operation["properties"]["version"]["type"] = ["integer", "string"]
    operation["properties"]["version"]["pattern"] = "^auto$"
    definitions[ROOT]["properties"]["quantize"]["enum"] = [*SCHEMES, "none"]
    operation["allOf"] = [
        {
            "if": {
                "properties": {"type": _loosely([type, operator_names.recipe_name(type)])},
                "not": {"required": ["options_table"]},
            },
            "then": {"properties": {"options": _reference(traits.options_table)}},
        }
        for type, traits in OPERATORS.items()
        if traits.options_table
    ]
    definitions["Operand"]["required"] = ["name"]
    definitions["Operand"]["properties"]["data"]["anyOf"] = [_reference("Values")]
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "tflchef recipe",
        **definitions.pop(ROOT),
        "patternProperties": {r"^(x-|\.|_|\$schema)": {}},
        "definitions": definitions,
    }


def _message(name: str, comments: dict[tuple[str, str], str]) -> Json:
    properties = {}
    for field in fields_of(name).values():
        comment = comments.get((name, field.name))
        properties[field.name] = _field(field) | ({"description": comment} if comment else {})
    schema: Json = {"type": "object", "properties": properties, "additionalProperties": False}
    if is_dimension_list(name):
        automatic = [{"const": "auto"}] if "auto" in properties else []
        return {"anyOf": [*properties["dim"]["anyOf"], *automatic, schema]}
    return {"anyOf": [_SCALAR, schema]} if name == "Blob" else schema


def _field(field: Field) -> Json:
    if field.type == "FlexValue":
        return {}
    one = _KINDS.get(field.kind) or _reference(field.type)
    if field.repeated:
        return {"anyOf": [{"type": "array", "items": one}, one]}
    default = {"default": field.default} if field.default and field.kind != "float" else {}
    return ({"allOf": [one]} if "$ref" in one else one) | default


def _choice(names: Iterable[str]) -> Json:
    """The listed form makes editors complete the names; the pattern allows any letter case."""
    listed = list(names)
    return {"anyOf": [{"enum": listed}, _loosely(listed), {"type": "integer"}]}


def _loosely(names: Iterable[str]) -> Json:
    patterns = (
        "".join(f"[{c}{c.lower()}]" if c.isalpha() else c for c in name.upper()) for name in names
    )
    return {"type": "string", "pattern": f"^({'|'.join(dict.fromkeys(patterns))})$"}


def _reference(name: str) -> Json:
    return {"$ref": f"#/definitions/{name}"}


def _comments() -> dict[tuple[str, str], str]:
    comments = {}
    for file in descriptors().file:
        for place in file.source_code_info.location:
            message = file.message_type[place.path[1]]
            comments[message.name, message.field[place.path[3]].name] = place.leading_comments
    return comments
