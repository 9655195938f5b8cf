"""RNN, UNIDIRECTIONAL_SEQUENCE_RNN and SVDF: layers with one state."""

import math
from collections.abc import Callable, Iterator
from random import Random
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.kernels.weighted import layers
from chef.kernels.weighted.products import Finish, centered, matrix_product
from chef.kernels.weighted.rescaling import Requantization, requantizer
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._codings import per_tensor
from chef.ops.definitions._sequences import (
    HYBRID_WEIGHTS,
    batch_size,
    real_matrix,
    real_values,
    require_state,
    require_variables,
    time_axis,
    unrolled,
)
from chef.ops.definitions._simple import dtype, require, require_rank, require_shape
from chef.ops.definitions._weighted import (
    Parts,
    require_kernel_types,
    when_constant,
)
from chef.ops.drawing import Drawn, Flow, Learned, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import (
    BIAS,
    INPUT,
    Operand,
    Role,
    learned,
)
from chef.ops.support import Kernel, Objection, Support, misreads
from chef.ops.versioning import first

_BIAS, _STATE = 3, 4
_FLOAT = ("FLOAT32",)


def _units(node: Node) -> int:
    """The rows of the first matrix, which must take the input."""
    weights = node.input(1)
    require_rank(weights, 2, 2, "input 1")
    require_shape(weights, (weights.shape[0], node.input(0).shape[-1]), "input 1")
    return weights.shape[0]


def _infer_rnn(node: Node) -> list[Spec]:
    x, batch, units = node.input(0), batch_size(node), _units(node)
    require_shape(node.input(2), (units, units), "the recurrent weights")
    require_shape(node.input(_BIAS), (units,), "the bias")
    require_state(node, _STATE, batch * units, "the state")
    return [Spec(x.type, (*x.shape[:-1], units))]


def _prepare_rnn(node: Node) -> Kernel:
    require_variables(node, [_STATE])
    require_kernel_types(node, {_BIAS: _FLOAT, _STATE: _FLOAT})
    from_input = when_constant(node, (1, _BIAS), real_matrix(node, 1))
    recurrent = real_matrix(node, 2)
    from_state = when_constant(node, (2,), lambda weights: recurrent(weights, None))
    activate, axis = (
        layers.vector_activation(node.options.fused_activation_function),
        time_axis(node),
    )

    def kernel(*values: Array) -> list[Array]:
        first, second = from_input(values), from_state(values)
        return unrolled(
            lambda x, state: [activate(first(x) + second(state))], values[0], axis, values[_STATE:]
        )

    return kernel


