"""Options tables to and from their recipe messages, whose names and defaults are ONE's."""

import functools
from collections.abc import Mapping
from typing import Any

from chef.model import Options
from chef.recipe.message import Tree, fields_of
from chef.schema.layout import float32_bits

_SCHEMA_NAMES = {
    "activation": "fused_activation_function",
    "squeeze_dim": "squeeze_dims",
    "adjoint_lhs": "adj_x",
    "adjoint_rhs": "adj_y",
}
_CIRCLE_NAMES = {"adj_x": "adjoint_lhs", "adj_y": "adjoint_rhs"}

DETAILS_FIELDS = {
    field.type: name for name, field in fields_of("TensorQuantization").items() if field.is_extra
}
"""The field of `quant` for each kind of quantization details."""


def schema_name(field: str) -> str:
    return _SCHEMA_NAMES.get(field, field)


def from_message(table: str, tree: Tree, message: str | None = None) -> Options:
    given = {schema_name(name): value for name, value in tree.items()}
    return Options.adopt(table, _defaults(message or table) | given)


def with_recipe_defaults(table: str, values: Mapping[str, Any]) -> Options:
    """Like `Options.of`, with a recipe's defaults. A field goes by either of its names."""
    given = {schema_name(name): value for name, value in values.items()}
    options = from_message(table, {})
    for name, value in given.items():
        setattr(options, name, value)
    return options


def to_message(options: Options, format: str | None, message: str | None = None) -> Tree:
    values = options.values()
    tree: Tree = {}
    for name, field, default in _spelling(message or options.table, format == "circle"):
        value = values[field]
        if not _same(value, default):
            tree[name] = value
    return tree


@functools.cache
def _defaults(message: str) -> Tree:
    return {field: default for _, field, default in _spelling(message, False)}


@functools.cache
def _spelling(message: str, circle: bool) -> list[tuple[str, str, Any]]:
    unused = _CIRCLE_NAMES.keys() if circle else _CIRCLE_NAMES.values()
    return [
        (name, schema_name(name), field.default)
        for name, field in fields_of(message).items()
        if name not in unused
    ]


def _same(value: Any, default: Any) -> bool:
    if type(default) is float:
        return float32_bits(value) == float32_bits(default)
    return bool(value == default)
