"""Joining tensors along an axis."""

import math
from collections.abc import Iterator
from random import Random

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError
from chef.kernels.numerics.quantized_elementwise import requantize_in_floats
from chef.kernels.numerics.tables import tabulated
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._demands import (
    only_for,
    ranks,
    symmetric_int16,
)
from chef.ops.definitions._elementwise import HALVES, Function, activation_numbers, fused_activation
from chef.ops.definitions._moving import (
    CARRIED,
    MICRO_RANK,
    MICRO_WIDE,
    USUAL,
    coded_alike,
)
from chef.ops.definitions._simple import (
    affine,
    is_quantized,
    like_input,
    replaced,
    require_shape,
    require_stated_count,
    resolve_axis,
    same_typed,
)
from chef.ops.drawing import Drawn, Flow, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import INPUTS
from chef.ops.specification import KEPT, coding_text, same_coding, scale_and_zero_point
from chef.ops.support import Kernel, Objection, Support, misreads, refuses
from chef.ops.versioning import by_type

_MICRO_INPUTS = 10
# Values on a scale that is this near the output's are a step or two off, and no nonsense.
_NEAR_SCALE = 0.01


def _infer_concatenation(node: Node) -> Spec:
    # LiteRT joins scalars into a vector.
    first, *others = [part.shape or (1,) for part in same_typed(node)]
    axis = resolve_axis(node.options.axis, len(first))
    rest, size = replaced(first, axis), first[axis]
    for shape in others:
        if len(shape) != len(first) or replaced(shape, axis) != rest:
            raise InvalidError(f"{list(first)} and {list(shape)} do not join on axis {axis}")
        size += shape[axis]
    return like_input(node, replaced(first, axis, size))


def _prepare_concatenation(node: Node) -> Kernel:
    axis, whole = node.options.axis, node.output()
    converters = [_converter(node, node.input(n), whole) for n in range(len(node.inputs))]
    activation = fused_activation(node)
    if activation == "NONE" and not any(converters):
        return lambda *parts: np.concatenate(parts, axis)
    bounds = [] if activation == "NONE" else list(activation_numbers(node, activation).values())

    def kernel(*parts: Array) -> Array:
        result = np.concatenate([f(x) if f else x for f, x in zip(converters, parts)], axis)
        return result.clip(bounds[0], bounds[1]).astype(result.dtype) if bounds else result

    return kernel


def _converter(node: Node, part: Spec, whole: Spec) -> Function | None:
    """What an input goes through before it is joined. Runtimes copy INT16 on any scale."""
    copied = part.type == "INT16" and not node.arithmetic.is_format
    if copied or same_coding(part, whole) or not (is_quantized(part) and is_quantized(whole)):
        return None if part.shape else np.atleast_1d
    source, target = affine(part), affine(whole)
    return tabulated(
        lambda x: requantize_in_floats(np.atleast_1d(x), source, target),
        [source.dtype],
        math.prod(part.shape),
    )


def _plain_concatenation(node: Node) -> Iterator[Objection]:
    if (activation := node.options.fused_activation_function) != "NONE":
        yield refuses(node, "options", f"needs the activation NONE, not {activation}")
    whole = node.output()
    for position, part in enumerate(node.inputs if whole.type in ("UINT8", "INT16") else ()):
        if part is None or same_coding(part, whole):
            continue
        scale, wanted = scale_and_zero_point(part)[0], scale_and_zero_point(whole)[0]
        rescaled = whole.type == "UINT8" and min(scale, wanted) > 0
        if not rescaled and not abs(scale - wanted) <= _NEAR_SCALE * wanted:
            found = f"input {position} with {coding_text(part)}"
            yield misreads(
                node, f"does not rescale {found}, to an output with {coding_text(whole)}"
            )
            return


def _constant_scalars(node: Node) -> Iterator[Objection]:
    if len(node.output().shape) > 1:
        return
    parts = same_typed(node)
    scalars = [part for part in parts if not part.shape]
    if scalars and (node.options.axis or not all(s.load and not s.shape for s in parts)):
        yield refuses(node, "shape", "joins scalars only on axis 0, and if all are constants")


def _few_inputs(node: Node) -> Iterator[Objection]:
    if len(node.inputs) > _MICRO_INPUTS:
        rule = f"joins at most {_MICRO_INPUTS} inputs, not {len(node.inputs)}"
        yield refuses(node, "operands", rule)


def _infer_pack(node: Node) -> Spec:
    first, *others = same_typed(node)
    require_stated_count("values_count", node.options.values_count, "input", len(node.inputs))
    for other in others:
        require_shape(other, first.shape, "every input")
    axis = resolve_axis(node.options.axis, len(first.shape) + 1)
    return like_input(node, (*first.shape[:axis], len(node.inputs), *first.shape[axis:]))


def _prepare_pack(node: Node) -> Kernel:
    axis = node.options.axis % len(node.output().shape)
    widened = (*[slice(None)] * axis, None)
    return lambda *parts: np.concatenate([part[widened] for part in parts], axis)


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


_EVERY_INPUT = coded_alike(slice(None))
_JOINING = (
    _plain_concatenation,
    only_for(("INT8",), _EVERY_INPUT),
    only_for(("INT16",), symmetric_int16),
)

DEFINITIONS = [
    Definition(
        "CONCATENATION",
        _infer_concatenation,
        _prepare_concatenation,
        CARRIED,
        (INPUTS,),
        quantizing=KEPT,
        version=by_type(FLOAT8=7, FLOAT16=6, INT4=5, UINT32=4, INT16=3, INT8=2),
        draw=_draw_concatenation,
        litert=Support(
            (*USUAL, "INT16", *HALVES, "UINT32", "BOOL", "INT4"), (*_JOINING, _constant_scalars)
        ),
        micro=Support(
            (*MICRO_WIDE, "INT64", "BOOL"), (*_JOINING, _few_inputs, ranks(1, MICRO_RANK))
        ),
        exact=True,
    ),
    Definition(
        "PACK",
        _infer_pack,
        _prepare_pack,
        CARRIED,
        (INPUTS,),
        quantizing=KEPT,
        version=by_type(FLOAT8=5, UINT32=4, INT16=3, INT8=2),
        draw=_draw_pack,
        litert=Support((*USUAL, "INT16", "UINT32"), (_EVERY_INPUT,)),
        micro=Support((*MICRO_WIDE, "INT64")),
        implied_options=lambda node: {"values_count": len(node.inputs)},
        exact=True,
    ),
]
