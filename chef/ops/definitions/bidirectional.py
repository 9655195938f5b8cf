"""BIDIRECTIONAL_SEQUENCE_RNN and BIDIRECTIONAL_SEQUENCE_LSTM.

An auxiliary input with weights of its own feeds both directions. Without them, it is the input of
the backward direction.
"""

from collections.abc import Iterator, Sequence
from random import Random
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions import _lstm_wiring as lstm
from chef.ops.definitions import _rnn_wiring as rnn
from chef.ops.definitions._sequences import (
    Pass,
    batch_size,
    hybrid_version,
    pass_kernel,
    present,
    typed,
)
from chef.ops.definitions._simple import FLOAT, require
from chef.ops.drawing import Drawn, Flow, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import INPUT, Operand, learned
from chef.ops.support import Kernel, Objection, Support, misreads, refuses

_DIRECTIONS = ("forward ", "backward ")
_AUXILIARY = Operand("auxiliary input", optional=True)
_RNN = rnn.Wiring(0, 1, 2, 3, 4, 9, 10), rnn.Wiring(0, 5, 6, 7, 8, 9, 11)
_LSTM = (
    lstm.Wiring.starting(1, 35)._replace(auxiliary=39, from_auxiliary=range(40, 44)),
    lstm.Wiring.starting(18, 37)._replace(auxiliary=39, from_auxiliary=range(44, 48)),
)


def _backward_source(node: Node, auxiliary: int) -> int:
    has_weights = present(node, range(auxiliary + 1, len(node.inputs)))
    return auxiliary if node.optional_input(auxiliary) and not has_weights else 0


def _rnn_wirings(node: Node) -> tuple[rnn.Wiring, rnn.Wiring]:
    return _RNN[0], _RNN[1]._replace(source=_backward_source(node, _RNN[1].auxiliary))


def _lstm_wirings(node: Node) -> tuple[lstm.Wiring, lstm.Wiring]:
    return _LSTM[0], _LSTM[1]._replace(source=_backward_source(node, _LSTM[1].auxiliary))


def _outputs(node: Node, widths: list[int], auxiliary_weights: Sequence[int]) -> list[Spec]:
    """`auxiliary_weights` has one position for each direction."""
    problem = "only one of its directions has weights for the auxiliary input"
    require(len(present(node, auxiliary_weights)) != 1, problem)
    x = node.input(0)
    widths = [sum(widths)] if node.options.merge_outputs else widths
    return [Spec(x.type, (*x.shape[:-1], width)) for width in widths]


def _kernel(node: Node, ways: Sequence[Pass]) -> Kernel:
    forward, backward = (pass_kernel(node, way, bool(n)) for n, way in enumerate(ways))
    merges = node.options.merge_outputs

    def kernel(*values: Array) -> list[Array]:
        (ahead, *first), (behind, *second) = forward(*values), backward(*values)
        outputs = [np.concatenate([ahead, behind], 2)] if merges else [ahead, behind]
        return [*outputs, *first, *second]

    return kernel


def _litert_demands(
    node: Node, count: int, matrices: Sequence[int], source: int
) -> Iterator[Objection]:
    """`matrices` has one position for each direction."""
    if len(node.inputs) != count:
        yield refuses(node, "operands", f"needs {count} inputs; leave the last ones out by name")
    yield from typed(node, {matrices[1]: (node.input(matrices[0]).type,)})
    if node.input(source).shape != node.input(0).shape:
        yield refuses(node, "shape", "needs inputs of one shape for its two directions")


def _litert_rnn(node: Node) -> Iterator[Objection]:
    wirings, options = _rnn_wirings(node), node.options
    yield from _litert_demands(node, 12, [at.from_input for at in wirings], wirings[1].source)
    for at in wirings:
        yield from rnn.litert_demands(node, at)
    if wirings[1].source and not options.time_major:
        yield misreads(node, "reads the auxiliary input backward only with time_major")
    weights, x = node.optional_input(_RNN[0].from_auxiliary), node.input(0)
    is_hybrid = node.input(_RNN[0].from_input).type != "FLOAT32"
    if weights and (options.time_major or is_hybrid) and weights.shape[1] != x.shape[2]:
        yield misreads(node, "assumes that the auxiliary input is as deep as the input")
    if is_hybrid and options.time_major and (x.shape[0] > 1 or options.merge_outputs):
        yield misreads(node, "runs a hybrid sequence over again for each step with time_major")


