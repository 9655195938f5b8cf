"""Operators that fill a shape: with one value, with repeats, or with a range."""

import math
from random import Random

import numpy as np

from chef.arrays import Array, Shape
from chef.ops import drawing, following
from chef.ops.definition import Definition
from chef.ops.definitions._demands import constant_input, input_types, symmetric_int16
from chef.ops.definitions._moving import (
    BYTES,
    CARRIED,
    MICRO_USUAL,
    WORDS,
    coded_alike,
    input_rank,
    output_rank,
    right_only_for,
)
from chef.ops.definitions._simple import (
    FLOAT,
    INDICES,
    broadcast,
    dtype,
    keeping_type,
    like_input,
    require,
    require_rank,
    require_single,
    require_type,
    same_typed,
    sizes,
)
from chef.ops.drawing import Drawn, Flow, ints, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import INPUT, SHAPE, Operand, Role, sizing, stated_sizes
from chef.ops.specification import KEPT
from chef.ops.support import Kernel, Support
from chef.ops.versioning import by_type


def _infer_fill(node: Node) -> Spec:
    require_rank(node.input(0), 1, 1, "the shape")
    require_single(node.input(1), "the value")
    return like_input(node, sizes(node, 0, "the shape"), 1)


def _filled(shape: Shape, values: Array) -> Array:
    result = np.empty(shape, values.dtype)
    result[...] = values
    return result


def _prepare_fill(node: Node) -> Kernel:
    shape = node.output().shape
    return lambda _shape, value: _filled(shape, value)


def _prepare_zeros(node: Node) -> Kernel:
    shape, result_type = node.output().shape, dtype(node.output())
    return lambda _: np.zeros(shape, result_type)


def _infer_broadcast_to(node: Node) -> Spec:
    old, new = node.input(0).shape, sizes(node, 1, "the shape")
    require(broadcast(old, new) == new, f"the shape {list(old)} does not broadcast to {list(new)}")
    return like_input(node, new)


def _prepare_broadcast_to(node: Node) -> Kernel:
    shape = node.output().shape
    return lambda x, _shape: _filled(shape, x)


def _infer_tile(node: Node) -> Spec:
    shape = node.input(0).shape
    multiples = sizes(node, 1, "the multiples", len(shape))
    return like_input(node, [size * multiple for size, multiple in zip(shape, multiples)])


def _prepare_tile(node: Node) -> Kernel:
    shape, multiples = node.output().shape, sizes(node, 1, "the multiples")
    # From the last axis to the first: how many blocks there are, and how often each comes.
    steps = [
        (math.prod(node.input(0).shape[:axis]), n) for axis, n in enumerate(multiples) if n > 1
    ]

    def kernel(x: Array, _multiples: Array) -> Array:
        for blocks, times in reversed(steps):
            x = x.reshape(blocks, -1).repeat(times, 0)
        return x.reshape(shape)

    return kernel


