"""The integer LSTMs of LiteRT and TFLite Micro: from their scales to their steps."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.errors import UnsupportedError
from chef.kernels.numerics import gate_functions
from chef.kernels.numerics.fixed_point import (
    Rescaler,
    quantize_multipliers,
    rescaler,
    shift_rescaler,
)
from chef.kernels.numerics.sigmoids import power_of_two
from chef.kernels.weighted import layers, lstm
from chef.kernels.weighted.matrices import matrix_product
from chef.kernels.weighted.recurrence import Recurrence
from chef.kernels.weighted.rescaling import Requantization
from chef.ops.definitions._codings import per_tensor
from chef.ops.definitions._lstm_wiring import Wiring, per_gate, then_clipped
from chef.ops.definitions._sequences import ABSENT, Pass, Types, present, stacked
from chef.ops.definitions._simple import dtype, require
from chef.ops.definitions._weighted import narrow_rounding, require_kernel_types
from chef.ops.node import Node, Spec
from chef.ops.support import Objection, misreads, refuses

_GATE_SCALE, _OPEN_SCALE = 2.0**-12, 2.0**-15
_HIDDEN = 4
# The exponents of the cell's scale for which LiteRT has a tanh.
_LITERT_CELLS = range(-15, -8)

_Coding = tuple[Any, int]


def integer_types(node: Node, at: Wiring) -> Types:
    main = node.input(0).type
    return {
        **dict.fromkeys(at.matrices, ("INT8",)),
        **dict.fromkeys((*at.peepholes, *at.norms, at.cell_state), ("INT16",)),
        **dict.fromkeys(
            (*at.biases, at.projection_bias), ("INT32" if main == "INT8" else "INT64",)
        ),
        at.output_state: (main,),
    }


def has_extras(node: Node, at: Wiring) -> bool:
    """Whether it has any of the parts that TFLite Micro lacks."""
    extras = *at.peepholes, *at.norms, at.projection, at.projection_bias
    return bool(present(node, extras)) or not node.optional_input(at.from_input[0])


def integer_pass(node: Node, wiring: Wiring) -> Pass:
    """Only TFLite Micro takes 16-bit inputs, and only LiteRT the extras."""
    at = wiring.used(node)
    require_kernel_types(node, integer_types(node, at))
    if any(len(node.input(position).shape) == 1 for position in at.from_output):
        raise UnsupportedError("no integer kernel takes diagonal recurrent weights")
    is_wide, is_plain = node.input(0).type == "INT16", not has_extras(node, wiring)
    if is_wide and not is_plain:
        raise UnsupportedError("the INT16 kernel needs four gates, and takes no further operands")
    in_micro = is_wide or (is_plain and node.arithmetic.rules == "micro")
    return Pass([0], at.learned, at.states, (_micro if in_micro else _litert)(node, at))


def _product(
    node: Node,
    source: _Coding,
    positions: Sequence[int],
    values: Mapping[int, Any],
    bias: Array | None,
    target: tuple[Sequence[Any], int, Any],
) -> layers.Layer:
    """`target` is a scale for each matrix, the zero point and the type."""
    (scales, zero_point, type), specs = target, [node.input(position) for position in positions]
    codings = [per_tensor(spec, "weight tensor") for spec in specs]
    # The source's scale sets the precision.
    ratios = [source[0] * source[0].dtype.type(a) / b for (a, _), b in zip(codings, scales)]
    rows, limits = specs[0].shape[0], np.iinfo(type)
    rescaling = Requantization(
        np.repeat(ratios, rows).astype(np.float64),
        zero_point,
        (limits.min, limits.max),
        np.dtype(type),
        *(("wide", 64) if node.input(0).type == "INT16" else (narrow_rounding(node), 32)),
    )
    weight_zeros = np.repeat([zero for _, zero in codings], rows)[:, None]
    zero_points = source[1], weight_zeros if weight_zeros.any() else 0
    product = matrix_product(transposed=True, recurrent=True)
    build = layers.integer_layers(product, rescaling, dtype(node.input(0)), zero_points)
    return build(stacked(positions, values), bias)


def _widened(layer: layers.Layer) -> layers.Layer:
    return lambda x: layer(x).astype(np.int64)


def _rescaler(node: Node, reals: Any) -> Rescaler:
    """For one real number, or one for each gate."""
    numbers = (part.reshape(np.shape(reals)) for part in quantize_multipliers(reals))
    return rescaler(*numbers, single_rounding=node.arithmetic.single_rounding)


def _micro(node: Node, at: Wiring) -> Callable[[Mapping[int, Any]], Recurrence]:
    x, state, (cell, _) = (_coding(node, p, np.float64) for p in (0, *at.states))
    kept, taken, shown = (
        _rescaler(node, _OPEN_SCALE**2 / s) for s in (_OPEN_SCALE, cell, state[0])
    )
    rounding = lstm.Rounding(kept, taken, shown, state[1], dtype(node.input(0)))
    tables = gate_functions.interpolated_tables(15 + round(math.log2(cell)))
    clip, gates = node.options.cell_clip, ([_GATE_SCALE] * 4, 0, np.int16)
    limit = int(min(clip / cell, 32767)) if clip > 0 else None

    def build(values: Mapping[int, Any]) -> Recurrence:
        from_input = _product(node, x, at.from_input, values, stacked(at.biases, values), gates)
        from_output = _product(node, state, at.from_output, values, None, gates)
        arithmetic = lstm.in_integers(from_output, tables, rounding, limit)
        return Recurrence(_widened(from_input), lstm.walk_of(arithmetic, None, None, None))

    return build


def _litert(node: Node, at: Wiring) -> Callable[[Mapping[int, Any]], Recurrence]:
    """It works its multipliers out in float32."""
    x, state, (cell, _) = (_coding(node, p, np.float32) for p in (0, *at.states))
    if len(node.operator.intermediates) != 5:
        raise UnsupportedError("only the integer form with five intermediate tensors is supported")
    if (exponent := power_of_two(cell)) is None or exponent not in _LITERT_CELLS:
        raise UnsupportedError("its cell's scale is no power of two from 2**-15 to 2**-9")
    normalized, projected = (bool(present(node, p)) for p in (at.norms, [at.projection]))
    numbers = range(4 - len(at.biases), 4)
    scales = [_intermediate(node, n)[0] if normalized else np.float32(_GATE_SCALE) for n in numbers]
    hidden_scale, hidden_zero = _intermediate(node, _HIDDEN)
    # It subtracts this zero point where a projection follows, and adds it elsewhere.
    hidden = hidden_scale, -hidden_zero if projected else hidden_zero
    shown = _rescaler(node, np.float32(_OPEN_SCALE**2 / float(hidden_scale)))
    shifts = shift_rescaler(15), shift_rescaler(30 + exponent)
    rounding = lstm.Rounding(*shifts, shown, hidden[1], np.dtype(np.int8))
    tables, options = gate_functions.gemmlowp_tables(15 + exponent), node.options
    cell_clip = int(np.clip(np.float32(options.cell_clip) / cell, 0, 32767))
    output_scale = np.float32(per_tensor(node.output(), "output")[0])
    output_clip = int(np.clip(np.float32(options.proj_clip) / output_scale, 0, 127))

    def build(values: Mapping[int, Any]) -> Recurrence:
        bias, peephole, norm, project = stacked(at.biases, values), None, None, None
        early = None if normalized else bias
        from_input = _product(node, x, at.from_input, values, early, (scales, 0, np.int16))
        from_output = _product(node, state, at.from_output, values, None, (scales, 0, np.int32))
        if present(node, at.peepholes):
            ratios = np.ldexp(_scales(node, at.peepholes), exponent) / np.reshape(
                scales, (-1, 1, 1)
            )
            peephole = _peephole(per_gate(at.peepholes, values), _rescaler(node, ratios))
        if normalized:
            factors, steps = per_gate(at.norms, values), _scales(node, at.norms)
            rescale = _rescaler(node, steps.astype(np.float64) * 4096)
            norm = lstm.integer_norm(factors, bias.reshape(factors.shape), steps, rescale)
        if projected:
            target, late = ([state[0]], state[1], np.int8), values[at.projection_bias]
            layer = _product(node, hidden, [at.projection], values, late, target)
            project = then_clipped(layer, output_clip, np.int8)
        arithmetic = lstm.in_integers(from_output, tables, rounding, cell_clip or None)
        return Recurrence(_widened(from_input), lstm.walk_of(arithmetic, peephole, norm, project))

    return build


def _peephole(factors: Array, rescale: Rescaler) -> lstm.Peephole:
    wide = factors.astype(np.int32)
    return lambda totals, cell: lstm.int16(totals + rescale(wide * cell.astype(np.int32)))


def _coding(node: Node, position: int, real: Any) -> _Coding:
    scale, zero_point = per_tensor(node.input(position), f"input {position}")
    return real(scale), zero_point


def _scales(node: Node, positions: Sequence[int]) -> Array:
    """Along the axis of the gates."""
    scales = [0 if p == ABSENT else _coding(node, p, float)[0] for p in positions]
    return np.array(scales, np.float32)[:, None, None]


def _intermediate(node: Node, number: int) -> _Coding:
    index = node.operator.intermediates[number]
    require(0 <= index < len(node.graph.tensors), f"its intermediate {number} is no tensor")
    # Only the quantization counts: converters give these tensors any type.
    spec = Spec("INT16", (), node.graph.tensors[index].quant)
    scale, zero_point = per_tensor(spec, f"intermediate {number}")
    return np.float32(scale), zero_point


def cell_coding(node: Node, at: Wiring) -> Iterator[Objection]:
    """Also raises InvalidError for a missing scale."""
    scale, zero_point = _coding(node, at.cell_state, float)
    for spec, role in ((node.input(0), "input"), (node.output(), "output")):
        per_tensor(spec, role)
    _coding(node, at.output_state, float)
    in_litert, exponent = node.arithmetic.rules == "litert", power_of_two(scale)
    if exponent is None or (in_litert and exponent not in _LITERT_CELLS):
        span = " from 2**-15 to 2**-9" if in_litert else ""
        found = f"{scale:.9g}" if exponent is None else f"2**{exponent}"
        yield misreads(node, f"assumes a cell whose scale is a power of two{span}, not {found}")
    if zero_point:
        yield misreads(node, f"assumes the zero point 0 for the cell, not {zero_point}")


def litert_integers(node: Node, wiring: Wiring, counts: tuple[int, ...]) -> Iterator[Objection]:
    """`counts` are the numbers of intermediate tensors that it takes."""
    if (count := len(node.operator.intermediates)) not in counts:
        rule = f"needs {' or '.join(map(str, counts))} intermediate tensors in integers"
        yield refuses(node, "operands", f"{rule}, not {count}")
    elif count != 5:
        problem = "ignores the output gate's recurrent weights with 12 intermediate tensors"
        yield misreads(node, f"{problem}; use the form with 5")
    else:
        yield from cell_coding(node, wiring)
        _intermediate(node, _HIDDEN)
    cells, outputs = node.input(wiring.biases[-1]).shape[0], node.output().shape[-1]
    if present(node, wiring.peepholes) and cells != outputs:
        yield misreads(node, f"applies integer peepholes to {outputs} cells, but there are {cells}")
