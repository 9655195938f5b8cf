"""What recurrent operators share: states of any shape, and the walk along time."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError, UnsupportedError
from chef.kernels.weighted import layers
from chef.kernels.weighted.products import matrix_product
from chef.ops.definitions._codings import weight_scales
from chef.ops.definitions._simple import require_rank
from chef.ops.definitions._weighted import Builder, signed
from chef.ops.node import Node, Spec

HYBRID_WEIGHTS = ("INT8", "UINT8")


def time_axis(node: Node) -> int | None:
    """None for an operator that takes one step."""
    time_major = node.options.values().get("time_major")
    return None if time_major is None else 0 if time_major else 1


def batch_size(node: Node) -> int:
    x, axis = node.input(0), time_axis(node)
    rank = 2 if axis is None else 3
    require_rank(x, rank, rank)
    return x.shape[1 if axis == 0 else 0]


def require_state(node: Node, position: int, count: int, what: str) -> None:
    found = math.prod(node.input(position).shape)
    if found != count:
        raise InvalidError(f"{what} must have {count} values, not {found}")


def require_variables(node: Node, positions: Sequence[int]) -> None:
    for position in positions:
        if not node.graph.tensors[node.operator.inputs[position]].is_variable:
            raise UnsupportedError(f"its state, input {position}, is not a variable tensor")


def real_matrix(node: Node, position: int) -> Builder:
    """The way to a layer for a float input, from float or hybrid weights with a row per output."""
    spec, contraction = node.input(position), matrix_product(transposed=True)
    if spec.type == "FLOAT32":
        return lambda weights, bias: layers.float_layer(contraction, weights, bias, np.asarray)
    if spec.type not in HYBRID_WEIGHTS:
        raise UnsupportedError(f"no kernel takes FLOAT32 input with {spec.type} weights")
    scales, asymmetric = weight_scales(spec), node.options.asymmetric_quantize_inputs
    return lambda weights, bias: layers.hybrid_layer(
        contraction, signed(weights), scales, bias, np.asarray, asymmetric=asymmetric
    )


def real_values(spec: Spec, values: Array) -> Array:
    """Float or hybrid weights as floats."""
    return values if spec.type == "FLOAT32" else signed(values) * weight_scales(spec)


def unrolled(
    step: Callable[..., Sequence[Array]], x: Array, axis: int | None, states: Sequence[Array]
) -> list[Array]:
    """The outputs of all steps, then the last states. A step's first state is its output."""
    moments = x[None] if axis is None else np.moveaxis(x, axis, 0)
    batch = moments.shape[1]
    current: Sequence[Array] = [s.reshape(batch, s.size // max(batch, 1)) for s in states]
    outputs = np.empty((len(moments), *current[0].shape), current[0].dtype)
    for position, moment in enumerate(moments):
        current = step(moment, *current)
        outputs[position] = current[0]
    last = [new.reshape(old.shape) for new, old in zip(current, states)]
    return [outputs[0] if axis is None else np.moveaxis(outputs, 0, axis), *last]
