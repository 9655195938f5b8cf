"""The table of operators that can be inferred, checked and run."""

import functools
import importlib
import itertools
import os
from collections.abc import Callable, Iterable

from chef.errors import ChefError
from chef.model import Operator
from chef.ops.definition import Definition, no_kernel

Lookup = Callable[[Operator], Definition | None]

_definitions: dict[tuple[bool, str], Definition] = {}
_FOLDER = os.path.join(os.path.dirname(__file__), "definitions")
# Each module of that folder lists its DEFINITIONS. They load as operators are asked for, so that
# a model does not wait for those that it lacks.
_unloaded = sorted(
    name.removesuffix(".py")
    for name in os.listdir(_FOLDER)
    if name.endswith(".py") and not name.startswith("_")
)


def definition_of(operator: Operator) -> Definition | None:
    key = _key(operator)
    while key not in _definitions and _unloaded:
        _load_next(key[1])
    return _definitions.get(key)


def all_definitions() -> dict[str, Definition]:
    """Those that run: by the schema's names, and custom operators by their own."""
    while _unloaded:
        _load_next()
    return {
        name: definition
        for (_, name), definition in sorted(_definitions.items(), key=lambda e: e[0][1])
        if definition.prepare is not no_kernel
    }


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


@functools.cache
def _quoted_words(module: str) -> frozenset[str]:
    with open(os.path.join(_FOLDER, f"{module}.py"), encoding="utf-8") as file:
        return frozenset(file.read().split('"'))


def _load_next(wanted: str | None = None) -> None:
    """A module that mentions the wanted operator goes first."""
    likely = (name for name in tuple(_unloaded) if wanted and wanted in _quoted_words(name))
    for name in [*itertools.islice(likely, 1)] or _unloaded[-1:]:
        module = importlib.import_module(f"chef.ops.definitions.{name}")
        _definitions.update((definition.key, definition) for definition in module.DEFINITIONS)
        # Only now, so that another thread never takes a half-loaded table for a whole one.
        _unloaded[:] = [other for other in _unloaded if other != name]
