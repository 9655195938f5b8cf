"""Operator versions: which one an operator needs, and which ones each release loads."""

import functools
import os
from collections.abc import Iterable
from typing import NamedTuple

from chef import schema
from chef.model import Graph, Model, Operator
from chef.ops.definition import KERNEL_ERRORS, Definition
from chef.ops.node import Node, Spec
from chef.ops.operands import Role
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


def required_version(operator: Operator, graph: Graph, in_16x8: bool = False) -> int | None:
    """The version that the converter would write; None where that is not known."""
    if (definition := definition_of(operator)) is None:
        return None
    try:
        node = Node.declared(Model([graph]), graph, operator)
        return version_16x8(definition, node) if in_16x8 else definition.version(node)
    except KERNEL_ERRORS:
        return None


def is_16x8(graphs: Iterable[Graph]) -> bool:
    """Whether any operator gives quantized int16 values."""
    for graph in graphs:
        wide = {i for i, t in enumerate(graph.tensors) if t.type == "INT16" and t.scaling}
        if wide and any(not wide.isdisjoint(operator.outputs) for operator in graph.operators):
            return True
    return False


def version_16x8(definition: Definition, node: Node) -> int:
    """The quantizer for int16 activations marks all that it knows as int8, whatever its type."""
    if definition.version_16x8:
        return definition.version_16x8(node)
    operands = map(definition.operand, range(len(node.inputs)))
    roles = [operand and operand.role for operand in operands]
    weights = {spec.type for spec, role in zip(node.inputs, roles) if spec and role is Role.WEIGHT}
    if definition.quantizing is None or weights & {"INT16", "INT4", "INT2"}:
        return definition.version(node)
    inputs = [_as_int8(s) if role is Role.DATA else s for s, role in zip(node.inputs, roles)]
    outputs = [*map(_as_int8, node.outputs)]
    return definition.version(Node(node.model, node.graph, node.operator, inputs, outputs))


def _as_int8(spec: Spec | None) -> Spec | None:
    return spec._replace(type="INT8") if spec and spec.type != "BOOL" else spec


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
