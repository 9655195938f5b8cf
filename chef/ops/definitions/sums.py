"""ADD, SUB, ADD_N and MUL."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from chef.kernels.numerics import elementary, quantized_elementwise
from chef.kernels.numerics.activation import real_bounds
from chef.kernels.numerics.fixed_point import Integers
from chef.kernels.numerics.scaling import Scaling
from chef.kernels.numerics.sigmoids import power_of_two
from chef.ops.definition import Definition
from chef.ops.definitions._demands import (
    activation_fits,
    one_scale_each,
    one_scale_each_or_plain,
    operands,
    positive_scales,
    symmetric_int16,
)
from chef.ops.definitions._elementwise import (
    MICRO_INT8,
    MICRO_INT16,
    MICRO_TOTAL,
    Numbers,
    activation_numbers,
    broadcasts_widely,
    demanding,
    draw_activated,
    elementwise,
    fused_activation,
    infer_activated,
    infer_same_shapes,
    multiplier_below_one,
    multiplier_numbers,
    offset_numbers,
    plain,
    quantized,
    scaling_of,
    stored,
    unscaled_int32,
)
from chef.ops.definitions._simple import (
    FLOAT,
    INDICES,
    NUMBERS,
    affine,
    declared_type,
    is_quantized,
    require,
)
from chef.ops.drawing import Drawn, Flow
from chef.ops.node import Node, Spec
from chef.ops.operands import BINARY, INPUT, INPUTS
from chef.ops.specification import QUANTIZED, coding_text, same_coding, scale_and_zero_point
from chef.ops.support import MISREAD, Kernel, Objection, Support, misreads, refuses
from chef.ops.versioning import by_type, first

_MICRO_TYPES = (*MICRO_INT16, "INT32")
_BELOW_ONE = multiplier_below_one(quantized_elementwise.sum_scale)


def _is_plain(node: Node) -> bool:
    source = node.input(0)
    return source.type not in QUANTIZED or (source.type == "INT16" and not is_quantized(source))


def _prepare_sum(node: Node, sign: int) -> Kernel:
    activation = fused_activation(node)
    if _is_plain(node):
        return plain(node, np.add if sign > 0 else np.subtract, activation)
    if shifts := _power_of_two_shifts(node):
        add = quantized_elementwise.add_by_shifting
        return quantized(node, lambda x, y, _: add(x, y, shifts, sign), None, activation)
    function = functools.partial(quantized_elementwise.add, sign=sign)
    return quantized(node, function, scaling_of(node, second=1), activation)


def _sum_numbers(node: Node, sign: int) -> Numbers:
    numbers = activation_numbers(node, fused_activation(node))
    if _is_plain(node):
        return numbers
    numbers |= offset_numbers(node, "input1", "input2")
    if shifts := _power_of_two_shifts(node):
        return numbers | {"input1_shift": -shifts[0], "input2_shift": -shifts[1]}
    left_shift, a, b, out = quantized_elementwise.sum_scale(scaling_of(node, second=1))
    return numbers | {"left_shift": left_shift} | multiplier_numbers(input1=a, input2=b, output=out)


def _asks_for_shifts(node: Node) -> bool:
    """To LiteRT an operator without options has the flag clear, whatever the schema's default."""
    return node.has_options and node.options.pot_scale_int16


def _power_of_two_shifts(node: Node) -> list[int] | None:
    """How far LiteRT shifts the operands of an int16 sum to the right, in place of multiplying."""
    if node.input(0).type != "INT16" or node.arithmetic.rules == "micro":
        return None
    scales = [scale_and_zero_point(spec)[0] for spec in operands(node)]
    if not _asks_for_shifts(node) or not all(0 < scale < np.inf for scale in scales):
        return None
    a, b, out = map(power_of_two, scales)
    return None if a is None or b is None or out is None else [out - a, out - b]