def _infer_svdf(node: Node) -> list[Spec]:
    batch, filters, rank = batch_size(node), _units(node), node.options.rank
    require(rank > 0 and filters % rank == 0, f"the rank {rank} must divide its {filters} filters")
    time = node.input(2)
    require_rank(time, 2, 2, "the time weights")
    require_shape(time, (filters, max(1, time.shape[1])), "the time weights")
    if bias := node.optional_input(_BIAS):
        require_shape(bias, (filters // rank,), "the bias")
    require_state(node, _STATE, batch * filters * time.shape[1], "the state")
    return [Spec(node.input(0).type, (batch, filters // rank))]


_Svdf = tuple[layers.Layer, Array, Finish]
"""The layer that gives the features; the time weights as floats; what turns sums into results."""


def _prepare_svdf(node: Node) -> Kernel:
    require_variables(node, [_STATE])
    in_floats, (batch, units) = node.input(0).type == "FLOAT32", node.output().shape
    build = _float_svdf(node) if in_floats else _integer_svdf(node)
    parts = when_constant(node, (1, 2, _BIAS), build)
    state_zero = 0 if in_floats else per_tensor(node.input(_STATE), "state")[1]
    rank = node.options.rank

    def kernel(*values: Array) -> list[Array]:
        features, time, finish = parts(values)
        old = values[_STATE].reshape(batch, *time.shape)
        memory = np.concatenate([old[..., 1:], features(values[0])[..., None]], axis=2)
        sums = np.einsum(
            "bft,ft->bf", centered(memory, np.array(state_zero, time.dtype), time.dtype), time
        )
        return [
            finish(sums.reshape(batch, units, rank).sum(2)),
            memory.reshape(values[_STATE].shape),
        ]

    return kernel


def _float_svdf(node: Node) -> Callable[[Array, Array, Array | None], _Svdf]:
    require_kernel_types(node, {2: (*_FLOAT, *HYBRID_WEIGHTS), _BIAS: _FLOAT, _STATE: _FLOAT})
    features, time_spec = real_matrix(node, 1), node.input(2)
    activate = layers.vector_activation(node.options.fused_activation_function)
    return lambda weights, time, bias: (
        features(weights, None),
        real_values(time_spec, time),
        lambda sums: activate(sums if bias is None else sums + bias),
    )


def _integer_svdf(node: Node) -> Callable[[Array, Array, Array | None], _Svdf]:
    """Neither runtime applies the activation; the output's range is left to do that."""
    state = node.input(_STATE)
    types = {1: ("INT8",), 2: (state.type,), _BIAS: ("INT32",), _STATE: ("INT16", "INT8")}
    require_kernel_types(node, types)

    def requantization(source: Spec, weights: Spec, target: Spec) -> Requantization:
        roles = zip((source, weights, target), ("input", "weight tensor", "state or output"))
        (a, _), (b, _), (scale, zero_point) = (per_tensor(spec, role) for spec, role in roles)
        limits = np.iinfo(dtype(target))
        bounds = int(limits.min), int(limits.max)
        return Requantization(np.array([a * b / scale]), zero_point, bounds, dtype(target))

    x = node.input(0)
    to_state = requantization(x, node.input(1), state)
    # TFLite Micro adds the state's zero point only after the clamp, and lets the sum wrap.
    low, high = (bound + to_state.zero_point for bound in to_state.bounds)
    to_state = to_state._replace(bounds=(low, high))
    to_output = requantization(state, node.input(2), node.output())._replace(wraps=True)
    return lambda weights, time, bias: (
        layers.integer_layer(
            matrix_product(transposed=True),
            weights,
            None,
            to_state,
            input_dtype=dtype(x),
            zero_points=(per_tensor(x, "input")[1], 0),
        ),
        time.astype(np.float64),
        requantizer(to_output, bias),
    )


def _svdf_state(node: Node) -> Iterator[Objection]:
    if node.input(_STATE).type == "INT8":
        yield misreads(
            node, "reads an 8-bit state as 16-bit, past its end; the tflm arithmetic runs it"
        )


def _hybrid_version(node: Node, symmetric: int, asymmetric: int) -> int:
    version = asymmetric if node.options.asymmetric_quantize_inputs else symmetric
    return first((Parts(node).types == "FLOAT32 INT8", version))


def _draw_rnn(dice: Random, x: Flow, options: dict[str, Any]) -> Drawn:
    units, batch = dice.randint(1, 6), x.shape[1 if options.get("time_major") else 0]
    matrices = Learned((units, x.shape[-1])), Learned((units, units))
    options["fused_activation_function"] = dice.choice(("TANH", "RELU"))
    return Drawn([x, *matrices, Learned((units,)), Flow((batch, units))], options)


@ranked(2, 2)
def _draw_svdf(dice: Random, x: Flow) -> Drawn:
    units, rank, memory = dice.randint(1, 4), dice.randint(1, 2), dice.randint(1, 4)
    matrices = Learned((units * rank, x.shape[1])), Learned((units * rank, memory))
    state = Flow((x.shape[0], units * rank * memory))
    options = {"rank": rank, "fused_activation_function": dice.choice(("NONE", "RELU"))}
    return Drawn([x, *matrices, Learned((units,)), state], options)


def _multiply_adds(node: Node) -> int:
    factors = math.prod(node.input(1).shape) + math.prod(node.input(2).shape)
    return math.prod(node.input(0).shape[:-1]) * factors


def _operands(second_matrix: str) -> tuple[Operand, ...]:
    return INPUT, learned("weights"), learned(second_matrix), BIAS, Operand("state", Role.STATE)


def _rnn(name: str, draw: drawing.Draw) -> Definition:
    return Definition(
        name,
        _infer_rnn,
        _prepare_rnn,
        _FLOAT,
        _operands("recurrent weights"),
        version=lambda node: _hybrid_version(node, 2, 3),
        draw=draw,
        multiply_adds=_multiply_adds,
        scratch=24,
    )


DEFINITIONS = [
    _rnn("RNN", ranked(2, 2)(lambda dice, x: _draw_rnn(dice, x, {}))),
    _rnn(
        "UNIDIRECTIONAL_SEQUENCE_RNN",
        ranked(3, 3)(lambda dice, x: _draw_rnn(dice, x, drawing.flags(dice, "time_major"))),
    ),
    Definition(
        "SVDF",
        _infer_svdf,
        _prepare_svdf,
        ("FLOAT32", "INT8"),
        _operands("time weights"),
        version=lambda node: 3 if node.input(0).type == "INT8" else _hybrid_version(node, 2, 4),
        draw=_draw_svdf,
        litert=Support(checks=[_svdf_state]),
        micro=Support(),
        multiply_adds=_multiply_adds,
        scratch=24,
    ),
]
