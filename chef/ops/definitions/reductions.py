"""Reductions over axes and over segments, and running sums."""

from collections.abc import Callable
from random import Random
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError, InvalidError, UnsupportedError
from chef.kernels import reduction
from chef.kernels.reduction import Axes
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._simple import (
    FLOAT,
    INDICES,
    NUMBERS,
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
    sizes,
)
from chef.ops.drawing import Drawn, Flow, ints, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import (
    AXES,
    AXIS,
    INPUT,
    Operand,
    Role,
    positions,
)
from chef.ops.specification import CALIBRATED, KEPT, QUANTIZED
from chef.ops.support import Kernel, Support
from chef.ops.versioning import FOR_INT8, FOR_INT8_AND_INT16, by_type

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


@ranked(1, 5)
def _draw_reduction(dice: Random, x: Flow) -> Drawn:
    axes = dice.sample(range(len(x.shape)), dice.randint(1, min(2, len(x.shape))))
    return Drawn([x, ints(sorted(axes))], drawing.flags(dice, "keep_dims"))


def _reduction(
    name: str,
    choose: Callable[[Node], Reduce],
    types: tuple[str, ...],
    infer: Callable[[Node], Spec] = _infer_reduced,
    **others: Any,
) -> Definition:
    def prepare(node: Node) -> Kernel:
        reduce, axes, shape = choose(node), _axes(node), node.output().shape
        return lambda x, _: np.asarray(reduce(x, axes), x.dtype).reshape(shape)

    return Definition(name, infer, prepare, types, (INPUT, AXES), draw=_draw_reduction, **others)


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


def _extreme(name: str, function: np.ufunc) -> Definition:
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

    return _reduction(
        name,
        choose,
        NUMBERS,
        _infer_extreme,
        quantizing=KEPT,
        version=FOR_INT8_AND_INT16,
        micro=Support(),
    )


def _infer_position(node: Node) -> Spec:
    shape, type = node.input(0).shape, node.options.output_type
    require_type(Spec(type, ()), INDICES, "the option output_type")
    return Spec(type, replaced(shape, axis_input(node, 1, len(shape))))


@ranked(1, 5)
def _draw_position(dice: Random, x: Flow) -> Drawn:
    axis = ints(drawing.some_axis(dice, len(x.shape)))
    return Drawn([x, axis], {"output_type": dice.choice(INDICES)})


def _position(name: str, find: Callable[[Array, int], Array], worst: float) -> Definition:
    def prepare(node: Node) -> Kernel:
        shape, result_type = node.input(0).shape, dtype(node.output())
        axis = axis_input(node, 1, len(shape))
        require(shape[axis], f"the axis {axis} is empty")

        def kernel(x: Array, _axis: Array) -> Array:
            if x.dtype.kind == "f" and np.isnan(x).any():
                x = np.where(np.isnan(x), worst, x)
            return np.asarray(find(x, axis), result_type)

        return kernel

    return Definition(
        name,
        _infer_position,
        prepare,
        (*FLOAT, "INT8", "UINT8", "INT32", "BOOL"),
        (INPUT, AXIS),
        quantizing=CALIBRATED,
        version=by_type(BOOL=3, INT8=2),
        draw=_draw_position,
        micro=Support(),
        scratch=9,
    )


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


@ranked(1, 5)
def _draw_cumsum(dice: Random, x: Flow) -> Drawn:
    axis = ints(drawing.some_axis(dice, len(x.shape)))
    return Drawn([x, axis], drawing.flags(dice, "exclusive", "reverse"))


def _segments(name: str, function: np.ufunc, in_order: bool = False) -> Definition:
    def prepare(node: Node) -> Kernel:
        shape = node.output().shape

        def kernel(x: Array, ids: Array, *_count: Array) -> Array:
            if (ids >= shape[0]).any():
                raise ChefError(f"the segment {ids.max()} is out of range for {shape[0]} segments")
            result = np.full(shape, _neutral(function, x.dtype), x.dtype)
            function.at(result, ids[ids >= 0], x[ids >= 0])
            return result

        return kernel

    def draw(dice: Random, x: Flow) -> Drawn:
        count = dice.randint(1, x.shape[0])
        numbers = [row % count for row in dice.sample(range(x.shape[0]), x.shape[0])]
        return Drawn([x, ints(sorted(numbers))] if in_order else [x, ints(numbers), ints(count)])

    inputs = _SORTED_SEGMENTS if in_order else _SEGMENTS
    return Definition(
        name,
        _infer_segments,
        prepare,
        (*FLOAT, "INT32"),
        inputs,
        draw=ranked(1, 4)(draw),
        sized_late=True,
        scratch=8,
    )


_SORTED_SEGMENTS = (INPUT, Operand("segment numbers", Role.SHAPE))
_SEGMENTS = (
    INPUT,
    positions("segment numbers", lambda node: node.output().shape[0]),
    Operand("number of segments", Role.SHAPE),
)

DEFINITIONS = [
    _reduction(
        "MEAN",
        lambda node: _choose_sum(node, average=True),
        NUMBERS,
        quantizing=CALIBRATED,
        version=FOR_INT8_AND_INT16,
        micro=Support(),
    ),
    _reduction(
        "SUM",
        lambda node: _choose_sum(node, average=False),
        NUMBERS,
        quantizing=CALIBRATED,
        version=FOR_INT8,
        micro=Support(),
    ),
    _reduction(
        "REDUCE_PROD",
        _choose_product,
        (*FLOAT, "INT8", "INT16", *INDICES),
        quantizing=CALIBRATED,
        version=by_type(INT8=2, INT16=2),
        scratch=24,
    ),
    _extreme("REDUCE_MAX", np.fmax),
    _extreme("REDUCE_MIN", np.fmin),
    _reduction("REDUCE_ANY", lambda _: np.logical_or.reduce, ("BOOL",), _infer_logical),
    _reduction(
        "REDUCE_ALL", lambda _: np.logical_and.reduce, ("BOOL",), _infer_logical, micro=Support()
    ),
    _position("ARG_MAX", np.argmax, -np.inf),
    _position("ARG_MIN", np.argmin, np.inf),
    Definition(
        "CUMSUM",
        _infer_cumsum,
        _prepare_cumsum,
        (*FLOAT, *INDICES),
        (INPUT, AXIS),
        draw=_draw_cumsum,
        micro=Support(),
    ),
    _segments("SEGMENT_SUM", np.add, in_order=True),
    _segments("UNSORTED_SEGMENT_SUM", np.add),
    _segments("UNSORTED_SEGMENT_PROD", np.multiply),
    _segments("UNSORTED_SEGMENT_MAX", np.fmax),
    _segments("UNSORTED_SEGMENT_MIN", np.fmin),
]