def _check_litert_sum(node: Node, sign: int) -> Iterator[Objection]:
    if node.input(0).type not in QUANTIZED:
        return
    shifts, advice = _power_of_two_shifts(node), "; set pot_scale_int16 to false"
    if shifts is None:
        yield from _BELOW_ONE(node) if sign > 0 else _check_difference_multiplier(node)
    elif min(shifts) != 0:
        rule = "needs the larger input scale for its output where all three are powers of two"
        yield refuses(node, "quantization", rule + advice)
    elif max(shifts) > 31:
        yield misreads(node, f"cannot shift an input by {max(shifts)} bits{advice}")
    elif sign > 0 and len({math.prod(spec.shape) for spec in operands(node)}) > 1:
        yield refuses(node, "shape", f"cannot broadcast where all scales are powers of two{advice}")


def _check_difference_multiplier(node: Node) -> Iterator[Objection]:
    """LiteRT prepares a multiplier above 1 too, but then applies it as one below."""
    for objection in _BELOW_ONE(node):
        is_one = (
            any(positive_scales(node))
            or quantized_elementwise.sum_scale(scaling_of(node, second=1)).out == 1
        )
        message = objection.message.replace("aborts", "computes noise")
        yield objection if is_one else Objection(MISREAD, message)


def _check_micro_int32_activation(node: Node) -> Iterator[Objection]:
    activation = fused_activation(node)
    if node.input(0).type == "INT32" and real_bounds(activation) != (None, None):
        yield misreads(node, f"ignores {activation} on INT32; use MAXIMUM and MINIMUM after it")


def _add_version(node: Node) -> int:
    any_scale = node.input(0).type == "INT16" and not _asks_for_shifts(node)
    return 3 if any_scale else by_type(FLOAT16=6, INT64=4, INT8=2)(node)


def _sub_version(node: Node) -> int:
    type = node.input(0).type
    return first(
        (type == "INT16" and not _asks_for_shifts(node), 5),
        (type == "INT64", 4),
        (broadcasts_widely(node), 3),
        (type == "INT8", 2),
    )


def _sum_options(node: Node) -> dict[str, Any]:
    """As the converter does, since the older int16 kernel takes only some scales."""
    return {"pot_scale_int16": False} if node.input(0).type == "INT16" else {}


def _sum(name: str, sign: int, types: tuple[str, ...], **others: Any) -> Definition:
    scales = one_scale_each_or_plain if sign > 0 else one_scale_each
    return elementwise(
        name,
        lambda node: _prepare_sum(node, sign),
        types,
        BINARY,
        infer=infer_activated,
        draw=draw_activated,
        litert=demanding(
            scales, symmetric_int16, activation_fits, lambda node: _check_litert_sum(node, sign)
        ),
        implied_options=_sum_options,
        exact=True,
        kernel_numbers=lambda node: _sum_numbers(node, sign),
        **others,
    )


def _prepare_add_n(node: Node) -> Kernel:
    if node.input(0).type not in QUANTIZED:
        return plain(node, lambda *terms: functools.reduce(np.add, terms))

    def total(*arguments: Any) -> Integers:
        *terms, scaling = arguments
        return quantized_elementwise.rescaled_total(functools.reduce(np.add, terms), scaling)

    return quantized(node, total, scaling_of(node))


def _check_terms_alike(node: Node) -> Iterator[Objection]:
    source = node.input(0)
    if source.type == "INT8" and not all(same_coding(source, s) for s in node.inputs if s):
        rule = f"needs all its inputs quantized like the first, with {coding_text(source)}"
        yield refuses(node, "quantization", rule)


def _infer_mul(node: Node) -> Spec:
    """The product of two int16 may also have eight bits."""
    product = infer_activated(node)
    if product.type == "INT16" and (type := declared_type(node, "INT16")) in QUANTIZED:
        return product._replace(type=type)
    return product


def _mul_scaling(node: Node) -> Scaling:
    return scaling_of(node, node.arithmetic.float32_multipliers, second=1)


def _prepare_mul(node: Node) -> Kernel:
    type, activation = node.input(0).type, fused_activation(node)
    if type == "COMPLEX64":
        require(activation == "NONE", f"complex numbers have no order for {activation}")
        return plain(node, elementary.complex_product)
    if type != node.output().type:
        return quantized(node, quantized_elementwise.multiply_into_8_bits, None, activation)
    if _is_plain(node):
        return plain(node, np.multiply, activation)
    return quantized(node, quantized_elementwise.multiply, _mul_scaling(node), activation)


