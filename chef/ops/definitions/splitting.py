"""Splitting a tensor along an axis."""

import itertools
from random import Random

from chef.arrays import Array
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._demands import (
    constant_input,
    input_types,
)
from chef.ops.definitions._elementwise import HALVES
from chef.ops.definitions._moving import (
    CARRIED,
    MICRO_WIDE,
    USUAL,
    coded_alike,
    input_rank,
    not_empty,
    read_as_int32,
)
from chef.ops.definitions._simple import (
    INDICES,
    axis_input,
    integers,
    keeping_type,
    like_input,
    replaced,
    require,
    require_stated_count,
    resolve_axis,
)
from chef.ops.drawing import Drawn, Flow, ints, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import AXIS, INPUT, Operand, Role
from chef.ops.specification import KEPT
from chef.ops.support import Kernel, Support
from chef.ops.versioning import by_type

_MANY = (1, None)
_SPLIT = (*USUAL, "INT16")


def _infer_unpack(node: Node) -> list[Spec]:
    shape, count = node.input(0).shape, node.options.num
    axis = resolve_axis(node.options.axis, len(shape))
    require_stated_count("num", count, "output", len(node.outputs))
    require(shape[axis] == count, f"num is {count}, but the axis has size {shape[axis]}")
    return [like_input(node, replaced(shape, axis))] * len(node.outputs)


def _prepare_unpack(node: Node) -> Kernel:
    before = (slice(None),) * (node.options.axis % len(node.input(0).shape))
    indices = [(*before, position, ...) for position in range(len(node.outputs))]
    return lambda x: [x[index] for index in indices]


def _infer_split(node: Node) -> list[Spec]:
    shape, count = node.input(1).shape, len(node.outputs)
    require_stated_count("num_splits", node.options.num_splits, "output", count)
    axis = axis_input(node, 0, len(shape))
    require(shape[axis] % count == 0, f"a size of {shape[axis]} has no {count} equal parts")
    return [like_input(node, replaced(shape, axis, shape[axis] // count), 1)] * count


def _infer_split_v(node: Node) -> list[Spec]:
    shape, count = node.input(0).shape, len(node.outputs)
    require_stated_count("num_splits", node.options.num_splits, "output", count)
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


@ranked(2, 5)
def _draw_unpack(dice: Random, x: Flow) -> Drawn | None:
    axis = drawing.some_axis(dice, len(x.shape))
    count = x.shape[axis]
    return Drawn([x], {"axis": axis, "num": count}, count) if count <= 4 else None


@ranked(1, 5)
def _draw_split(dice: Random, x: Flow) -> Drawn:
    axis = drawing.some_axis(dice, len(x.shape))
    count = dice.choice([n for n in (2, 3, 4) if x.shape[axis] % n == 0] or [1])
    return Drawn([ints(axis), x], {"num_splits": count}, count)


@ranked(1, 5)
def _draw_split_v(dice: Random, x: Flow) -> Drawn | None:
    axis = drawing.some_axis(dice, len(x.shape))
    if x.shape[axis] < 2:
        return None
    cut = dice.randint(1, x.shape[axis] - 1)
    lengths = [cut, dice.choice((-1, x.shape[axis] - cut))]
    return Drawn([x, ints(lengths), ints(axis)], {"num_splits": 2}, 2)


def _splits(node: Node) -> dict[str, int]:
    return {"num_splits": len(node.outputs)}


DEFINITIONS = [
    Definition(
        "UNPACK",
        _infer_unpack,
        _prepare_unpack,
        CARRIED,
        outputs=_MANY,
        quantizing=KEPT,
        version=by_type(FLOAT8=6, FLOAT16=5, BFLOAT16=5, INT16=4, BOOL=3, INT8=2, UINT8=2),
        version_16x8=lambda _: 1,
        draw=_draw_unpack,
        litert=Support((*MICRO_WIDE, "UINT8", *HALVES, "BOOL"), (not_empty, coded_alike())),
        micro=Support(MICRO_WIDE),
        implied_options=lambda node: {"num": len(node.outputs)},
        exact=True,
    ),
    Definition(
        "SPLIT",
        keeping_type(_infer_split, 1),
        lambda node: _prepare_split(node, 1, 0),
        CARRIED,
        (AXIS, INPUT),
        outputs=_MANY,
        main_input=1,
        quantizing=KEPT,
        version=by_type(1, FLOAT8=5, INT16=4, INT32=3, INT8=2),
        draw=_draw_split,
        litert=Support(_SPLIT, (read_as_int32(0, "the axis"),)),
        micro=Support(MICRO_WIDE, (read_as_int32(0, "the axis"), constant_input(0, "the axis"))),
        implied_options=_splits,
        exact=True,
    ),
    Definition(
        "SPLIT_V",
        keeping_type(_infer_split_v),
        lambda node: _prepare_split(node, 0, 2),
        CARRIED,
        (INPUT, Operand("sizes", Role.SHAPE), AXIS),
        outputs=_MANY,
        quantizing=KEPT,
        version=by_type(FLOAT8=3, INT8=2),
        draw=_draw_split_v,
        litert=Support(
            _SPLIT,
            (
                input_types(1, "the sizes", *INDICES),
                input_rank(1, "the sizes", 1),
                read_as_int32(2, "the axis"),
            ),
        ),
        micro=Support(MICRO_WIDE, (read_as_int32(2, "the axis"), constant_input(2, "the axis"))),
        implied_options=_splits,
        exact=True,
    ),
]
