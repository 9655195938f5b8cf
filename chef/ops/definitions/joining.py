"""Joining tensors along an axis, and splitting them again."""

import itertools
import math

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError, UnsupportedError
from chef.kernels.numerics.quantized_elementwise import requantize_in_floats
from chef.kernels.numerics.tables import tabulated
from chef.ops.definitions._elementwise import Function, fused_activation
from chef.ops.definitions._simple import (
    MOVABLE,
    affine,
    axis_input,
    integers,
    is_quantized,
    like_input,
    replaced,
    require,
    require_shape,
    resolve_axis,
    rule,
    same_typed,
)
from chef.ops.node import Node, Spec
from chef.ops.registry import Kernel

_MANY = (1, None)


def _require_stated_count(option: str, stated: int, side: str, count: int) -> None:
    if stated != count:
        raise InvalidError(f"{option} is {stated}, but it has {count} {side}(s)", "operand-count")


def _infer_concatenation(node: Node) -> Spec:
    parts = same_typed(node)
    # LiteRT joins scalars into a vector.
    shapes = [part.shape or (1,) for part in parts]
    axis = resolve_axis(node.options.axis, len(shapes[0]))
    for shape in shapes:
        if len(shape) != len(shapes[0]) or replaced(shape, axis) != replaced(shapes[0], axis):
            raise InvalidError(f"{list(shapes[0])} and {list(shape)} do not join on axis {axis}")
    return like_input(node, replaced(shapes[0], axis, sum(shape[axis] for shape in shapes)))


def _prepare_concatenation(node: Node) -> Kernel:
    if fused_activation(node) != "NONE":
        raise UnsupportedError("no kernel with a fused activation")
    axis = node.options.axis
    converters = [_converter(part, node.output()) for part in same_typed(node)]
    return lambda *parts: np.concatenate([f(part) for f, part in zip(converters, parts)], axis)


def _converter(part: Spec, whole: Spec) -> Function:
    if not (is_quantized(part) and is_quantized(whole)):
        return np.atleast_1d
    if part.quant is None or part.quant.maps_like(whole.quant):
        return np.atleast_1d
    if part.type != "UINT8":
        raise UnsupportedError(f"no kernel joins {part.type} inputs quantized unlike the output")
    source, target = affine(part), affine(whole)
    return tabulated(
        lambda x: requantize_in_floats(np.atleast_1d(x), source, target),
        [source.dtype],
        math.prod(part.shape),
    )


def _infer_pack(node: Node) -> Spec:
    first, *others = same_typed(node)
    _require_stated_count("values_count", node.options.values_count, "input", len(node.inputs))
    for other in others:
        require_shape(other, first.shape, "every input")
    axis = resolve_axis(node.options.axis, len(first.shape) + 1)
    return like_input(node, (*first.shape[:axis], len(node.inputs), *first.shape[axis:]))


def _prepare_pack(node: Node) -> Kernel:
    axis = node.options.axis
    return lambda *parts: np.stack(parts, axis)


def _infer_unpack(node: Node) -> list[Spec]:
    shape, count = node.input(0).shape, node.options.num
    axis = resolve_axis(node.options.axis, len(shape))
    _require_stated_count("num", count, "output", len(node.outputs))
    require(shape[axis] == count, f"num is {count}, but the axis has size {shape[axis]}")
    return [like_input(node, replaced(shape, axis))] * len(node.outputs)


def _prepare_unpack(node: Node) -> Kernel:
    before = (slice(None),) * (node.options.axis % len(node.input(0).shape))
    indices = [(*before, position, ...) for position in range(len(node.outputs))]
    return lambda x: [x[index] for index in indices]


def _infer_split(node: Node) -> list[Spec]:
    shape, count = node.input(1).shape, len(node.outputs)
    _require_stated_count("num_splits", node.options.num_splits, "output", count)
    axis = axis_input(node, 0, len(shape))
    require(shape[axis] % count == 0, f"a size of {shape[axis]} has no {count} equal parts")
    return [like_input(node, replaced(shape, axis, shape[axis] // count), 1)] * count


def _infer_split_v(node: Node) -> list[Spec]:
    shape, count = node.input(0).shape, len(node.outputs)
    _require_stated_count("num_splits", node.options.num_splits, "output", count)
    stated, axis = integers(node, 1, "the sizes", count), axis_input(node, 2, len(shape))
    parts = list(stated)
    if -1 in parts:
        parts[parts.index(-1)] = shape[axis] - (sum(stated) + 1)
    problem = f"a size of {shape[axis]} does not split into {stated}"
    require(min(parts) >= 0 and sum(parts) == shape[axis], problem)
    return [like_input(node, replaced(shape, axis, size)) for size in parts]


def _prepare_split(node: Node, data: int, axis_position: int) -> Kernel:
    axis = axis_input(node, axis_position, len(node.input(data).shape))
    lengths = (node.output(position).shape[axis] for position in range(len(node.outputs)))
    edges = itertools.pairwise([0, *itertools.accumulate(lengths)])
    indices = [(*[slice(None)] * axis, slice(start, stop)) for start, stop in edges]

    def kernel(*inputs: Array) -> list[Array]:
        return [inputs[data][index] for index in indices]

    return kernel


RULES = {
    "CONCATENATION": rule(_infer_concatenation, _prepare_concatenation, MOVABLE, _MANY),
    "PACK": rule(_infer_pack, _prepare_pack, MOVABLE, _MANY),
    "UNPACK": rule(_infer_unpack, _prepare_unpack, MOVABLE, 1, _MANY),
    "SPLIT": rule(_infer_split, lambda node: _prepare_split(node, 1, 0), MOVABLE, 2, _MANY, 1),
    "SPLIT_V": rule(_infer_split_v, lambda node: _prepare_split(node, 0, 2), MOVABLE, 3, _MANY),
}