def _infer_range(node: Node) -> Spec:
    for spec in same_typed(node):
        require_type(spec, (*FLOAT, *INDICES), "each input")
        require_single(spec, "each input")
    start, limit, delta = (node.value(position).item() for position in range(3))
    problem = f"steps of {delta} do not lead from {start} to {limit}"
    require(delta and (limit - start) * delta >= 0, problem)
    if isinstance(delta, int):
        return Spec(node.input(0).type, (-((start - limit) // delta),))
    with np.errstate(all="ignore"):
        steps = float((np.float32(limit) - np.float32(start)) / np.float32(delta))
    require(math.isfinite(steps), problem)
    return Spec("FLOAT32", (math.ceil(steps),))


def _prepare_range(node: Node) -> Kernel:
    (count,), result_type = node.output().shape, dtype(node.output())
    first, step = node.value(0).item(), node.value(2).item()
    unit = max(number.as_integer_ratio()[1] for number in (first, step))
    if result_type.kind == "i" or (abs(first) + count * abs(step)) * unit <= 1 << 24:
        return lambda *_: np.arange(first, first + count * step, step, dtype=result_type)

    def kernel(*_: Array) -> Array:
        # Where float32 has too few bits, adding step by step as LiteRT does is not multiplying.
        steps = np.full(count, step, result_type)
        steps[:1] = first
        return steps.cumsum()

    return kernel


@ranked(0, 4)
def _draw_broadcast_to(dice: Random, x: Flow) -> Drawn:
    grown = [dice.randint(1, 3) if size == 1 else size for size in x.shape]
    return Drawn([x, ints([2] * (len(grown) < 4) + grown)])


@ranked(1, 4)
def _draw_tile(dice: Random, x: Flow) -> Drawn:
    return Drawn([x, ints([dice.choice((1, 1, 2)) for _ in x.shape])])


def _wider_shape(node: Node, dice: Random) -> list[int]:
    old = (*[1] * math.prod(node.input(1).shape), *node.input(0).shape)[len(node.input(0).shape) :]
    return stated_sizes(node, [dice.randint(1, 4) if size == 1 else size for size in old])


_BROADCAST = INPUT, sizing("shape", _wider_shape)
_SCALAR_VALUE = input_rank(1, "the value", 0)
_TARGET = input_rank(1, "the shape", 1), input_types(1, "the shape", *INDICES)
_BOUNDS = ("start", "limit", "delta")

DEFINITIONS = [
    Definition(
        "FILL",
        keeping_type(_infer_fill, 1),
        _prepare_fill,
        CARRIED,
        (SHAPE, Operand("value")),
        main_input=1,
        quantizing=KEPT,
        version=by_type(1, FLOAT8=5, FLOAT16=4, INT8=3, INT16=3, BOOL=2, STRING=2),
        draw=ranked(0, 0)(
            lambda dice, x: Drawn([ints([dice.randint(1, 4), dice.randint(1, 4)]), x])
        ),
        litert=Support(
            (*WORDS, "STRING"),
            (
                input_types(0, "the shape", *INDICES),
                _SCALAR_VALUE,
                coded_alike(slice(1, 2)),
                symmetric_int16,
            ),
        ),
        micro=Support((*MICRO_USUAL, "INT32"), (constant_input(0, "the shape"), _SCALAR_VALUE)),
        exact=True,
    ),
    Definition(
        "ZEROS_LIKE",
        like_input,
        _prepare_zeros,
        WORDS,
        (Operand("input", shape_only=True),),
        draw=drawing.alone,
        litert=Support((*FLOAT, *INDICES)),
        micro=Support((*MICRO_USUAL, *INDICES)),
        exact=True,
    ),
    Definition(
        "BROADCAST_TO",
        keeping_type(_infer_broadcast_to),
        _prepare_broadcast_to,
        CARRIED,
        _BROADCAST,
        quantizing=KEPT,
        follow=following.broadcast,
        version=by_type(FLOAT8=4, INT8=3, INT16=3, otherwise=2),
        draw=_draw_broadcast_to,
        litert=right_only_for(BYTES, *_TARGET),
        micro=Support(BYTES, (*_TARGET, constant_input(1, "the shape"), output_rank(5))),
        exact=True,
    ),
    Definition(
        "BroadcastTo",
        keeping_type(_infer_broadcast_to),
        _prepare_broadcast_to,
        CARRIED,
        _BROADCAST,
        quantizing=KEPT,
        litert=None,
        custom_options=("T", "Tidx"),
        exact=True,
    ),
    Definition(
        "TILE",
        keeping_type(_infer_tile),
        _prepare_tile,
        CARRIED,
        (INPUT, Operand("multiples", Role.SHAPE)),
        quantizing=KEPT,
        version=by_type(INT8=3, STRING=2),
        draw=_draw_tile,
        litert=Support((*WORDS, "STRING"), (input_types(1, "the multiples", *INDICES),)),
        scratch=8,
        exact=True,
    ),
    Definition(
        "RANGE",
        keeping_type(_infer_range),
        _prepare_range,
        (*FLOAT, *INDICES),
        [Operand(name, Role.SHAPE) for name in _BOUNDS],
        version=by_type(INT64=2),
        litert=Support(checks=[input_rank(n, name, 0) for n, name in enumerate(_BOUNDS)]),
        scratch=8,
        exact=True,
    ),
]
