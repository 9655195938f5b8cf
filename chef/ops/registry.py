"""The table of operators that can be inferred, checked and run."""

import importlib
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from chef.arrays import Array
from chef.errors import InvalidError
from chef.model import Operator
from chef.ops.node import Node, Settings, Spec

Kernel = Callable[..., Array | Sequence[Array]]
"""Takes an array or None for each input; gives the output, or a sequence of several.

It changes no argument. A result is a new array, a view of an argument, or read-only.
"""

Count = int | tuple[int, int | None]
"""Exactly so many operands, or the least and the most."""


ANY_TYPE: tuple[str, ...] = ()
"""The `types` of an operator that only passes its inputs on."""


class Rule(NamedTuple):
    """All that is known about one operator.

    `infer` gives the outputs, with quantization only where the operator keeps its input's, and
    raises InvalidError for what no runtime should accept. It runs nothing and reads no weights.
    `prepare` does the work that need not be repeated for each run, and raises UnsupportedError
    for a valid operator that it has no kernel for. `types` are the types of the main input that
    the kernel takes.

    A `stateful` operator is never computed ahead of a run, and its kernel alone decides its
    output shapes. `calls` gives the graphs that it runs. `updates` are the positions of the inputs
    that it replaces; the kernel gives their new values after its outputs.
    """

    infer: Callable[[Node], Sequence[Spec]]
    prepare: Callable[[Node, Settings], Kernel]
    types: tuple[str, ...]
    inputs: Count = 1
    outputs: Count = 1
    main_input: int = 0
    stateful: bool = False
    calls: Callable[[Node], Sequence[int]] | None = None
    updates: tuple[int, ...] = ()

    def output_specs(self, node: Node) -> Sequence[Spec]:
        """`infer`, once the operands have been counted."""
        if len(node.inputs) != self.inputs:
            _require_count("input", len(node.inputs), self.inputs)
        if len(node.outputs) != self.outputs:
            _require_count("output", len(node.outputs), self.outputs)
        specs = self.infer(node)
        if len(specs) != len(node.outputs):
            _require_count("output", len(node.outputs), len(specs))
        return specs


_rules: dict[str, Rule] = {}
# Each module of this folder has a RULES dictionary. They load as operators are asked for, so
# that a pooling recipe does not wait for the rest.
_unloaded = sorted(
    (
        name.removesuffix(".py")
        for name in os.listdir(os.path.join(os.path.dirname(__file__), "definitions"))
        if name.endswith(".py") and not name.startswith("_")
    ),
    key=lambda name: name in ("padding", "pooling"),
)


def rule_for(operator: Operator) -> Rule | None:
    """Builtin operators go by the schema's name, custom ones by `CUSTOM:name`."""
    key = f"CUSTOM:{operator.custom_code}" if operator.type == "CUSTOM" else str(operator.type)
    while key not in _rules and _unloaded:
        _load_next()
    return _rules.get(key)


def all_rules() -> dict[str, Rule]:
    while _unloaded:
        _load_next()
    return dict(sorted(_rules.items()))


def _load_next() -> None:
    for name in _unloaded[-1:]:
        _rules.update(importlib.import_module(f"chef.ops.definitions.{name}").RULES)
        # Only now, so that another thread never takes a half-loaded table for a whole one.
        _unloaded[:] = [other for other in _unloaded if other != name]


def _require_count(side: str, given: int, count: Count) -> None:
    least, most = (count, count) if isinstance(count, int) else count
    if given < least or (most is not None and given > most):
        span = f"at least {least}" if most is None else f"{least} to {most}"
        wanted = str(least) if least == most else span
        raise InvalidError(f"takes {wanted} {side}(s), but has {given}", "operand-count")
