"""Reductions over axes and over segments, and running sums."""

from collections.abc import Callable
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError, InvalidError, UnsupportedError
from chef.kernels import reduction
from chef.kernels.reduction import Axes
from chef.ops.definitions._simple import (
    FLOAT,
    INDICES,
    NUMBERS,
    QUANTIZED,
    affine,
    axis_input,
    dtype,
    integers,
    is_quantized,
    like_input,
    replaced,
    require,
    require_rank,
    require_shape,
    require_type,
    resolve_axis,
    rule,
    sizes,
)
from chef.ops.node import Node, Spec
from chef.ops.registry import Kernel, Rule

Reduce = Callable[[Array, Axes], Array]


def _axes(node: Node) -> Axes:
    rank = len(node.input(0).shape)
    axes = integers(node, 1, "the axes")
    return tuple(sorted({resolve_axis(axis, rank) for axis in axes})) if rank else ()


def _infer_reduced(node: Node) -> Spec:
    source, axes = node.input(0), _axes(node)
    shape = [1 if axis in axes else size for axis, size in enumerate(source.shape)]
    if not node.options.keep_dims:
        shape = [size for axis, size in enumerate(shape) if axis not in axes]
    return Spec(source.type, tuple(shape))


def _infer_extreme(node: Node) -> Spec:
    return like_input(node, _infer_reduced(node).shape)


def _infer_logical(node: Node) -> Spec:
    require_type(node.input(0), ("BOOL",), "the input")
    return _infer_reduced(node)


def _reduction(
    choose: Callable[[Node], Reduce],
    types: tuple[str, ...],
    infer: Callable[[Node], Spec] = _infer_reduced,
) -> Rule:
    def prepare(node: Node) -> Kernel:
        reduce, axes, shape = choose(node), _axes(node), node.output().shape
        return lambda x, _: np.asarray(reduce(x, axes), x.dtype).reshape(shape)

    return rule(infer, prepare, types, 2)


def _choose_sum(node: Node, average: bool) -> Reduce:
    if node.input(0).type not in QUANTIZED:
        return reduction.mean if average else np.sum
    source, target = affine(node.input(0)), affine(node.output())
    return lambda x, axes: reduction.quantized_sum(x, axes, source, target, average)


def _choose_product(node: Node) -> Reduce:
    if not is_quantized(node.input(0)):
        return np.prod
    if not all(node.input(0).shape):
        raise UnsupportedError("no kernel for an empty quantized product")
    source, target = affine(node.input(0)), affine(node.output())
    return lambda x, axes: reduction.quantized_product(x, axes, source, target)


def _neutral(function: np.ufunc, of: np.dtype[Any]) -> Any:
    """The result of reducing nothing. For floats it is finite."""
    if function.identity is not None:
        return function.identity
    limits = np.finfo(of) if of.kind == "f" else np.iinfo(of)
    return limits.min if function is np.fmax else limits.max


def _extreme(function: np.ufunc) -> Rule:
    def choose(node: Node) -> Reduce:
        source = node.input(0)
        if (
            source.quant
            and is_quantized(source)
            and not source.quant.maps_like(node.output().quant)
        ):
            raise InvalidError("its output must be quantized like its input", "bad-quantization")
        start = _neutral(function, dtype(source))
        return lambda x, axes: function.reduce(x, axes, initial=start)

    return _reduction(choose, NUMBERS, _infer_extreme)


def _infer_position(node: Node) -> Spec:
    shape, type = node.input(0).shape, node.options.output_type
    require_type(Spec(type, ()), INDICES, "the option output_type")
    return Spec(type, replaced(shape, axis_input(node, 1, len(shape))))


def _position(find: Callable[[Array, int], Array], worst: float) -> Rule:
    def prepare(node: Node) -> Kernel:
        shape, result_type = node.input(0).shape, dtype(node.output())
        axis = axis_input(node, 1, len(shape))
        require(shape[axis], f"the axis {axis} is empty")

        def kernel(x: Array, _axis: Array) -> Array:
            if x.dtype.kind == "f" and np.isnan(x).any():
                x = np.where(np.isnan(x), worst, x)
            return np.asarray(find(x, axis), result_type)

        return kernel

    return rule(_infer_position, prepare, (*FLOAT, "INT8", "UINT8", "INT32", "BOOL"), 2)


def _infer_cumsum(node: Node) -> Spec:
    source = node.input(0)
    require_rank(source, 1)
    if node.input(1).load is not None:
        axis_input(node, 1, len(source.shape))
    return Spec(source.type, source.shape)


def _prepare_cumsum(node: Node) -> Kernel:
    axis, options = axis_input(node, 1, len(node.input(0).shape)), node.options
    return lambda x, _: reduction.cumulative_sum(x, axis, options.exclusive, options.reverse)


def _infer_segments(node: Node) -> Spec:
    """Without a third input to count them, the segments are in order and the last one tells."""
    source, ids = node.input(0), node.input(1)
    require_rank(source, 1)
    require_shape(ids, source.shape[: len(ids.shape) or 1], "the segment numbers")
    if len(node.inputs) == 3:
        require_type(ids, INDICES, "the segment numbers")
        count = sizes(node, 2, "the number of segments", 1)[0]
    else:
        require_rank(ids, 1, 1, "the segment numbers")
        numbers = sizes(node, 1, "the segment numbers")
        require(list(numbers) == sorted(numbers), "the segment numbers must be in order")
        count = max(numbers, default=-1) + 1
    return Spec(source.type, (count, *source.shape[len(ids.shape) :]))


def _segments(function: np.ufunc, inputs: int = 3) -> Rule:
    def prepare(node: Node) -> Kernel:
        shape = node.output().shape

        def kernel(x: Array, ids: Array, *_count: Array) -> Array:
            if (ids >= shape[0]).any():
                raise ChefError(f"the segment {ids.max()} is out of range for {shape[0]} segments")
            result = np.full(shape, _neutral(function, x.dtype), x.dtype)
            function.at(result, ids[ids >= 0], x[ids >= 0])
            return result

        return kernel

    return rule(_infer_segments, prepare, (*FLOAT, "INT32"), inputs)


RULES = {
    "MEAN": _reduction(lambda node: _choose_sum(node, average=True), NUMBERS),
    "SUM": _reduction(lambda node: _choose_sum(node, average=False), NUMBERS),
    "REDUCE_PROD": _reduction(_choose_product, (*FLOAT, "INT8", "INT16", *INDICES)),
    "REDUCE_MAX": _extreme(np.fmax),
    "REDUCE_MIN": _extreme(np.fmin),
    "REDUCE_ANY": _reduction(lambda _: np.logical_or.reduce, ("BOOL",), _infer_logical),
    "REDUCE_ALL": _reduction(lambda _: np.logical_and.reduce, ("BOOL",), _infer_logical),
    "ARG_MAX": _position(np.argmax, -np.inf),
    "ARG_MIN": _position(np.argmin, np.inf),
    "CUMSUM": rule(_infer_cumsum, _prepare_cumsum, (*FLOAT, *INDICES), 2),
    "SEGMENT_SUM": _segments(np.add, inputs=2),
    "UNSORTED_SEGMENT_SUM": _segments(np.add),
    "UNSORTED_SEGMENT_PROD": _segments(np.multiply),
    "UNSORTED_SEGMENT_MAX": _segments(np.fmax),
    "UNSORTED_SEGMENT_MIN": _segments(np.fmin),
}
