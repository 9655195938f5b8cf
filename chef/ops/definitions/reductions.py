"""Reductions over axes."""

from collections.abc import Callable, Iterator
from functools import partial
from random import Random
from typing import Any

import numpy as np

from chef.errors import UnsupportedError
from chef.kernels import reduction
from chef.kernels.reduction import Axes, Function
from chef.kernels.scans import first_extreme
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._demands import (
    input_types,
    one_scale_each,
    output_coded_like,
    output_types,
    symmetric_int16,
)
from chef.ops.definitions._elementwise import (
    MICRO_INT8,
    MICRO_INT16,
    Numbers,
    demanding,
    offset_numbers,
)
from chef.ops.definitions._real_forms import with_real_form
from chef.ops.definitions._simple import (
    FLOAT,
    INDICES,
    NUMBERS,
    affine,
    axis_input,
    dtype,
    integers,
    is_quantized,
    kept_output,
    like_input,
    replaced,
    require,
    require_type,
    resolve_axis,
)
from chef.ops.drawing import Drawn, Flow, ints, ranked
from chef.ops.node import Node, Spec, once_a_node
from chef.ops.operands import AXES, AXIS, INPUT
from chef.ops.specification import CALIBRATED, KEPT, QUANTIZED, scale_and_zero_point
from chef.ops.support import Check, Kernel, Objection, Support, misreads, refuses
from chef.ops.versioning import FOR_INT8, FOR_INT8_AND_INT16, by_type

_INT32_AXES = input_types(1, "its axes", "INT32")


@once_a_node
def _axes(node: Node) -> Axes:
    rank = len(node.input(0).shape)
    axes = integers(node, 1, "the axes")
    return tuple(sorted({resolve_axis(axis, rank) for axis in axes})) if rank else ()


def _infer_reduced(node: Node, keep_dims: bool | None = None) -> Spec:
    kept_output(node)  # its type is known even where the axes are not
    source, axes = node.input(0), _axes(node)
    shape = [1 if axis in axes else size for axis, size in enumerate(source.shape)]
    if not (node.options.keep_dims if keep_dims is None else keep_dims):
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
    choose: Callable[[Node], Function],
    types: tuple[str, ...],
    infer: Callable[[Node], Spec] = _infer_reduced,
    **others: Any,
) -> Definition:
    def prepare(node: Node) -> Kernel:
        reduce, shape = choose(node), node.output().shape
        return lambda x, _: np.asarray(reduce(x), x.dtype).reshape(shape)

    fields: dict[str, Any] = {"draw": _draw_reduction, "litert": _in_litert(), **others}
    definition = Definition(name, infer, prepare, types, (INPUT, AXES), **fields)
    return with_real_form(definition) if definition.quantizing else definition


def _in_litert(*checks: Check) -> Support:
    return demanding(_INT32_AXES, symmetric_int16, *checks)


def _sum_multiplier(node: Node, average: bool) -> tuple[int, int]:
    count = reduction.count_of(node.input(0).shape, _axes(node)) if average else 1
    return reduction.sum_multiplier(affine(node.input(0)), affine(node.output()), max(count, 1))


def _choose_sum(node: Node, average: bool) -> Function:
    shape, axes = node.input(0).shape, _axes(node)
    if node.input(0).type not in QUANTIZED:
        return (reduction.mean if average else reduction.total)(shape, axes, dtype(node.input(0)))
    source, target = affine(node.input(0)), affine(node.output())
    if not all(shape):
        return lambda x: np.zeros(node.output().shape, x.dtype)
    multiplier, once = _sum_multiplier(node, average), node.arithmetic.single_rounding
    return reduction.quantized_sum(shape, axes, source, target, multiplier, once)


def _check_signed_sum(node: Node) -> Iterator[Objection]:
    if node.arithmetic.sums_as_uint8 and (type := node.input(0).type) in ("INT8", "INT16"):
        yield misreads(node, f"reads {type} as UINT8 in its reference kernel; MEAN is sound")


def _sum(name: str, average: bool, version: Callable[[Node], int]) -> Definition:
    def numbers(node: Node) -> Numbers:
        if not is_quantized(node.input(0)):
            return {}
        multiplier, shift = _sum_multiplier(node, average)
        return offset_numbers(node, "input") | {"multiplier": multiplier, "shift": shift}

    return _reduction(
        name,
        lambda node: _choose_sum(node, average),
        NUMBERS if average else (*NUMBERS, "BOOL"),
        quantizing=CALIBRATED,
        version=version,
        litert=_in_litert(one_scale_each, *() if average else [_check_signed_sum]),
        micro=Support(MICRO_INT16, (_INT32_AXES, one_scale_each)),
        kernel_numbers=numbers,
        scratch=20,
    )


