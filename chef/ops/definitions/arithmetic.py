"""Arithmetic on two operands that broadcast together."""

import functools
from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError, UnsupportedError
from chef.kernels.numerics import elementary, quantized_elementwise
from chef.kernels.reduction import truncating_divide
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._elementwise import (
    Function,
    broadcast_output,
    elementwise,
    fused_activation,
    plain,
    quantized,
    stored,
)
from chef.ops.definitions._simple import (
    FLOAT,
    NUMBERS,
    affine,
    broadcast,
    dtype,
    is_quantized,
    like_input,
    require,
    require_shape,
    require_type,
    same_typed,
)
from chef.ops.drawing import Drawn, Flow, Learned
from chef.ops.node import Node, Spec
from chef.ops.operands import (
    BINARY,
    INPUT,
    INPUTS,
    Operand,
    Role,
    learned,
    positive,
)
from chef.ops.specification import KEPT, QUANTIZED, scale_and_zero_point
from chef.ops.support import Kernel, Prepare, Support
from chef.ops.versioning import FOR_INT8, by_type, first

_BITS = (*QUANTIZED, "UINT16", "INT32", "UINT32")
_SIGNED = (*FLOAT, "INT8", "INT16", "INT32")


def _infer_activated(node: Node) -> Spec:
    fused_activation(node)
    return broadcast_output(node)


def _infer_extreme(node: Node) -> Spec:
    return like_input(node, broadcast_output(node).shape)


def _infer_prelu(node: Node) -> Spec:
    source, alpha = node.input(0), node.input(1)
    require_type(
        alpha, (source.type, "INT8") if source.type == "INT16" else (source.type,), "alpha"
    )
    problem = f"alpha of shape {list(alpha.shape)} is larger than the input"
    require(broadcast(source.shape, alpha.shape) == source.shape, problem)
    return Spec(source.type, source.shape)


def _infer_same_shapes(node: Node) -> Spec:
    first, *others = same_typed(node)
    for other in others:
        require_shape(other, first.shape, "every input")
    return Spec(first.type, first.shape)


def _either(
    node: Node, on_numbers: Function, on_quantized: Function, activation: str | int | None = None
) -> Kernel:
    if node.input(0).type in QUANTIZED:
        return quantized(node, on_quantized, activation or "NONE")
    return plain(node, on_numbers, activation)


def _is_plain_int16(node: Node) -> bool:
    return node.input(0).type == "INT16" and not is_quantized(node.input(0))


def _prepare_sum(node: Node, sign: int) -> Kernel:
    activation = fused_activation(node)
    if node.input(0).type not in QUANTIZED or _is_plain_int16(node):
        return plain(node, np.add if sign > 0 else np.subtract, activation)
    if shifts := _power_of_two_shifts(node):
        add = quantized_elementwise.add_by_shifting
        return quantized(node, lambda x, y, *_: add(x, y, shifts, sign), activation)
    return quantized(node, functools.partial(quantized_elementwise.add, sign=sign), activation)


def _power_of_two_shifts(node: Node) -> list[int] | None:
    """How far to shift the operands of an int16 sum that needs no multiplier."""
    # To LiteRT an operator without options has the flag clear, whatever the schema's default.
    if node.input(0).type != "INT16" or not (
        node.operator.options and node.options.pot_scale_int16
    ):
        return None
    operands = (node.input(0), node.input(1), node.output())
    a, b, out = (quantized_elementwise.power_of_two(affine(spec).scale) for spec in operands)
    if a is None or b is None or out != max(a, b):
        return None
    return [min(max(a, b) - exponent, 31) for exponent in (a, b)]


def _prepare_mul(node: Node) -> Kernel:
    if _is_plain_int16(node):
        return plain(node, np.multiply, fused_activation(node))
    return _either(node, np.multiply, quantized_elementwise.multiply, fused_activation(node))


def _prepare_div(node: Node) -> Kernel:
    if node.input(0).type == "FLOAT32":
        return plain(node, np.divide, fused_activation(node))
    kernel = _either(node, truncating_divide, quantized_elementwise.divide, fused_activation(node))
    divisor = node.input(1)
    return _refusing_zero(kernel, affine(divisor).zero_point if divisor.type in QUANTIZED else 0)


