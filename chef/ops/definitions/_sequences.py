"""What recurrent operators share: their states, their matrices and the way that they run."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from chef.arrays import Array, Shape
from chef.errors import InvalidError
from chef.kernels.weighted import layers
from chef.kernels.weighted.matrices import matrix_product
from chef.kernels.weighted.recurrence import Recurrence, unrolled
from chef.model.dtypes import TypeName
from chef.ops.definitions._codings import scales_of, weight_scales
from chef.ops.definitions._simple import require_rank, require_shape
from chef.ops.definitions._weighted import signed, when_constant
from chef.ops.definitions._weighted_demands import asymmetry
from chef.ops.node import Node, Spec
from chef.ops.support import Objection, refuses
from chef.ops.versioning import first

MATRIX_TYPES = ("FLOAT32", "INT8", "UINT8")
# The position of an operand that an operator does not have.
ABSENT = 99
# BLAS is up to four times as fast on so few weights if it need not turn them itself.
_MOST_TURNED = 1 << 16

Types = Mapping[int, Sequence[TypeName]]
"""The types that the inputs at some positions may have."""


class Pass(NamedTuple):
    """One way through a sequence: the positions of what it reads, and how to build its steps."""

    sources: Sequence[int]
    learned: Sequence[int]
    states: Sequence[int]
    build: Callable[[Mapping[int, Any]], Recurrence]


def pass_kernel(node: Node, way: Pass, backwards: bool = False) -> Callable[..., list[Array]]:
    """It gives the outputs, then the states. Those that are no variables stay as they were."""
    learned, axis = way.learned, time_axis(node)
    recurrence = when_constant(node, learned, lambda *values: way.build(dict(zip(learned, values))))
    lasting = [is_variable(node, position) for position in way.states]

    def kernel(*values: Array) -> list[Array]:
        inputs, states = ([values[p] for p in places] for places in (way.sources, way.states))
        outputs, *last = unrolled(recurrence(values), inputs, states, axis, backwards)
        return [outputs, *(new if kept else old for new, old, kept in zip(last, states, lasting))]

    return kernel


def time_axis(node: Node) -> int | None:
    """None for an operator that takes one step."""
    time_major = node.options.values().get("time_major")
    return None if time_major is None else 0 if time_major else 1


def batch_size(node: Node) -> int:
    x, axis = node.input(0), time_axis(node)
    rank = 2 if axis is None else 3
    require_rank(x, rank, rank)
    return x.shape[1 if axis == 0 else 0]


def source_depth(node: Node, position: int) -> int:
    """A further input has as many samples and moments as the first."""
    spec, leading = node.input(position), node.input(0).shape[:-1]
    require_shape(spec, (*leading, *spec.shape[-1:]), f"input {position}")
    return spec.shape[-1]


def require_learned(node: Node, shapes: Mapping[int, Shape]) -> None:
    """Integer factors also need their one scale."""
    for position, shape in shapes.items():
        spec = node.input(position)
        require_shape(spec, shape, f"input {position}")
        if spec.type in ("INT8", "UINT8", "INT16"):
            scales_of(spec, f"input {position}")


def require_state(node: Node, position: int, count: int, what: str) -> None:
    found = math.prod(node.input(position).shape)
    if found != count:
        raise InvalidError(f"{what} must have {count} values, not {found}")


def present(node: Node, positions: Sequence[int]) -> list[int]:
    return [position for position in positions if node.optional_input(position)]


def is_variable(node: Node, position: int) -> bool:
    return node.graph.tensors[node.operator.inputs[position]].is_variable


def matrix_types(node: Node, positions: Sequence[int], leading: int) -> Types:
    """Beside a float input, all are of one type: float, or hybrid."""
    type = node.input(leading).type
    return dict.fromkeys(positions, (type,) if type in MATRIX_TYPES else MATRIX_TYPES)


def typed(node: Node, types: Types) -> Iterator[Objection]:
    for position, taken in types.items():
        if (spec := node.optional_input(position)) and spec.type not in taken:
            wanted = " or ".join(map(str, taken))
            yield refuses(node, "type", f"takes {wanted} as input {position}, not {spec.type}")
            return


def variables(node: Node, positions: Sequence[int]) -> Iterator[Objection]:
    for position in positions:
        if not is_variable(node, position):
            yield refuses(node, "operands", f"needs a variable tensor as input {position}, a state")


def state_shape(node: Node, position: int) -> Iterator[Objection]:
    shape, batch = node.input(position).shape, batch_size(node)
    if len(shape) != 2 or shape[0] != batch:
        wanted = [batch, math.prod(shape) // max(batch, 1)]
        yield refuses(node, "shape", f"needs a state of the shape {wanted}, not {list(shape)}")


def symmetric(node: Node, positions: Sequence[int]) -> Iterator[Objection]:
    for position in present(node, positions):
        yield from asymmetry(node, node.input(position), refused=False)


def real_matrix(
    node: Node, positions: Sequence[int], values: Mapping[int, Any], bias: Array | None = None
) -> layers.Layer:
    """A float input times these float or hybrid matrices, side by side. Rows are outputs."""
    specs, weights = [node.input(p) for p in positions], stacked(positions, values)
    if specs[0].type == "FLOAT32":
        # It is called at every moment, so it takes the shortest way.
        right = weights.T.copy() if weights.size <= _MOST_TURNED else weights.T
        return (lambda x: x.dot(right)) if bias is None else lambda x: x.dot(right) + bias
    contraction = matrix_product(transposed=True, recurrent=True)
    scales = np.concatenate([weight_scales(spec).repeat(spec.shape[0]) for spec in specs])
    asymmetric = node.options.asymmetric_quantize_inputs
    return layers.hybrid_layer(contraction, signed(weights), scales, bias, np.asarray, asymmetric)


def summed(first: layers.Layer, second: layers.Layer | None) -> Callable[..., Array]:
    """The drive from an input, and perhaps from an auxiliary one."""
    return first if second is None else lambda x, auxiliary: first(x) + second(auxiliary)


def stacked(positions: Sequence[int], values: Mapping[int, Any]) -> Array:
    arrays: list[Array] = [values[position] for position in positions]
    return np.concatenate(arrays) if len(arrays) > 1 else arrays[0]


def real_values(spec: Spec, values: Array) -> Array:
    """Float or hybrid weights as floats."""
    return values if spec.type == "FLOAT32" else signed(values) * weight_scales(spec)


def hybrid_version(node: Node, symmetric: int, asymmetric: int, weights: int = 1) -> int:
    version = asymmetric if node.options.asymmetric_quantize_inputs else symmetric
    spec = node.optional_input(weights)
    return first((spec and (node.input(0).type, spec.type) == ("FLOAT32", "INT8"), version))