def _choose_product(node: Node) -> Function:
    axes = _axes(node)
    if not is_quantized(node.input(0)):
        return lambda x: np.asarray(x.prod(axes))
    if not all(node.input(0).shape):
        raise UnsupportedError("no kernel for an empty quantized product")
    source, target = affine(node.input(0)), affine(node.output())
    return lambda x: reduction.quantized_product(x, axes, source, target)


def _extreme(name: str, function: np.ufunc) -> Definition:
    def choose(node: Node) -> Function:
        start = reduction.neutral(function, dtype(node.input(0)))
        return partial(function.reduce, axis=_axes(node), initial=start)

    return _reduction(
        name,
        choose,
        (*NUMBERS, "BOOL"),
        _infer_extreme,
        quantizing=KEPT,
        version=FOR_INT8_AND_INT16,
        litert=_in_litert(output_coded_like()),
        micro=Support(MICRO_INT8, (_INT32_AXES, output_coded_like())),
        exact=True,
    )


def _prepare_custom_all(node: Node) -> Kernel:
    """ONE's recipes also give it floats, of which zero is false."""
    axes, shape = _axes(node), node.output().shape
    return lambda x, _: np.asarray(x.all(axes), x.dtype).reshape(shape)


def _check_product_scales(node: Node) -> Iterator[Objection]:
    source = node.input(0)
    if is_quantized(source):
        yield from one_scale_each(node)
    elif scale_and_zero_point(source)[0]:
        yield refuses(node, "quantization", f"takes {source.type} without a scale")


def _infer_position(node: Node) -> Spec:
    shape, type = node.input(0).shape, node.options.output_type
    require_type(Spec(type, ()), INDICES, "the option output_type")
    return Spec(type, replaced(shape, axis_input(node, 1, len(shape))))


@ranked(1, 5)
def _draw_position(dice: Random, x: Flow) -> Drawn:
    axis = ints(drawing.some_axis(dice, len(x.shape)))
    return Drawn([x, axis], {"output_type": dice.choice(INDICES)})


def _position(name: str, largest: bool) -> Definition:
    def prepare(node: Node) -> Kernel:
        shape, result_type = node.input(0).shape, dtype(node.output())
        axis = axis_input(node, 1, len(shape))
        require(shape[axis], f"the axis {axis} is empty")
        reduced = node.output().shape
        return lambda x, _: first_extreme(x, axis, largest).astype(result_type).reshape(reduced)

    return Definition(
        name,
        _infer_position,
        prepare,
        (*NUMBERS, "BOOL"),
        (INPUT, AXIS),
        quantizing=CALIBRATED,
        version=by_type(BOOL=3, INT8=2),
        draw=_draw_position,
        litert=Support(
            (*MICRO_INT8, "UINT8", "INT32", "BOOL"), (input_types(1, "its axis", *INDICES),)
        ),
        micro=Support(MICRO_INT8, (input_types(1, "its axis", "INT32"), output_types("INT32"))),
        exact=True,
        jumps=True,
        scratch=9,
    )


DEFINITIONS = [
    _sum("MEAN", True, FOR_INT8_AND_INT16),
    _sum("SUM", False, FOR_INT8),
    _reduction(
        "REDUCE_PROD",
        _choose_product,
        (*MICRO_INT16, *INDICES, "BOOL"),
        quantizing=CALIBRATED,
        version=by_type(INT8=2, INT16=2),
        litert=_in_litert(_check_product_scales),
        scratch=24,
    ),
    _extreme("REDUCE_MAX", np.fmax),
    _extreme("REDUCE_MIN", np.fmin),
    _reduction(
        "REDUCE_ANY",
        lambda node: partial(np.logical_or.reduce, axis=_axes(node)),
        ("BOOL",),
        _infer_logical,
    ),
    _reduction(
        "REDUCE_ALL",
        lambda node: partial(np.logical_and.reduce, axis=_axes(node)),
        ("BOOL",),
        _infer_logical,
        micro=demanding(_INT32_AXES),
    ),
    _position("ARG_MAX", largest=True),
    _position("ARG_MIN", largest=False),
    # TensorFlow's, as ONE's recipes have it.
    Definition(
        "All",
        lambda node: _infer_reduced(node, bool(node.custom_options.get("keep_dims"))),
        _prepare_custom_all,
        ("BOOL", *FLOAT),
        (INPUT, AXES),
        litert=None,
        custom_options=("keep_dims", "Tidx"),
        jumps=True,
    ),
]
