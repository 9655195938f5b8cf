"""The operands of one direction of a plain RNN: where they lie, what they must be, its steps."""

import math
from collections.abc import Iterator, Mapping
from random import Random
from typing import Any, NamedTuple

from chef.kernels.weighted import layers
from chef.kernels.weighted.recurrence import Recurrence, plain_walk
from chef.ops.definitions._sequences import (
    ABSENT,
    Pass,
    Types,
    batch_size,
    matrix_types,
    present,
    real_matrix,
    require_learned,
    require_state,
    source_depth,
    state_shape,
    summed,
    symmetric,
    typed,
    variables,
)
from chef.ops.definitions._simple import FLOAT, require_rank
from chef.ops.definitions._weighted import require_kernel_types
from chef.ops.drawing import Flow, Learned
from chef.ops.node import Node
from chef.ops.operands import BIAS, Operand, Role, learned
from chef.ops.support import Objection


class Wiring(NamedTuple):
    """Positions among the operator's inputs."""

    source: int = 0
    from_input: int = 1
    from_state: int = 2
    bias: int = 3
    state: int = 4
    auxiliary: int = ABSENT
    from_auxiliary: int = ABSENT

    @property
    def matrices(self) -> tuple[int, ...]:
        return self.from_input, self.from_state, self.from_auxiliary


def output_width(node: Node, at: Wiring) -> int:
    """Once all operands have been found to fit."""
    batch, weights = batch_size(node), node.input(at.from_input)
    require_rank(weights, 2, 2, f"input {at.from_input}")
    units = weights.shape[0]
    shapes = {at.from_input: (units, source_depth(node, at.source)), at.bias: (units,)}
    shapes[at.from_state] = (units, units)
    if node.optional_input(at.from_auxiliary):
        shapes[at.from_auxiliary] = (units, source_depth(node, at.auxiliary))
    require_learned(node, shapes)
    require_state(node, at.state, batch * units, "the state")
    return units


def _types(node: Node, at: Wiring) -> Types:
    floats = dict.fromkeys((at.bias, at.state, at.source, at.auxiliary), FLOAT)
    return {**matrix_types(node, at.matrices, at.from_input), **floats}


def float_pass(node: Node, at: Wiring) -> Pass:
    require_kernel_types(node, _types(node, at))
    activate = layers.vector_activation(node.options.fused_activation_function)
    extras = present(node, [at.from_auxiliary])

    def build(values: Mapping[int, Any]) -> Recurrence:
        from_input = real_matrix(node, [at.from_input], values, values[at.bias])
        from_state = real_matrix(node, [at.from_state], values)
        drive = summed(from_input, real_matrix(node, extras, values) if extras else None)
        return Recurrence(drive, plain_walk(from_state, activate))

    return Pass(
        [at.source, *[at.auxiliary] * len(extras)], [*at.matrices, at.bias], [at.state], build
    )


def litert_demands(node: Node, at: Wiring) -> Iterator[Objection]:
    yield from typed(node, _types(node, at))
    yield from variables(node, [at.state])
    yield from state_shape(node, at.state)
    yield from symmetric(node, at.matrices)


def multiply_adds(node: Node, at: Wiring) -> int:
    factors = sum(math.prod(node.input(p).shape) for p in present(node, at.matrices))
    return math.prod(node.input(0).shape[:-1]) * factors


def draw_operands(dice: Random, batch: int, depth: int) -> list[Flow | Learned]:
    units = dice.randint(1, 6)
    return [
        Learned((units, depth)),
        Learned((units, units)),
        Learned((units,)),
        Flow((batch, units)),
    ]


def operands(owner: str = "", second: str = "recurrent weights") -> tuple[Operand, ...]:
    return (
        learned(f"{owner}weights"),
        learned(f"{owner}{second}"),
        BIAS._replace(name=f"{owner}bias"),
        Operand(f"{owner}state", Role.STATE),
    )
