"""The table of operators that can be inferred, checked and run."""

import importlib
import os
from collections.abc import Callable, Iterable

from chef.errors import ChefError
from chef.model import Operator
from chef.ops.definition import Definition, no_kernel

Lookup = Callable[[Operator], Definition | None]

INDEX = os.path.join(os.path.dirname(__file__), "definitions", "index.tsv")
"""Each operator's module, so that a model does not wait for the operators that it lacks.

docs/operator_table.py writes it from the modules' DEFINITIONS.
"""

with open(INDEX, encoding="utf-8") as _lines:
    _MODULES = dict(map(str.split, _lines))
_definitions: dict[tuple[bool, str], Definition] = {}


def definition_of(operator: Operator) -> Definition | None:
    key = _key(operator)
    if key not in _definitions and key[1] in _MODULES:
        _load(_MODULES[key[1]])
    return _definitions.get(key)


def all_definitions() -> dict[str, Definition]:
    """Those that run: by the schema's names, and custom operators by their own."""
    if len(_definitions) < len(_MODULES):
        for module in sorted(set(_MODULES.values())):
            _load(module)
    return {
        name: definition
        for (_, name), definition in sorted(_definitions.items(), key=lambda e: e[0][1])
        if definition.prepare is not no_kernel
    }


def definitions_in(module: str) -> list[Definition]:
    found: list[Definition] = importlib.import_module(f"chef.ops.definitions.{module}").DEFINITIONS
    return found


def extended(definitions: Iterable[Definition]) -> Lookup:
    """Like `definition_of`, with a user's own definitions ahead of ours."""
    own = {}
    for definition in [definitions] if isinstance(definitions, Definition) else definitions:
        if not isinstance(definition, Definition):
            raise ChefError(f"definitions are chef.Definition, not {type(definition).__name__}")
        own[definition.key] = definition
    if not own:
        return definition_of
    return lambda operator: own.get(_key(operator)) or definition_of(operator)


def _key(operator: Operator) -> tuple[bool, str]:
    return operator.is_custom, operator.label


def _load(module: str) -> None:
    for definition in definitions_in(module):
        _definitions.setdefault(definition.key, definition)
