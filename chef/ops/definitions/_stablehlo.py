"""StableHLO's types, and the graphs of one operator with which it says how values combine."""

from collections.abc import Iterator, Mapping

import numpy as np

from chef.errors import InvalidError, UnsupportedError
from chef.model import Graph
from chef.ops.node import Node
from chef.ops.support import Objection, refuses

STABLEHLO_BITS = ("INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64", "BOOL")
STABLEHLO_NUMBERS = ("FLOAT32", "FLOAT16", "FLOAT64", *STABLEHLO_BITS)

STABLEHLO_BODIES: Mapping[str, np.ufunc] = {
    "STABLEHLO_ADD": np.add,
    "STABLEHLO_MULTIPLY": np.multiply,
    "STABLEHLO_MAXIMUM": np.maximum,
    "STABLEHLO_MINIMUM": np.minimum,
}
BODIES: Mapping[str, np.ufunc] = {
    **STABLEHLO_BODIES,
    "ADD": np.add,
    "MUL": np.multiply,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "STABLEHLO_AND": np.logical_and,
    "LOGICAL_AND": np.logical_and,
    "LOGICAL_OR": np.logical_or,
}


def body_of(node: Node) -> Graph:
    number, graphs = getattr(node.options, node.options.graph_fields[0]), node.model.graphs
    if not 0 <= number < len(graphs):
        raise InvalidError(f"its body is graph {number}, but the model has {len(graphs)}")
    graph: Graph = graphs[number]
    return graph


def body_function(node: Node) -> np.ufunc:
    body = body_of(node)
    if len(body.operators) != 1 or body.operators[0].label not in BODIES:
        raise UnsupportedError(f"no kernel for a body other than one of {', '.join(BODIES)}")
    (operator,) = body.operators
    activation = getattr(operator.options, "fused_activation_function", "NONE")
    if sorted(operator.inputs) != sorted(body.inputs) or activation != "NONE":
        raise UnsupportedError("no kernel for a body that does more than combine its two inputs")
    return BODIES[operator.label]


def body_among(node: Node, known: Mapping[str, np.ufunc]) -> Iterator[Objection]:
    labels = [operator.label for operator in body_of(node).operators]
    if len(labels) != 1 or labels[0] not in known:
        found = ", ".join(labels[:3]) or "none"
        yield refuses(node, "options", f"needs a body of one of {', '.join(known)}, not {found}")
