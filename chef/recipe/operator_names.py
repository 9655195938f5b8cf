"""What recipes call operators, and which field holds their options."""

import functools
import re

from chef.errors import did_you_mean, quoted
from chef.recipe.message import fields_of
from chef.schema.formats import CUSTOM, OPERATORS, TFLITE

# The custom operators that ONE describes with an options message.
CUSTOM_OPTION_FIELDS = {
    "All": "all_options",
    "BatchMatMulV2": "batch_matmul_options",
    "MatMul": "matmul_options",
    "MaxPoolWithArgmax": "max_pool_with_argmax_options",
}
# Without an options message these get no options table; all others get the recipe defaults.
BARE_BY_DEFAULT = ("RESHAPE", "CAST")
# All that ONE's circlechef cooks beside Circle's own operators.
_IN_BOTH_COOKERS = ("BATCH_MATMUL", "DEQUANTIZE", "FULLY_CONNECTED", "QUANTIZE")


def one_cooks(type: str | int, format: str) -> bool:
    """Whether ONE's cooker for this format has the builtin operator."""
    if type not in OPERATORS or not OPERATORS[str(type)].recipe_name:
        return False
    if format == TFLITE.name:
        # Its custom operator of the same name takes this one's place, and then has no name.
        return type in TFLITE.operators and type != "BROADCAST_TO"
    return type in _IN_BOTH_COOKERS or type not in TFLITE.operators


def recipe_name(type: str | int) -> str:
    traits = OPERATORS.get(str(type))
    return "Custom" if type == CUSTOM else (traits and traits.recipe_name) or str(type)


@functools.cache
def _by_loose_name() -> dict[str, str]:
    return {_loose(name): type for type in OPERATORS for name in (type, recipe_name(type))}


@functools.lru_cache(maxsize=1024)
def operator_type(name: str) -> str | int | None:
    """The schema's name for an operator as a recipe writes it, or its number."""
    return int(name) if re.fullmatch(r"-?\d{1,10}", name) else _by_loose_name().get(_loose(name))


def unknown_operator(name: str) -> str:
    names = [recipe_name(type) for type in OPERATORS]
    hint = did_you_mean(name, [*names, *OPERATORS] if "_" in name else names)
    if name in CUSTOM_OPTION_FIELDS or not hint:
        hint = "; for a custom operator, write type Custom and give its name as custom_code"
    return f"unknown operator {quoted(name)}{hint}"


def options_field(type: str | int | None, custom_code: object = None) -> str | None:
    """The field of Operation that `options` stands for."""
    if type == CUSTOM:
        return CUSTOM_OPTION_FIELDS.get(str(custom_code), "custom_options")
    return OPERATORS[type].options_field if isinstance(type, str) else None


@functools.cache
def table_field(table: str) -> str | None:
    """A field of Operation that can hold this options table."""
    return next((t.options_field for t in OPERATORS.values() if t.options_table == table), None)


@functools.cache
def option_fields() -> frozenset[str]:
    return frozenset(
        name
        for name, field in fields_of("Operation").items()
        if field.kind == "message" and name.endswith("_options")
    )


def _loose(name: str) -> str:
    return name.replace("_", "").lower()
