"""SVDF: features of the input, each with a short memory that is weighted over time."""

import math
from collections.abc import Callable, Iterator
from random import Random
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.kernels.numerics.activation import storer
from chef.kernels.numerics.fixed_point import quantize_multiplier, rescaler
from chef.kernels.weighted import layers
from chef.kernels.weighted.matrices import Finish, matrix_product
from chef.kernels.weighted.rescaling import Requantization
from chef.ops.definition import Definition
from chef.ops.definitions import _rnn_wiring as rnn
from chef.ops.definitions._codings import per_tensor
from chef.ops.definitions._sequences import (
    Types,
    batch_size,
    hybrid_version,
    is_variable,
    matrix_types,
    real_matrix,
    real_values,
    require_learned,
    require_state,
    state_shape,
    symmetric,
    typed,
    variables,
)
from chef.ops.definitions._simple import FLOAT, dtype, require, require_rank
from chef.ops.definitions._weighted import narrow_rounding, require_kernel_types, when_constant
from chef.ops.drawing import Drawn, Flow, Learned, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import INPUT
from chef.ops.specification import scale_and_zero_point
from chef.ops.support import Kernel, Objection, Support, misreads, refuses

_FEATURES, _TIME, _BIAS, _STATE = 1, 2, 3, 4
_BIAS_SCALE_SLACK = 1e-5

_Parts = tuple[layers.Layer, Array, Finish]
"""The layer that gives the features; the time weights, in the type of their sums; and what turns
those into results."""


