"""One step of an LSTM, in floats or with 8-bit inputs and a 16-bit cell."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from chef.arrays import Array
from chef.kernels.numerics import gate_functions
from chef.kernels.numerics.fixed_functions import inverse_sqrt
from chef.kernels.numerics.fixed_point import (
    multiply_by_quantized_multiplier,
    quantize_multiplier,
    rounding_right_shift,
    wrap_int32,
)
from chef.kernels.weighted.layers import Layer

Gate = Callable[[Array, Array, Array], Array]
"""From the input, the last output and the cell to the gate's value before its activation."""

Step = Callable[[Array, Array, Array], tuple[Array, Array]]
"""From the input, the last output and the cell to the new output and cell."""


class Gates(NamedTuple):
    """Without an input gate, one less the forget gate takes its place."""

    input: Gate | None
    forget: Gate
    cell: Gate
    output: Gate


class Scaled(NamedTuple):
    """Integer factors, and the real multiplier of a product with them."""

    factors: Array
    multiplier: float


def float_gate(
    from_input: Layer, from_output: Layer, peephole: Array | None, norm: Array | None, bias: Array
) -> Gate:
    def gate(x: Array, output: Array, cell: Array) -> Array:
        total: Array = from_input(x) + from_output(output)
        if peephole is not None:
            total += peephole * cell
        if norm is not None:
            total -= total.mean(-1, keepdims=True)
            total *= norm / np.sqrt(np.square(total).mean(-1, keepdims=True) + np.float32(1e-8))
        total += bias
        return total

    return gate


def float_step(gates: Gates, activate: Layer, project: Layer, cell_clip: float) -> Step:
    def sigmoid(gate: Gate, *arguments: Array) -> Array:
        return np.asarray(1 / (1 + np.exp(-gate(*arguments))))

    def step(x: Array, output: Array, cell: Array) -> tuple[Array, Array]:
        kept = sigmoid(gates.forget, x, output, cell)
        taken = 1 - kept if gates.input is None else sigmoid(gates.input, x, output, cell)
        cell = clipped(kept * cell + taken * activate(gates.cell(x, output, cell)), cell_clip)
        return project(sigmoid(gates.output, x, output, cell) * activate(cell.copy())), cell

    return step


def clipped(values: Array, limit: float) -> Array:
    """Within `limit` of zero, if that is positive."""
    return values.clip(-limit, limit) if limit > 0 else values


def integer_gate(
    from_input: Layer, from_output: Layer, peephole: Scaled | None, norm: Scaled | None, bias: Array
) -> Gate:
    """`from_input` gives 16 bits and `from_output` 32; only the normalization adds the bias."""

    def gate(x: Array, output: Array, cell: Array) -> Array:
        total = _int16(from_input(x).astype(np.int64) + from_output(output))
        if peephole is not None:
            total = _int16(total + _times(cell * peephole.factors, peephole.multiplier))
        return total if norm is None else _normalized(total, norm, bias)

    return gate


def integer_step(
    gates: Gates, cell_exponent: int, hidden: tuple[float, int], project: Layer, cell_clip: int
) -> Step:
    """The cell's scale is `2**cell_exponent`; `hidden` is a multiplier and an offset."""

    def step(x: Array, output: Array, cell: Array) -> tuple[Array, Array]:
        cell = cell.astype(np.int64)
        kept = gate_functions.sigmoid(gates.forget(x, output, cell))
        taken = gate_functions.ONE - kept
        if gates.input is not None:
            taken = gate_functions.sigmoid(gates.input(x, output, cell))
        candidate = gate_functions.tanh(gates.cell(x, output, cell), 3)
        news = rounding_right_shift(taken * candidate, 30 + cell_exponent).astype(np.int16)
        cell = clipped(_int16(rounding_right_shift(kept * cell, 15) + news), cell_clip)
        shown = gate_functions.sigmoid(gates.output(x, output, cell))
        product = shown * gate_functions.tanh(cell, 15 + cell_exponent)
        result = (_times(product, hidden[0]) + hidden[1]).clip(-128, 127).astype(np.int8)
        return project(result), cell.astype(np.int16)

    return step


def _normalized(x: Array, norm: Scaled, bias: Array) -> Array:
    """Layer normalization, with ten more bits of precision while it lasts."""
    count = x.shape[-1]
    mean = _divided(x.sum(-1, keepdims=True) << 10, count)
    squares = np.square(x).sum(-1, keepdims=True) * ((1 << 20) // count)
    variance = _divided(squares - mean * mean, 1 << 20)
    variance[variance < 1] = max(1, int(np.float32(10000) * np.float32(norm.multiplier)))
    unit = multiply_by_quantized_multiplier((x << 10) - mean, *inverse_sqrt(variance))
    weighted = rounding_right_shift(wrap_int32(unit * norm.factors + bias), 10)
    return _int16(_times(weighted, norm.multiplier * 4096))


def _divided(x: Array, divisor: int) -> Array:
    """As C divides: toward zero."""
    return np.asarray(np.sign(x) * (np.abs(x) // divisor))


def _times(x: Array, real: float) -> Array:
    return multiply_by_quantized_multiplier(x, *quantize_multiplier(real))


def _int16(x: Array) -> Array:
    return x.clip(-32768, 32767)
