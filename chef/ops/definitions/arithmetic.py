"""Arithmetic on two operands that broadcast together, but for sums and products."""

import functools

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError
from chef.kernels.numerics import elementary, quantized_elementwise
from chef.kernels.reduction import truncating_divide
from chef.ops.definition import Definition
from chef.ops.definitions._demands import (
    activation_fits,
    one_scale_each,
    positive_scales,
    symmetric_int16,
)
from chef.ops.definitions._elementwise import (
    HALVES,
    MICRO_INT8,
    MICRO_INT16,
    broadcast_output,
    broadcasts_widely,
    demanding,
    draw_activated,
    draw_partnered,
    elementwise,
    fused_activation,
    infer_activated,
    infer_same_shapes,
    multiplier_below_one,
    plain,
    quantized,
    scaling_of,
    stored,
    unscaled_int32,
)
from chef.ops.definitions._simple import FLOAT, INDICES, NUMBERS, affine, dtype, like_input
from chef.ops.drawing import Drawn, Flow
from chef.ops.node import Node, Spec
from chef.ops.operands import BINARY, INPUT, Operand, Role, positive
from chef.ops.specification import KEPT, QUANTIZED, Quantizing
from chef.ops.support import Kernel, Support
from chef.ops.versioning import FOR_INT8, by_type, first

_BITS = (*QUANTIZED, "UINT16", "INT32", "UINT32")
_SIGNED = (*FLOAT, "INT8", "INT16", "INT32")


def _infer_extreme(node: Node) -> Spec:
    return like_input(node, broadcast_output(node).shape)


def _prepare_div(node: Node) -> Kernel:
    type, activation = node.input(0).type, fused_activation(node)
    if type == "FLOAT32":
        return plain(node, np.divide, activation)
    if type not in QUANTIZED:
        return _refusing_zero(plain(node, truncating_divide, activation))
    scaling = scaling_of(node, node.arithmetic.float32_multipliers, second=1)
    small = node.arithmetic.small_quotients
    divide = functools.partial(quantized_elementwise.divide, small_quotients=small)
    kernel = quantized(node, divide, scaling, activation)
    return _refusing_zero(kernel, affine(node.input(1)).zero_point)


def _floor_quotient(a: Array, b: Array) -> Array:
    # NumPy's `//` floors the exact quotient of floats, and LiteRT the one rounded to float64.
    quotients = np.asarray(np.divide(a, b, dtype=np.float64))
    np.floor(quotients, out=quotients)
    return quotients.astype(a.dtype)


def _prepare_floor_mod(node: Node) -> Kernel:
    type = node.input(0).type
    if type == "FLOAT32":
        return plain(node, np.mod)
    remainder = np.mod if type == "INT64" else lambda a, b: a - _floor_quotient(a, b) * b
    return _refusing_zero(plain(node, remainder))


def _refusing_zero(kernel: Kernel, zero: int = 0) -> Kernel:
    def divide(a: Array, b: Array) -> Array:
        if (b == zero).any():
            raise ChefError("division by zero")
        return np.asarray(kernel(a, b))

    return divide


def _power(base: Array, exponent: Array) -> Array:
    if exponent.size == 1 and exponent.item() in (2, 3):
        square = (base * base).reshape(np.broadcast(base, exponent).shape)
        return square if exponent.item() == 2 else square * base
    if base.dtype.kind == "f":
        return elementary.rounded(np.power)(base, exponent)
    if (exponent < 0).any():
        raise ChefError("an integer cannot be raised to a negative power")
    return np.asarray(np.power(base, exponent))


def _prepare_right_shift(node: Node) -> Kernel:
    most = 8 * dtype(node.input(0)).itemsize - 1
    return plain(node, lambda x, places: x >> np.clip(places, 0, most))


def _prepare_squared_difference(node: Node) -> Kernel:
    if node.input(0).type not in QUANTIZED:
        return plain(node, lambda a, b: np.square(a - b))
    return quantized(node, quantized_elementwise.squared_difference, scaling_of(node, second=1))


def _extreme(name: str, skipping_nan: np.ufunc, keeping_nan: np.ufunc) -> Definition:
    """Where either operand is NaN, the result is the second."""

    def version(node: Node) -> int:
        type = node.input(0).type
        return first((type == "INT16", 4), (broadcasts_widely(node), 3), (type == "INT8", 2))

    return elementwise(
        name,
        stored(lambda a, b: keeping_nan(skipping_nan(a, b), b)),
        (*NUMBERS, *HALVES),
        BINARY,
        infer=_infer_extreme,
        quantizing=KEPT,
        version=version,
        exact=True,
        micro=Support((*MICRO_INT16, *INDICES)),
    )


_QUOTIENT = (Operand("dividend"), Operand("divisor", domain=positive))
_POWER = (
    Operand("base", domain=positive),
    Operand("exponent", Role.SETTING, domain=lambda _: (0, 3)),
)
_SHIFT = (INPUT, Operand("places", domain=lambda _: (0, 7)))

DEFINITIONS = [
    elementwise(
        "DIV",
        _prepare_div,
        (*FLOAT, *QUANTIZED, "INT32"),
        _QUOTIENT,
        coarse=QUANTIZED,
        infer=infer_activated,
        quantizing=Quantizing(fragile=("INT8", "UINT8")),
        version=lambda node: first((broadcasts_widely(node), 2)),
        draw=draw_activated,
        exact=True,
        litert=demanding(one_scale_each, activation_fits),
        micro=Support((*MICRO_INT8, "INT32"), (one_scale_each, activation_fits, unscaled_int32)),
    ),
    # These two compute with the stored values, whatever their quantization.
    elementwise(
        "FLOOR_DIV",
        lambda node: _refusing_zero(plain(node, _floor_quotient)),
        _SIGNED,
        _QUOTIENT,
        coarse=QUANTIZED,
        quantizing=None,
        version=by_type(INT8=3, INT16=3, FLOAT32=2),
        draw=draw_partnered,
        micro=Support(FLOAT),
        jumps=True,
    ),
    elementwise(
        "FLOOR_MOD",
        _prepare_floor_mod,
        (*_SIGNED, "INT64"),
        _QUOTIENT,
        coarse=QUANTIZED,
        quantizing=None,
        version=by_type(INT8=2, INT16=2),
        draw=draw_partnered,
        micro=Support(FLOAT),
        jumps=True,
    ),
    elementwise(
        "SQUARED_DIFFERENCE",
        _prepare_squared_difference,
        (*MICRO_INT16, "INT32"),
        BINARY,
        version=FOR_INT8,
        litert=Support(
            (*MICRO_INT8, "INT32"),
            (one_scale_each, multiplier_below_one(quantized_elementwise.square_scale)),
        ),
        micro=demanding(one_scale_each, positive_scales, symmetric_int16),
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
        stored(elementary.rounded(np.arctan2)),
        (*FLOAT, *HALVES, "FLOAT64"),
        BINARY,
        infer=infer_same_shapes,
        draw=lambda _, x: Drawn([x, Flow(x.shape)]),
        jumps=True,
    ),
    elementwise("BITWISE_XOR", stored(np.bitwise_xor), _BITS, BINARY, quantizing=None),
    elementwise(
        "RIGHT_SHIFT", _prepare_right_shift, _BITS, _SHIFT, quantizing=None, draw=draw_partnered
    ),
]
