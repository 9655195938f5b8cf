"""LSTM and UNIDIRECTIONAL_SEQUENCE_LSTM."""

import math
from collections.abc import Iterator
from random import Random
from typing import Any

from chef.errors import InvalidError
from chef.model import Operator
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._lstm_basic import BASIC_STATES, infer_basic, litert_basic, prepare_basic
from chef.ops.definitions._lstm_integers import (
    cell_coding,
    has_extras,
    integer_pass,
    integer_types,
    litert_integers,
)
from chef.ops.definitions._lstm_wiring import (
    GATES,
    Wiring,
    diagonals,
    draw_operands,
    float_pass,
    float_types,
    learned_operands,
    litert_demands,
    multiply_adds,
    output_width,
    state_operands,
)
from chef.ops.definitions._sequences import (
    Types,
    hybrid_version,
    pass_kernel,
    state_shape,
    time_axis,
    typed,
    variables,
)
from chef.ops.drawing import Drawn, Flow, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import INPUT, learned
from chef.ops.support import Kernel, Objection, Support, misreads, refuses
from chef.ops.versioning import first

_WIRING = Wiring.starting(1, 18)._replace(norms=range(20, 24))


def _is_basic(operator: Operator) -> bool:
    return operator.options is not None and operator.options.values().get("kernel_type") == "BASIC"


def _infer(node: Node) -> list[Spec]:
    if _is_basic(node.operator):
        return infer_basic(node)
    if len(node.inputs) not in (20, 24):
        raise InvalidError(f"takes 20 or 24 inputs, but has {len(node.inputs)}", "operand-count")
    x, width = node.input(0), output_width(node, _WIRING)
    return [Spec(x.type, (*x.shape[:-1], width), node.input(_WIRING.output_state).quant)]


def _prepare(node: Node) -> Kernel:
    if _is_basic(node.operator):
        return prepare_basic(node)
    way = float_pass if node.input(0).type == "FLOAT32" else integer_pass
    return pass_kernel(node, way(node, _WIRING))


def _types(node: Node) -> Types:
    return (float_types if node.input(0).type == "FLOAT32" else integer_types)(node, _WIRING)


def _litert(node: Node) -> Iterator[Objection]:
    if _is_basic(node.operator):
        yield from litert_basic(node)
        return
    is_sequence, type = time_axis(node) is not None, node.input(0).type
    if type == "UINT8":
        yield refuses(node, "type", "takes UINT8 only with the basic kernel")
        return
    yield from litert_demands(node, _WIRING, _types(node), 16 * is_sequence)
    if diagonals(node, _WIRING) and not (is_sequence and type == "FLOAT32"):
        yield refuses(node, "shape", "takes diagonal recurrent weights only in float sequences")
    if type == "INT8":
        yield from litert_integers(node, _WIRING, (5,) if is_sequence else (5, 12))


def _micro(node: Node) -> Iterator[Objection]:
    in_floats = node.input(0).type == "FLOAT32"
    if in_floats and (matrix_type := node.input(_WIRING.from_input[-1]).type) != "FLOAT32":
        yield misreads(node, f"reads weights of {matrix_type} as FLOAT32 beside a float input")
    else:
        yield from typed(node, _types(node))
    yield from variables(node, _WIRING.states)
    yield from state_shape(node, _WIRING.output_state)
    if len(node.inputs) != 24:
        yield refuses(node, "operands", "needs 24 inputs; leave the last four out by name")
    if has_extras(node, _WIRING) or diagonals(node, _WIRING):
        lacking = "peepholes, projection, normalization or diagonal weights"
        yield refuses(node, "operands", f"needs all four gates, and takes no {lacking}")
    if (activation := node.options.fused_activation_function) != "TANH":
        yield misreads(node, f"takes only TANH as the activation, and leaves {activation} out")
    if not in_floats:
        yield from cell_coding(node, _WIRING)


def _version(node: Node) -> int:
    options, weights = node.options.values(), _WIRING.from_input[1]
    is_wide = (node.input(0).type, node.input(weights).type) == ("INT16", "INT8")
    if "kernel_type" in options:
        usual = hybrid_version(node, 3, 4, weights)
        return first((_is_basic(node.operator), 2), (is_wide, 5), (True, usual))
    usual = hybrid_version(node, 2, 3, weights)
    return first((is_wide, 5), (options["diagonal_recurrent_tensors"], 4), (True, usual))


def _draw(dice: Random, x: Flow, options: dict[str, Any]) -> Drawn:
    batch = x.shape[1 if options.get("time_major") else 0]
    drawn = draw_operands(dice, _WIRING, batch, x.shape[-1], plain=dice.random() < 0.6)
    options |= {"fused_activation_function": "TANH", "cell_clip": dice.choice((0.0, 10.0, 0.5))}
    return Drawn([x, *map(drawn.get, range(1, 24))], options)


def _multiply_adds(node: Node) -> int:
    if _is_basic(node.operator):
        return node.input(0).shape[0] * math.prod(node.input(2).shape)
    return multiply_adds(node, _WIRING)


# The basic kernel takes five inputs of its own, so the definition requires no more.
_OPERANDS = (
    INPUT,
    *learned_operands(),
    *state_operands(),
    *(learned(f"{gate} gate's normalization", optional=True) for gate in GATES),
)
_SHARED: dict[str, Any] = {"version": _version, "multiply_adds": _multiply_adds, "scratch": 160}

DEFINITIONS = [
    Definition(
        "LSTM",
        _infer,
        _prepare,
        ("FLOAT32", "INT8", "UINT8", "INT16"),
        _OPERANDS,
        outputs=(1, 4),
        draw=ranked(2, 2)(lambda dice, x: _draw(dice, x, {})),
        litert=Support(("FLOAT32", "INT8", "UINT8"), [_litert], sparse=_WIRING.matrices),
        replaces=lambda operator: BASIC_STATES if _is_basic(operator) else _WIRING.states,
        **_SHARED,
    ),
    Definition(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        _infer,
        _prepare,
        ("FLOAT32", "INT8", "INT16"),
        _OPERANDS,
        draw=ranked(3, 3)(lambda dice, x: _draw(dice, x, drawing.flags(dice, "time_major"))),
        litert=Support(("FLOAT32", "INT8"), [_litert]),
        micro=Support(checks=[_micro]),
        **_SHARED,
    ),
]
