"""Give parsed text the types of the recipe message. Both spellings meet here."""

import functools
import re
from collections.abc import Callable
from typing import Any

from chef.errors import Path, did_you_mean, quoted
from chef.recipe import custom, operator_names
from chef.recipe.message import (
    NESTING,
    ROOT,
    Field,
    Tree,
    enum_members,
    fields_of,
    is_dimension_list,
)
from chef.recipe.report import Report
from chef.schema import formats
from chef.values import scalars

# Top-level keys that are free for YAML anchors and editors.
_FREE_KEYS = ("x-", ".", "_", "$schema")
_NUMBER = re.compile(r"-?(\d+|0[xX][\da-fA-F]+)")
_OPERATION = fields_of("Operation")
_Parse = Callable[[str], Any]
_Parsers = dict[str, _Parse]


def bind(raw: Any, spelling: str, report: Report) -> Tree:
    """The typed tree. What is wrong is reported and left out."""
    format = "tflite"
    if isinstance(raw, dict):
        raw = without_free_keys(raw)
        format = "circle" if str(raw.get("format")).lower() in ("circle", "1") else format
    return _Binder(spelling, format, report).message(raw, ROOT, ()) or {}


def without_free_keys(raw: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in raw.items() if not key.startswith(_FREE_KEYS)}


@functools.cache
def _plan(message: str, format: str) -> tuple[_Parsers, _Parsers, dict[str, Field]]:
    """How to read each of the message's single values and lists of values; and all its fields."""
    single: _Parsers = {}
    repeated: _Parsers = {}
    for name, f in fields_of(message).items():
        if f.kind != "message":
            parse = _enum_parser(f.type, format) if f.kind == "enum" else scalars.PARSERS[f.kind]
            (repeated if f.repeated else single)[name] = parse
    return single, repeated, fields_of(message)


@functools.cache
def _enum_parser(enum: str, format: str) -> _Parse:
    members = enum_members(enum)
    by_upper = {name.upper(): name for name in members}
    # The formats number some members differently, and a number they lack stays a number.
    numbers = formats.named(format).schema.enums.get(enum, members)
    by_number = {number: name for name, number in numbers.items()}

    @functools.lru_cache(maxsize=256)
    def parse(text: str) -> str | int:
        if name := by_upper.get(text.upper()):
            return name
        if _NUMBER.fullmatch(text):
            number = scalars.PARSERS["int32"](text)
            if number in by_number or enum not in ("Format", "SparseIndexVecType"):
                return by_number.get(number, number)
        hint = did_you_mean(text, members) or f"; choose from {', '.join(members)}"
        raise ValueError(f"{quoted(text)} is not a {enum}{hint}")

    return parse