def _prepare_floor_div(node: Node) -> Kernel:
    def divide(a: Array, b: Array) -> Array:
        # NumPy's `//` floors the exact quotient of floats, and LiteRT the one rounded to float64.
        return elementary.cast(np.floor(np.divide(a, b, dtype=np.float64)), a.dtype)

    return _refusing_zero(plain(node, divide))


def _prepare_floor_mod(node: Node) -> Kernel:
    kernel = plain(node, np.mod)
    return kernel if node.input(0).type == "FLOAT32" else _refusing_zero(kernel)


def _refusing_zero(kernel: Kernel, zero: int = 0) -> Kernel:
    def divide(a: Array, b: Array) -> Array:
        if (b == zero).any():
            raise ChefError("division by zero")
        return np.asarray(kernel(a, b))

    return divide


def _power(base: Array, exponent: Array) -> Array:
    if base.dtype.kind == "f":
        return elementary.rounded(np.power)(base, exponent)
    if (exponent < 0).any():
        raise ChefError("an integer cannot be raised to a negative power")
    return np.asarray(np.power(base, exponent))


def _prepare_right_shift(node: Node) -> Kernel:
    most = 8 * dtype(node.input(0)).itemsize - 1
    return plain(node, lambda x, places: x >> np.clip(places, 0, most))


def _prepare_squared_difference(node: Node) -> Kernel:
    return _either(node, lambda a, b: np.square(a - b), quantized_elementwise.squared_difference)


def _prepare_prelu(node: Node) -> Kernel:
    if node.input(1).type == "INT16":
        raise UnsupportedError("no kernel for an INT16 alpha; an INT16 input takes an INT8 one")
    return _either(node, elementary.leaky_relu, quantized_elementwise.prelu)


def _prepare_add_n(node: Node) -> Kernel:
    return plain(node, lambda *terms: functools.reduce(np.add, terms))


def _extreme(name: str, skipping_nan: np.ufunc, keeping_nan: np.ufunc) -> Definition:
    """Where either operand is NaN, the result is the second."""

    def version(node: Node) -> int:
        type = node.input(0).type
        return first((type == "INT16", 4), (_broadcasts_widely(node), 3), (type == "INT8", 2))

    prepare = stored(lambda a, b: keeping_nan(skipping_nan(a, b), b))
    return elementwise(
        name,
        prepare,
        (*NUMBERS, "FLOAT16"),
        BINARY,
        infer=_infer_extreme,
        quantizing=KEPT,
        version=version,
        micro=Support(),
    )


def _broadcasts_widely(node: Node) -> bool:
    a, b = node.input(0).shape, node.input(1).shape
    return a != b and max(len(a), len(b)) > 4


def _has_any_scale(node: Node) -> bool:
    """The flag that tells an int16 sum with arbitrary scales from the older kind."""
    return node.input(0).type == "INT16" and not (
        node.operator.options and node.options.pot_scale_int16
    )


def _add_version(node: Node) -> int:
    if _is_plain_int16(node):
        return 5
    return 3 if _has_any_scale(node) else by_type(FLOAT16=6, INT64=4, INT8=2)(node)


def _sub_version(node: Node) -> int:
    type = node.input(0).type
    return first(
        (_has_any_scale(node), 5),
        (type == "INT64", 4),
        (_broadcasts_widely(node), 3),
        (type == "INT8", 2),
    )


def _mul_version(node: Node) -> int:
    if _is_plain_int16(node):
        return 7
    version = by_type(FLOAT16=8, UINT32=7, COMPLEX64=6, INT64=5, INT16=4, INT8=2)(node)
    a, b, out = (scale_and_zero_point(s)[0] for s in (node.input(0), node.input(1), node.output()))
    return max(version, 3) if 0 < out <= np.float32(a * b) else version


def _sum_options(node: Node) -> dict[str, Any]:
    """As the converter does, since the older int16 kernel takes only some scales."""
    return {"pot_scale_int16": False} if node.input(0).type == "INT16" else {}


