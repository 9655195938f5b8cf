"""Arithmetic on two operands that broadcast together."""

import functools
from collections.abc import Callable

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError, UnsupportedError
from chef.kernels.numerics import elementary, quantized_elementwise
from chef.kernels.reduction import truncating_divide
from chef.ops.definitions._elementwise import (
    Function,
    broadcast_output,
    fused_activation,
    plain,
    quantized,
)
from chef.ops.definitions._simple import (
    FLOAT,
    NUMBERS,
    QUANTIZED,
    affine,
    broadcast,
    dtype,
    is_quantized,
    like_input,
    require,
    require_shape,
    require_type,
    rule,
    same_typed,
)
from chef.ops.node import Node, Spec
from chef.ops.registry import Kernel, Rule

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


def _binary(
    function: Function, types: tuple[str, ...], infer: Callable[[Node], Spec] = broadcast_output
) -> Rule:
    return rule(infer, lambda node: plain(node, function), types, 2)


def _extreme(skipping_nan: np.ufunc, keeping_nan: np.ufunc) -> Rule:
    """Where either operand is NaN, the result is the second."""
    types = (*NUMBERS, "FLOAT16")
    return _binary(lambda a, b: keeping_nan(skipping_nan(a, b), b), types, _infer_extreme)


RULES = {
    "ADD": rule(_infer_activated, lambda node: _prepare_sum(node, 1), (*NUMBERS, "FLOAT16"), 2),
    "SUB": rule(_infer_activated, lambda node: _prepare_sum(node, -1), NUMBERS, 2),
    "MUL": rule(_infer_activated, _prepare_mul, (*NUMBERS, "FLOAT16", "UINT32"), 2),
    "DIV": rule(_infer_activated, _prepare_div, (*FLOAT, *QUANTIZED, "INT32"), 2),
    "FLOOR_DIV": rule(broadcast_output, _prepare_floor_div, _SIGNED, 2),
    "FLOOR_MOD": rule(broadcast_output, _prepare_floor_mod, (*_SIGNED, "INT64"), 2),
    "SQUARED_DIFFERENCE": rule(
        broadcast_output, _prepare_squared_difference, (*FLOAT, "INT8", "INT32"), 2
    ),
    "PRELU": rule(_infer_prelu, _prepare_prelu, (*FLOAT, *QUANTIZED), 2),
    "ADD_N": rule(_infer_same_shapes, _prepare_add_n, (*FLOAT, "INT32"), (2, None)),
    "MAXIMUM": _extreme(np.fmax, np.maximum),
    "MINIMUM": _extreme(np.fmin, np.minimum),
    "POW": _binary(_power, (*FLOAT, "INT32")),
    "ATAN2": _binary(np.arctan2, (*FLOAT, "FLOAT16", "FLOAT64"), _infer_same_shapes),
    "BITWISE_XOR": _binary(np.bitwise_xor, _BITS),
    "RIGHT_SHIFT": rule(broadcast_output, _prepare_right_shift, _BITS, 2),
}