class _Binder:
    def __init__(self, spelling: str, format: str, report: Report) -> None:
        self._spelling = spelling
        self._format = format
        self._report = report
        # Parsers give equal small parts as one object, and each is bound once.
        self._bound: dict[tuple[int, Field], Tree] = {}

    def message(self, raw: Any, name: str, path: Path) -> Tree | None:
        if type(raw) is not dict:
            raw = self._expanded(raw, name, path)
            if raw is None:
                return None
        single, repeated, fields = _plan(name, self._format)
        tree: Tree = {}
        for key, value in raw.items():
            try:
                if value is None and key in fields:
                    continue
                if key in single:
                    if not isinstance(value, str):
                        raise ValueError(f"{key} takes one plain value, and only once")
                    if key == "version" and name == "Operation" and value.lower() == "auto":
                        key, value = "auto_version", "true"
                    tree[key] = single[key](value)
                elif key in repeated:
                    if key == "data":
                        tree[NESTING], tree[key] = _flattened(value)
                    elif type(value) is str and repeated[key] is str:
                        tree[key] = (value,)
                    else:
                        tree[key] = _parsed_list(value, repeated[key])
                elif key == "options" and name == "Operation":
                    self._options(raw, path, tree)
                elif key not in fields:
                    self._unknown(key, name, path)
                elif (bound := self._bound.get((id(value), fields[key]))) is not None:
                    tree[key] = bound
                else:
                    self._nested(fields[key], value, (*path, key), tree)
            except ValueError as error:
                index = (error.index,) if isinstance(error, scalars.BadItemError) else ()
                self._report.error((*path, key, *index), "bad-value", str(error))
        return tree

    def _nested(self, field: Field, value: Any, path: Path, tree: Tree) -> None:
        if field.repeated:
            items = value if type(value) is list else [value]
            # A bad item leaves an empty one, so that later items keep their numbers.
            tree[field.name] = [
                self.message(item, field.type, (*path, i)) or {} for i, item in enumerate(items)
            ]
        elif field.is_free and self._spelling == "text":
            tree[field.name] = custom.from_message(self.message(value, field.type, path) or {})
        elif field.is_free:
            tree[field.name] = custom.from_yaml(value)
        else:
            count = self._report.count
            if (bound := self.message(value, field.type, path)) is not None:
                tree[field.name] = bound
                if count == self._report.count:
                    self._bound[id(value), field] = bound

    def _expanded(self, raw: Any, name: str, path: Path) -> dict[str, Any] | None:
        """The message that a shorthand stands for."""
        repeated = isinstance(raw, list) and any(isinstance(item, dict) for item in raw)
        if is_dimension_list(name) and not repeated:
            return {"auto": "true"} if str(raw).lower() == "auto" else {"dim": raw}
        if name == "Blob" and isinstance(raw, str):
            return {"text": raw}
        subject = next((step for step in reversed(path) if isinstance(step, str)), "a recipe")
        if repeated and path:
            problem = f"{subject} may be given only once"
        else:
            examples = ", ".join(list(fields_of(name))[:3])
            problem = f"{subject} needs fields{examples and ' such as '}{examples}"
            problem += f", not {quoted(raw)}" if isinstance(raw, str) else ""
        self._report.error(path, "bad-value", problem)
        return None

    def _unknown(self, key: str, name: str, path: Path) -> None:
        choices = [*fields_of(name), *["options"] * (name == "Operation")]
        hint = did_you_mean(key, choices)
        if key == "fused_activation_function" and "activation" in choices:
            hint = "; did you mean 'activation'?"
        elif ":" in key:
            hint = "; YAML needs a space after the colon"
        elif not hint and 0 < len(choices) < 12:
            hint = f"; it has {', '.join(choices)}"
        self._report.error(
            (*path, key), "unknown-field", f"{name} has no field {quoted(key)}{hint}"
        )

    def _options(self, raw: dict[str, Any], path: Path, tree: Tree) -> None:
        """Bind `options` as the field that the operator takes."""
        if raw["options"] is None:
            return
        type = operator_names.operator_type(str(raw.get("type")))
        if tables := raw.get("options_table"):
            first = tables[0] if isinstance(tables, list) else tables
            field = operator_names.table_field(str(first))
        else:
            field = operator_names.options_field(type, raw.get("custom_code"))
        if field is None:
            if type is not None and raw["options"] and not tables:
                self._report.error((*path, "options"), "unknown-field", f"{type} takes no options")
        elif field in raw:
            self._report.error((*path, "options"), "bad-value", f"{field} is given as well")
        elif (bound := self._bound.get((id(raw["options"]), _OPERATION[field]))) is not None:
            tree[field] = bound
        else:
            self._nested(_OPERATION[field], raw["options"], (*path, "options"), tree)


def _parsed_list(value: Any, parse: _Parse) -> tuple[Any, ...]:
    if type(value) is not list:
        value = [value]
    if parse is str and {*map(type, value)} == {str}:
        return tuple(value)
    parsed: list[Any] = []
    try:
        for item in value:
            if item is None and parse is str:
                item = ""
            elif not isinstance(item, str):
                raise ValueError("a plain value is needed here")
            parsed.append(parse(item))
    except ValueError as error:
        raise scalars.BadItemError(len(parsed), str(error)) from None
    return tuple(parsed)


def _flattened(value: Any) -> tuple[tuple[int, ...], list[str]]:
    shape: list[int] = []
    items = [value]
    while items and all(type(item) is list for item in items):
        lengths = {len(item) for item in items}
        if len(lengths) > 1:
            raise ValueError(f"the rows of data differ in length: {sorted(lengths)[:8]}")
        shape += lengths
        items = [inner for item in items for inner in item]
    if not all(isinstance(item, str) for item in items):
        raise ValueError("data must be plain values in evenly nested lists")
    return tuple(shape), items