def _draw_activated(dice: Random, x: Flow) -> Drawn:
    return Drawn([x, drawing.partner(dice, x)], drawing.activation(dice))


def _draw_partnered(dice: Random, x: Flow) -> Drawn:
    return Drawn([x, drawing.partner(dice, x)])


def _activated(
    name: str,
    prepare: Prepare,
    types: tuple[str, ...],
    inputs: Sequence[Operand] = BINARY,
    **others: Any,
) -> Definition:
    return elementwise(
        name,
        prepare,
        types,
        inputs,
        infer=_infer_activated,
        draw=_draw_activated,
        micro=Support(),
        **others,
    )


_QUOTIENT = (Operand("dividend"), Operand("divisor", domain=positive))
_POWER = (
    Operand("base", domain=positive),
    Operand("exponent", Role.SETTING, domain=lambda _: (0, 3)),
)
_SHIFT = (INPUT, Operand("places", domain=lambda _: (0, 7)))

DEFINITIONS = [
    _activated(
        "ADD",
        lambda node: _prepare_sum(node, 1),
        (*NUMBERS, "FLOAT16"),
        version=_add_version,
        implied_options=_sum_options,
    ),
    _activated(
        "SUB",
        lambda node: _prepare_sum(node, -1),
        NUMBERS,
        version=_sub_version,
        implied_options=_sum_options,
    ),
    _activated("MUL", _prepare_mul, (*NUMBERS, "FLOAT16", "UINT32"), version=_mul_version),
    _activated(
        "DIV",
        _prepare_div,
        (*FLOAT, *QUANTIZED, "INT32"),
        _QUOTIENT,
        version=lambda node: first((_broadcasts_widely(node), 2)),
    ),
    elementwise(
        "FLOOR_DIV",
        _prepare_floor_div,
        _SIGNED,
        _QUOTIENT,
        quantizing=None,
        version=by_type(INT8=3, INT16=3, FLOAT32=2),
        draw=_draw_partnered,
        micro=Support(),
    ),
    elementwise(
        "FLOOR_MOD",
        _prepare_floor_mod,
        (*_SIGNED, "INT64"),
        _QUOTIENT,
        quantizing=None,
        version=by_type(INT8=2, INT16=2),
        draw=_draw_partnered,
        micro=Support(),
    ),
    elementwise(
        "SQUARED_DIFFERENCE",
        _prepare_squared_difference,
        (*FLOAT, "INT8", "INT32"),
        BINARY,
        version=FOR_INT8,
        micro=Support(),
    ),
    elementwise(
        "PRELU",
        _prepare_prelu,
        (*FLOAT, *QUANTIZED),
        (INPUT, learned("alpha")),
        infer=_infer_prelu,
        draw=lambda dice, x: Drawn([x, Learned(drawing.partner(dice, x).shape)]),
        micro=Support(),
    ),
    elementwise(
        "ADD_N",
        _prepare_add_n,
        (*FLOAT, "INT32"),
        (INPUT, INPUTS),
        infer=_infer_same_shapes,
        draw=lambda dice, x: Drawn([x, *(Flow(x.shape) for _ in range(dice.randint(1, 3)))]),
        micro=Support(),
    ),
    _extreme("MAXIMUM", np.fmax, np.maximum),
    _extreme("MINIMUM", np.fmin, np.minimum),
    elementwise(
        "POW",
        stored(_power),
        (*FLOAT, "INT32"),
        _POWER,
        draw=lambda dice, x: Drawn([x, np.array(dice.randint(2, 3), np.float32)]),
    ),
    elementwise(
        "ATAN2",
        stored(np.arctan2),
        (*FLOAT, "FLOAT16", "FLOAT64"),
        BINARY,
        infer=_infer_same_shapes,
        draw=lambda _, x: Drawn([x, Flow(x.shape)]),
    ),
    elementwise("BITWISE_XOR", stored(np.bitwise_xor), _BITS, BINARY, quantizing=None),
    elementwise(
        "RIGHT_SHIFT", _prepare_right_shift, _BITS, _SHIFT, quantizing=None, draw=_draw_partnered
    ),
]