def _infer(node: Node) -> Spec:
    x, batch, time, rank = node.input(0), batch_size(node), node.input(_TIME), node.options.rank
    require_rank(time, 2, 2, "the time weights")
    filters, memory = time.shape[0], max(1, time.shape[1])
    require(rank > 0 and filters % rank == 0, f"the rank {rank} must divide its {filters} filters")
    shapes: dict[int, tuple[int, ...]] = {
        _FEATURES: (filters, x.shape[1]),
        _TIME: (filters, memory),
    }
    if node.optional_input(_BIAS):
        shapes[_BIAS] = (filters // rank,)
    require_learned(node, shapes)
    require_state(node, _STATE, batch * filters * memory, "the state")
    return Spec(x.type, (batch, filters // rank))


def _types(node: Node) -> Types:
    if node.input(0).type == "FLOAT32":
        return {**matrix_types(node, (_FEATURES, _TIME), _FEATURES), _BIAS: FLOAT, _STATE: FLOAT}
    state = node.input(_STATE).type
    return {_FEATURES: ("INT8",), _STATE: ("INT16", "INT8"), _TIME: (state,), _BIAS: ("INT32",)}


def _prepare(node: Node) -> Kernel:
    require_kernel_types(node, _types(node))
    in_floats, (batch, units) = node.input(0).type == "FLOAT32", node.output().shape
    parts = when_constant(
        node, (_FEATURES, _TIME, _BIAS), (_float if in_floats else _integer)(node)
    )
    state_zero = 0 if in_floats else per_tensor(node.input(_STATE), "state")[1]
    lasts = is_variable(node, _STATE)

    def kernel(*values: Array) -> list[Array]:
        (features, time, finish), old = parts(values), values[_STATE]
        # Moving all values along by one leaves a place at the end of each memory.
        memory = np.empty(old.size, old.dtype)
        memory[:-1] = old.reshape(-1)[1:]
        newest = features(values[0]).reshape(-1)
        length = old.size // newest.size
        memory[length - 1 :: length] = newest
        remembered = memory.astype(time.dtype).reshape(batch, units, -1)
        if state_zero:
            remembered -= state_zero
        sums = np.einsum("bum,um->bu", remembered, time.reshape(units, -1))
        return [finish(sums), memory.reshape(old.shape) if lasts else old]

    return kernel


def _float(node: Node) -> Callable[[Array, Array, Array | None], _Parts]:
    activate = layers.vector_activation(node.options.fused_activation_function)
    return lambda weights, time, bias: (
        real_matrix(node, [_FEATURES], {_FEATURES: weights}),
        real_values(node.input(_TIME), time),
        lambda sums: activate(sums if bias is None else sums + bias),
    )


def _integer(node: Node) -> Callable[[Array, Array, Array | None], _Parts]:
    """Neither runtime applies the activation; the output's range is left to do that."""
    x, state = node.input(0), node.input(_STATE)
    to_state = _requantization(node, x, node.input(_FEATURES), state)
    # TFLite Micro adds the state's zero point only after the clamp, and lets the sum wrap.
    low, high = (bound + to_state.zero_point for bound in to_state.bounds)
    to_state = to_state._replace(bounds=(low, high))
    zero_points = per_tensor(x, "input")[1], 0
    build = layers.integer_layers(matrix_product(transposed=True), to_state, dtype(x), zero_points)
    reals, zero_point, bounds, stored = _requantization(
        node, state, node.input(_TIME), node.output()
    )[:4]
    rescale = rescaler(
        *quantize_multiplier(reals.item()), single_rounding=node.arithmetic.single_rounding
    )
    zero, store = np.array(zero_point, np.int32), storer(0, bounds, stored)

    def parts(weights: Array, time: Array, bias: Array | None) -> _Parts:
        """Published keyword models let the sums over time wrap, so they keep to 32 bits."""

        def finish(sums: Array) -> Array:
            steps = rescale(sums if bias is None else sums + bias).astype(np.int32) + zero
            return store(steps.astype(np.int64))

        return build(weights, None), time.astype(np.int32), finish

    return parts


def _requantization(node: Node, source: Spec, weights: Spec, target: Spec) -> Requantization:
    roles = zip((source, weights, target), ("input", "weight tensor", "state or output"))
    (a, _), (b, _), (scale, zero_point) = (per_tensor(spec, role) for spec, role in roles)
    real: Any = np.float32 if node.arithmetic.float32_multipliers else np.float64
    limits = np.iinfo(dtype(target))
    ratio = np.array([a], real) * real(b) / real(scale)
    bounds, rounding = (int(limits.min), int(limits.max)), narrow_rounding(node)
    return Requantization(ratio.astype(np.float64), zero_point, bounds, dtype(target), rounding)


def _shared_demands(node: Node) -> Iterator[Objection]:
    yield from variables(node, [_STATE])
    yield from state_shape(node, _STATE)
    yield from symmetric(node, (_FEATURES, _TIME))
    if node.input(0).type == "INT8":
        for spec, role in ((node.input(0), "input"), (node.output(), "output")):
            per_tensor(spec, role)


def _litert(node: Node) -> Iterator[Objection]:
    yield from typed(node, _types(node))
    if node.input(0).type != "INT8":
        return
    if (activation := node.options.fused_activation_function) != "RELU":
        yield refuses(node, "options", f"takes only RELU in integers, not {activation}")
    if node.input(_STATE).type == "INT8":
        problem = "reads an 8-bit state as 16-bit, past its end; the tflm arithmetic runs it"
        yield misreads(node, problem)
    elif zero_point := per_tensor(node.input(_STATE), "state")[1]:
        yield misreads(node, f"assumes the zero point 0 for the state, not {zero_point}")


def _micro(node: Node) -> Iterator[Objection]:
    in_floats = node.input(0).type == "FLOAT32"
    yield from typed(node, dict.fromkeys(range(5), FLOAT) if in_floats else _types(node))
    if (bias := node.optional_input(_BIAS)) is None:
        yield refuses(node, "operands", "needs a bias; give it one of zeros")
    if in_floats or bias is None:
        return
    wanted = math.prod(per_tensor(node.input(p), f"input {p}")[0] for p in (_STATE, _TIME))
    if not abs((found := scale_and_zero_point(bias)[0]) - wanted) < _BIAS_SCALE_SLACK:
        rule = f"needs the state's scale times the time weights' as the bias's, {wanted:.9g}"
        yield refuses(node, "quantization", f"{rule}, not {found:.9g}")


@ranked(2, 2)
def _draw(dice: Random, x: Flow) -> Drawn:
    units, rank, memory = dice.randint(1, 4), dice.randint(1, 2), dice.randint(1, 4)
    matrices = Learned((units * rank, x.shape[1])), Learned((units * rank, memory))
    state = Flow((x.shape[0], units * rank * memory))
    options = {"rank": rank, "fused_activation_function": dice.choice(("NONE", "RELU"))}
    return Drawn([x, *matrices, Learned((units,)), state], options)


DEFINITIONS = [
    Definition(
        "SVDF",
        _infer,
        _prepare,
        ("FLOAT32", "INT8"),
        (INPUT, *rnn.operands(second="time weights")),
        version=lambda node: 3 if node.input(0).type == "INT8" else hybrid_version(node, 2, 4),
        draw=_draw,
        litert=Support(checks=[_shared_demands, _litert]),
        micro=Support(checks=[_shared_demands, _micro]),
        multiply_adds=lambda node: rnn.multiply_adds(node, rnn.Wiring()),
        scratch=24,
    ),
]