def _mul_numbers(node: Node) -> Numbers:
    numbers = activation_numbers(node, fused_activation(node))
    if _is_plain(node):
        return numbers
    ratio = quantized_elementwise.product_ratio(_mul_scaling(node))
    return numbers | offset_numbers(node, "input1", "input2") | multiplier_numbers(output=ratio)


def _check_litert_mul(node: Node) -> Iterator[Objection]:
    type = node.input(0).type
    if type == "COMPLEX64" and fused_activation(node) != "NONE":
        yield refuses(node, "options", "takes no activation for COMPLEX64")
    if type == "UINT32" and fused_activation(node) == "RELU_N1_TO_1":
        yield misreads(node, "takes the bound -1 of RELU_N1_TO_1 for the largest UINT32")
    if type == node.output().type:
        return
    a, b, out = (affine(spec).scale.item() for spec in operands(node))
    if not math.isclose(out, a * b * 2**23, rel_tol=0.01):
        how = f"assumes the scale {a * b * 2**23:.9g} for an 8-bit product of INT16, not {out:.9g}"
        yield misreads(node, how)
    if len({math.prod(spec.shape) for spec in operands(node)}) > 1:
        yield refuses(node, "shape", "cannot broadcast for an 8-bit product of INT16")


def _check_micro_mul(node: Node) -> Iterator[Objection]:
    if (type := node.output().type) != node.input(0).type:
        yield misreads(node, f"writes the product of INT16 as INT16, but its output is {type}")
    elif type == "INT16" and _is_plain(node):
        yield misreads(node, "takes INT16 without scales for zeros; scales of 1 would fit")


def _mul_version(node: Node) -> int:
    version = by_type(FLOAT16=8, UINT32=7, COMPLEX64=6, INT64=5, INT16=4, INT8=2)(node)
    a, b, out = (scale_and_zero_point(s)[0] for s in (node.input(0), node.input(1), node.output()))
    return max(version, 3) if 0 < out <= np.float32(a * b) else version


_MICRO_SUM = (one_scale_each, _BELOW_ONE, activation_fits, unscaled_int32)
_PRODUCT = (one_scale_each_or_plain, symmetric_int16, activation_fits)

DEFINITIONS = [
    _sum(
        "ADD",
        1,
        (*NUMBERS, "FLOAT16"),
        version=_add_version,
        micro=Support(_MICRO_TYPES, (*_MICRO_SUM, _check_micro_int32_activation)),
    ),
    _sum("SUB", -1, NUMBERS, version=_sub_version, micro=Support(_MICRO_TYPES, _MICRO_SUM)),
    elementwise(
        "MUL",
        _prepare_mul,
        (*NUMBERS, "FLOAT16", "UINT32", "COMPLEX64"),
        BINARY,
        infer=_infer_mul,
        version=_mul_version,
        draw=draw_activated,
        litert=demanding(*_PRODUCT, _check_litert_mul),
        micro=Support(_MICRO_TYPES, (*_PRODUCT, _check_micro_mul)),
        kernel_numbers=_mul_numbers,
        exact=True,
    ),
    elementwise(
        "ADD_N",
        _prepare_add_n,
        (*MICRO_INT8, "INT32"),
        (INPUT, INPUTS),
        infer=infer_same_shapes,
        draw=lambda dice, x: Drawn([x, *(Flow(x.shape) for _ in range(dice.randint(1, 3)))]),
        litert=Support((*FLOAT, "INT32")),
        micro=Support(MICRO_INT8, (*MICRO_TOTAL, _check_terms_alike)),
    ),
    # TensorFlow's, as ONE's recipes have it.
    elementwise(
        "AddV2",
        stored(np.add),
        (*FLOAT, *INDICES),
        BINARY,
        litert=None,
        draw=None,
        custom_options=("T",),
    ),
]