def _litert_lstm(node: Node) -> Iterator[Objection]:
    wirings, options = _lstm_wirings(node), node.options
    yield from _litert_demands(node, 48, [at.from_input[-1] for at in wirings], wirings[1].source)
    for at in wirings:
        yield from lstm.litert_demands(node, at, lstm.float_types(node, at))
        if lstm.diagonals(node, at):
            yield refuses(node, "shape", "takes no diagonal recurrent weights in two directions")
    ahead, behind = (list(node.input(at.from_output[-1]).shape) for at in wirings)
    if ahead != behind:
        rule = "needs recurrent weights of one shape in both directions"
        yield refuses(node, "shape", f"{rule}, not {ahead} and {behind}")
    if options.merge_outputs and not options.time_major and batch_size(node) > 1:
        problem = "steps past the end of its states when it merges the outputs of a batch"
        yield misreads(node, f"{problem}; set time_major, or leave them apart")


def _draw_options(dice: Random, x: Flow) -> tuple[dict[str, Any], int]:
    """And the batch size."""
    options = drawing.flags(dice, "time_major", "merge_outputs")
    batch = x.shape[1 if options["time_major"] else 0]
    options["merge_outputs"] &= options["time_major"] or batch == 1
    return options | {"fused_activation_function": "TANH"}, batch


@ranked(3, 3)
def _draw_rnn(dice: Random, x: Flow) -> Drawn:
    options, batch = _draw_options(dice, x)
    own = [operand for _ in _RNN for operand in rnn.draw_operands(dice, batch, x.shape[2])]
    return Drawn([x, *own, None, None, None], options, 2 - options["merge_outputs"])


@ranked(3, 3)
def _draw_lstm(dice: Random, x: Flow) -> Drawn:
    options, batch = _draw_options(dice, x)
    seed = dice.random()
    drawn = [lstm.draw_operands(Random(seed), at, batch, x.shape[2], plain=False) for at in _LSTM]
    inputs = [x, *map((drawn[0] | drawn[1]).get, range(1, 48))]
    return Drawn(inputs, options, 2 - options["merge_outputs"])


DEFINITIONS = [
    Definition(
        "BIDIRECTIONAL_SEQUENCE_RNN",
        lambda node: _outputs(
            node,
            [rnn.output_width(node, at) for at in _rnn_wirings(node)],
            [at.from_auxiliary for at in _RNN],
        ),
        lambda node: _kernel(node, [rnn.float_pass(node, at) for at in _rnn_wirings(node)]),
        FLOAT,
        (
            INPUT,
            *(operand for way in _DIRECTIONS for operand in rnn.operands(way)),
            _AUXILIARY,
            *(learned(f"{way}auxiliary weights", optional=True) for way in _DIRECTIONS),
        ),
        outputs=(1, 2),
        version=lambda node: hybrid_version(node, 2, 3),
        draw=_draw_rnn,
        litert=Support(checks=[_litert_rnn]),
        multiply_adds=lambda node: sum(rnn.multiply_adds(node, at) for at in _RNN),
        scratch=48,
    ),
    Definition(
        "BIDIRECTIONAL_SEQUENCE_LSTM",
        lambda node: _outputs(
            node,
            [lstm.output_width(node, at) for at in _lstm_wirings(node)],
            [at.from_auxiliary[-1] for at in _LSTM],
        ),
        lambda node: _kernel(node, [lstm.float_pass(node, at) for at in _lstm_wirings(node)]),
        FLOAT,
        (
            INPUT,
            *(operand for way in _DIRECTIONS for operand in lstm.learned_operands(way)),
            *(operand for way in _DIRECTIONS for operand in lstm.state_operands(way)),
            _AUXILIARY,
            *(
                learned(f"{way}{gate} gate's auxiliary weights", optional=True)
                for way in _DIRECTIONS
                for gate in lstm.GATES
            ),
        ),
        outputs=(1, 2),
        version=lambda node: hybrid_version(node, 2, 3),
        draw=_draw_lstm,
        litert=Support(checks=[_litert_lstm]),
        multiply_adds=lambda node: sum(lstm.multiply_adds(node, at) for at in _LSTM),
        scratch=160,
    ),
]
