"""Joining tensors along an axis, and splitting them again."""

import itertools
import math
from random import Random

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError, UnsupportedError
from chef.kernels.numerics.quantized_elementwise import requantize_in_floats
from chef.kernels.numerics.tables import tabulated
from chef.ops import drawing
from chef.ops.definition import Definition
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
    same_typed,
)
from chef.ops.drawing import Drawn, Flow, ints, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import (
    AXIS,
    INPUT,
    INPUTS,
    Operand,
    Role,
)
from chef.ops.specification import KEPT
from chef.ops.support import Kernel, Support
from chef.ops.versioning import by_type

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


@ranked(1, 5)
def _draw_concatenation(dice: Random, x: Flow) -> Drawn:
    axis = drawing.some_axis(dice, len(x.shape))
    lengths = [dice.choice((x.shape[axis], 1, 2, 3)) for _ in range(dice.randint(1, 2))]
    others = [Flow(replaced(x.shape, axis % len(x.shape), length)) for length in lengths]
    return Drawn([x, *others], {"axis": axis})


@ranked(0, 4)
def _draw_pack(dice: Random, x: Flow) -> Drawn:
    parts = [x, *(Flow(x.shape) for _ in range(dice.randint(1, 2)))]
    return Drawn(parts, {"axis": dice.randint(0, len(x.shape)), "values_count": len(parts)})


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
        "CONCATENATION",
        _infer_concatenation,
        _prepare_concatenation,
        MOVABLE,
        (INPUTS,),
        quantizing=KEPT,
        version=by_type(FLOAT8=7, FLOAT16=6, INT4=5, UINT32=4, INT16=3, INT8=2),
        draw=_draw_concatenation,
        micro=Support(),
        exact=True,
    ),
    Definition(
        "PACK",
        _infer_pack,
        _prepare_pack,
        MOVABLE,
        (INPUTS,),
        quantizing=KEPT,
        version=by_type(FLOAT8=5, UINT32=4, INT16=3, INT8=2),
        draw=_draw_pack,
        micro=Support(),
        implied_options=lambda node: {"values_count": len(node.inputs)},
        exact=True,
    ),
    Definition(
        "UNPACK",
        _infer_unpack,
        _prepare_unpack,
        MOVABLE,
        outputs=_MANY,
        quantizing=KEPT,
        version=by_type(FLOAT8=6, FLOAT16=5, BFLOAT16=5, INT16=4, BOOL=3, INT8=2, UINT8=2),
        draw=_draw_unpack,
        micro=Support(),
        implied_options=lambda node: {"num": len(node.outputs)},
        exact=True,
    ),
    Definition(
        "SPLIT",
        _infer_split,
        lambda node: _prepare_split(node, 1, 0),
        MOVABLE,
        (AXIS, INPUT),
        outputs=_MANY,
        main_input=1,
        quantizing=KEPT,
        version=by_type(1, FLOAT8=5, INT16=4, INT32=3, INT8=2),
        draw=_draw_split,
        micro=Support(),
        implied_options=_splits,
        exact=True,
    ),
    Definition(
        "SPLIT_V",
        _infer_split_v,
        lambda node: _prepare_split(node, 0, 2),
        MOVABLE,
        (INPUT, Operand("sizes", Role.SHAPE), AXIS),
        outputs=_MANY,
        quantizing=KEPT,
        version=by_type(FLOAT8=3, INT8=2),
        draw=_draw_split_v,
        micro=Support(),
        implied_options=_splits,
        exact=True,
    ),
]
