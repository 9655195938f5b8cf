"""Running sums, and reductions over segments."""

import math
from collections.abc import Iterator
from random import Random

import numpy as np

from chef.arrays import Array
from chef.kernels.numerics.fixed_point import saturate
from chef.kernels.numerics.quantized_elementwise import rescaled_total
from chef.kernels.reduction import neutral
from chef.kernels.rows import Combine, row_combiner
from chef.kernels.scans import cumulative_sum
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._demands import input_types
from chef.ops.definitions._elementwise import MICRO_INT8, MICRO_TOTAL, demanding, scaling_of
from chef.ops.definitions._indices import index_shape, settled
from chef.ops.definitions._real_forms import with_real_form
from chef.ops.definitions._simple import (
    FLOAT,
    INDICES,
    affine,
    axis_input,
    dtype,
    require,
    require_rank,
    require_shape,
    require_type,
    sizes,
)
from chef.ops.drawing import Drawn, Flow, ints, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import AXIS, INPUT, Operand, Role, positions
from chef.ops.specification import CALIBRATED, QUANTIZED
from chef.ops.support import Kernel, Objection, Support, refuses


def _infer_cumsum(node: Node) -> Spec:
    source = node.input(0)
    require_rank(source, 1)
    if node.input(1).load is not None:
        axis_input(node, 1, len(source.shape))
    return Spec(source.type, source.shape)


def _prepare_cumsum(node: Node) -> Kernel:
    axis, options = axis_input(node, 1, len(node.input(0).shape)), node.options

    def sums(x: Array, _axis: Array | None = None) -> Array:
        return cumulative_sum(x, axis, bool(options.exclusive), options.reverse)

    if node.input(0).type not in QUANTIZED:
        return sums
    zero_point, target, scaling = (
        affine(node.input(0)).zero_point,
        affine(node.output()),
        scaling_of(node),
    )

    def kernel(x: Array, _axis: Array) -> Array:
        steps = rescaled_total(sums(x.astype(np.int64) - zero_point), scaling)
        return saturate(steps + target.zero_point, target.dtype)

    return kernel


def _check_no_gaps(node: Node) -> Iterator[Objection]:
    numbers = np.unique(node.value(1)) if node.input(1).load else np.arange(0)
    for missing in np.flatnonzero(numbers != np.arange(numbers.size))[:1]:
        rule = f"needs segment numbers that count up from 0, but {missing} is left out"
        yield refuses(node, "operands", rule)


def _require_segments(ids: Array, count: int) -> None:
    highest = ids.max(initial=-1)
    require(highest < count, f"the segment {highest} is out of range for {count} segments")


def _infer_segments(node: Node) -> Spec:
    """Without a third input to count them, the segments are in order and the last one tells."""
    source, ids = node.input(0), node.input(1)
    require_rank(source, 1)
    require_shape(ids, source.shape[: len(ids.shape) or 1], "the segment numbers")
    if len(node.inputs) == 3:
        require_type(ids, INDICES, "the segment numbers")
        count = sizes(node, 2, "the number of segments", 1)[0]
        if ids.load:
            _require_segments(node.value(1), count)
    else:
        require_rank(ids, 1, 1, "the segment numbers")
        index_shape(node, 1, "the segment numbers")
        numbers = node.value(1) if all(ids.shape) else np.arange(0)
        least = numbers.min(initial=0)
        require(least >= 0, f"the segment numbers must not be negative, but one is {least}")
        require((numbers[:-1] <= numbers[1:]).all(), "the segment numbers must be in order")
        count = int(numbers.max(initial=-1)) + 1
    return Spec(source.type, (count, *source.shape[len(ids.shape) :]))


@ranked(1, 5)
def _draw_cumsum(dice: Random, x: Flow) -> Drawn:
    axis = ints(drawing.some_axis(dice, len(x.shape)))
    return Drawn([x, axis], drawing.flags(dice, "exclusive", "reverse"))


def _segments(name: str, function: np.ufunc, in_order: bool = False) -> Definition:
    def prepare(node: Node) -> Kernel:
        shape, start = node.output().shape, neutral(function, dtype(node.output()))
        count, width = shape[0], math.prod(shape[1:])

        def combiner(ids: Array) -> Combine:
            _require_segments(ids, count)
            if ids.min(initial=0) >= 0:
                return row_combiner(function, start, ids.ravel(), (count, width))
            # A negative number drops its row.
            (kept,) = (ids.ravel() >= 0).nonzero()
            combine = combiner(ids.take(kept))
            return lambda rows: combine(rows.take(kept, 0))

        for_ids = settled(node, 1, combiner)
        return lambda x, ids, *_: for_ids(ids)(x.reshape(ids.size, width)).reshape(shape)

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
        litert=demanding(
            input_types(1, "segment numbers", "INT32"),
            _check_no_gaps if in_order else input_types(2, "the number of segments", "INT32"),
        ),
        sized_late=True,
        scratch=64,
    )


_INT32_AXIS = input_types(1, "its axis", "INT32")
_SORTED_SEGMENTS = (INPUT, Operand("segment numbers", Role.SHAPE))
_SEGMENTS = (
    INPUT,
    positions("segment numbers", lambda node: node.output().shape[0]),
    Operand("number of segments", Role.SHAPE),
)

DEFINITIONS = [
    with_real_form(
        Definition(
            "CUMSUM",
            _infer_cumsum,
            _prepare_cumsum,
            (*MICRO_INT8, *INDICES),
            (INPUT, AXIS),
            quantizing=CALIBRATED,
            draw=_draw_cumsum,
            litert=Support((*FLOAT, *INDICES), (_INT32_AXIS,)),
            micro=Support(MICRO_INT8, (_INT32_AXIS, *MICRO_TOTAL)),
            scratch=32,
        )
    ),
    _segments("SEGMENT_SUM", np.add, in_order=True),
    _segments("UNSORTED_SEGMENT_SUM", np.add),
    _segments("UNSORTED_SEGMENT_PROD", np.multiply),
    _segments("UNSORTED_SEGMENT_MAX", np.fmax),
    _segments("UNSORTED_SEGMENT_MIN", np.fmin),
]
