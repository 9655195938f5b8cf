"""Operator versions: which one an operator needs, and which ones each release loads."""

import functools
import os
from typing import NamedTuple

from chef import schema
from chef.model import Graph, Model, Operator
from chef.ops.definition import KERNEL_ERRORS
from chef.ops.node import Node
from chef.ops.registry import definition_of


class Versions(NamedTuple):
    """`highest` has an entry for each LiteRT release; `releases` are TensorFlow's."""

    lowest: int
    highest: tuple[int, ...]
    releases: tuple[str, ...]

    def release_of(self, version: int) -> str | None:
        """The TensorFlow release that brought a version; None if none has yet."""
        position = max(version - self.lowest, 0)
        return self.releases[position] if position < len(self.releases) else None


@functools.cache
def known_versions() -> dict[str, Versions]:
    path = os.path.join(os.path.dirname(schema.__file__), "versions.tsv")
    with open(path, encoding="utf-8") as file:
        rows = [line.split("\t") for line in file if not line.startswith("#")]
    return {
        name: Versions(int(lowest), tuple(map(int, highest)), tuple(releases.split()))
        for name, lowest, *highest, releases in rows
    }


def required_version(operator: Operator, graph: Graph) -> int | None:
    """The version that the converter would write; None where that is not known."""
    definition = definition_of(operator)
    try:
        return (
            definition.version(Node.declared(Model([graph]), graph, operator))
            if definition
            else None
        )
    except KERNEL_ERRORS:
        return None


def oldest_runtime(model: Model) -> str | None:
    """The first TensorFlow release that loads every builtin operator; None if none does."""
    releases = []
    for operator in (operator for graph in model.graphs for operator in graph.operators):
        if not operator.is_custom:
            versions = known_versions().get(str(operator.type))
            releases.append(versions and versions.release_of(operator.version))
    if not all(releases):
        return None
    return max(filter(None, releases), key=lambda r: [*map(int, r.split("."))], default="1.5.0")
