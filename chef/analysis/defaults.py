"""The versions and options that the converter would write, for operators that leave them open."""

import contextlib
from collections.abc import Collection, Iterable

from chef.model import Graph, Operator
from chef.ops.definition import KERNEL_ERRORS
from chef.ops.node import Node
from chef.ops.registry import definition_of
from chef.ops.versions import is_16x8, required_version


def imply_options(node: Node, stated: Collection[str]) -> None:
    """Set the options that follow from the operands, except for the `stated` ones."""
    definition, options = definition_of(node.operator), node.operator.options
    if definition is None or definition.implied_options is None or options is None:
        return
    # Operands that imply nothing are for inference and `check` to report.
    with contextlib.suppress(*KERNEL_ERRORS):
        for name, value in definition.implied_options(node).items():
            if name not in stated:
                setattr(options, name, value)


def choose_versions(operators: Iterable[tuple[Graph, Operator]]) -> None:
    """As in the converter, operators of one kind share the highest version that any needs."""
    chosen = list(operators)
    in_16x8 = is_16x8({graph for graph, _ in chosen})
    highest: dict[str, int] = {}
    for graph, operator in chosen:
        needed = required_version(operator, graph, in_16x8) or 1
        highest[operator.label] = max(needed, highest.get(operator.label, 1))
    for _, operator in chosen:
        operator.version = highest[operator.label]
