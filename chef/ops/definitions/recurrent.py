"""RNN, UNIDIRECTIONAL_SEQUENCE_RNN and Circle's GRU: layers whose one state is their output."""

import math
from random import Random
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.kernels.weighted.lstm import sigmoid
from chef.kernels.weighted.recurrence import Recurrence, stepwise, unrolled
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions import _rnn_wiring as rnn
from chef.ops.definitions._sequences import (
    hybrid_version,
    pass_kernel,
    real_matrix,
    require_learned,
    require_state,
)
from chef.ops.definitions._simple import FLOAT, require_rank
from chef.ops.definitions._weighted import require_kernel_types, when_constant
from chef.ops.drawing import Drawn, Flow, Learned, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import BIAS, INPUT, Operand, learned
from chef.ops.support import Kernel, Support

_WIRING = rnn.Wiring()
_GRU_STATE = 5


def _infer_rnn(node: Node) -> Spec:
    x = node.input(0)
    return Spec(x.type, (*x.shape[:-1], rnn.output_width(node, _WIRING)))


def _draw_rnn(dice: Random, x: Flow, options: dict[str, Any]) -> Drawn:
    batch = x.shape[1 if options.get("time_major") else 0]
    options["fused_activation_function"] = dice.choice(("TANH", "RELU"))
    return Drawn([x, *rnn.draw_operands(dice, batch, x.shape[-1])], options)


def _rnn(name: str, draw: drawing.Draw) -> Definition:
    return Definition(
        name,
        _infer_rnn,
        lambda node: pass_kernel(node, rnn.float_pass(node, _WIRING)),
        FLOAT,
        (INPUT, *rnn.operands()),
        version=lambda node: hybrid_version(node, 2, 3),
        draw=draw,
        litert=Support(checks=[lambda node: rnn.litert_demands(node, _WIRING)]),
        multiply_adds=lambda node: rnn.multiply_adds(node, _WIRING),
        scratch=24,
    )


def _gru_matrices(node: Node) -> tuple[int, int]:
    """The positions of those for the input and for the state. Each has its bias after it.

    ONE's interpreter takes them in this order, against their names. Its recipe goes by the names.
    """
    return (1, 3) if node.input(1).shape[1:] == node.input(0).shape[2:] else (3, 1)


def _infer_gru(node: Node) -> Spec:
    """Time is the first axis, whatever `time_major` says."""
    x, declared = node.input(0), node.outputs[0]
    require_rank(x, 3, 3)
    require_rank(node.input(1), 2, 2, "input 1")
    (moments, batch, depth), units = x.shape, node.input(1).shape[0] // 3
    shapes: dict[int, tuple[int, ...]] = {}
    for position, width in zip(_gru_matrices(node), (depth, units)):
        shapes[position] = (3 * units, width)
        if node.optional_input(position + 1):
            shapes[position + 1] = (3 * units,)
    require_learned(node, shapes)
    require_state(node, _GRU_STATE, batch * units, "the state")
    if node.options.return_sequences:
        return Spec(x.type, (moments, batch, units))
    is_flat = declared is not None and declared.shape == (batch, units)
    return Spec(x.type, (batch, units) if is_flat else (1, batch, units))


def _prepare_gru(node: Node) -> Kernel:
    require_kernel_types(node, dict.fromkeys(range(6), FLOAT))
    shape, every_moment = node.output().shape, node.options.return_sequences

    def build(*learned: Array) -> Recurrence:
        values = dict(enumerate(learned, 1))
        drive, from_state = (
            real_matrix(node, [p], values, values[p + 1]) for p in _gru_matrices(node)
        )

        def step(drive: Array, state: Array) -> list[Array]:
            given, recalled = (
                x.reshape(len(state), 3, -1).swapaxes(0, 1) for x in (drive, from_state(state))
            )
            kept, reset = sigmoid(given[:2] + recalled[:2])
            return [kept * state + (1 - kept) * np.tanh(reset * recalled[2] + given[2])]

        return Recurrence(drive, stepwise(step))

    recurrence = when_constant(node, range(1, 5), build)

    def kernel(*values: Array) -> Array:
        outputs, last = unrolled(recurrence(values), values[:1], values[_GRU_STATE:], 0)
        return outputs if every_moment else last.reshape(shape)

    return kernel


@ranked(3, 3)
def _draw_gru(dice: Random, x: Flow) -> Drawn:
    units = dice.randint(1, 5)
    shapes = (3 * units, units), (3 * units,), (3 * units, x.shape[2]), (3 * units,)
    return Drawn([x, *map(Learned, shapes), Learned((x.shape[1], units))])


def _gru_multiply_adds(node: Node) -> int:
    factors = math.prod(node.input(1).shape) + math.prod(node.input(3).shape)
    return math.prod(node.input(0).shape[:2]) * factors


DEFINITIONS = [
    _rnn("RNN", ranked(2, 2)(lambda dice, x: _draw_rnn(dice, x, {}))),
    _rnn(
        "UNIDIRECTIONAL_SEQUENCE_RNN",
        ranked(3, 3)(lambda dice, x: _draw_rnn(dice, x, drawing.flags(dice, "time_major"))),
    ),
    Definition(
        "GRU",
        _infer_gru,
        _prepare_gru,
        FLOAT,
        (
            INPUT,
            learned("hidden_hidden"),
            BIAS._replace(name="hidden_hidden's bias"),
            learned("hidden_input"),
            BIAS._replace(name="hidden_input's bias"),
            Operand("first state"),
        ),
        draw=_draw_gru,
        litert=None,
        multiply_adds=_gru_multiply_adds,
        scratch=48,
    ),
]
