"""The operands of one direction of an LSTM: where they lie, what they must be, the float form."""

import math
from collections.abc import Iterator, Mapping, Sequence
from random import Random
from typing import Any, NamedTuple

import numpy as np

from chef.arrays import Array, Shape
from chef.kernels.weighted import layers, lstm
from chef.kernels.weighted.recurrence import Recurrence
from chef.ops.definitions._sequences import (
    ABSENT,
    Pass,
    Types,
    batch_size,
    matrix_types,
    present,
    real_matrix,
    real_values,
    require_learned,
    require_state,
    source_depth,
    stacked,
    summed,
    symmetric,
    typed,
    variables,
)
from chef.ops.definitions._simple import FLOAT, require, require_rank
from chef.ops.definitions._weighted import require_kernel_types
from chef.ops.drawing import Flow, Learned
from chef.ops.node import Node
from chef.ops.operands import BIAS, Operand, Role, learned
from chef.ops.support import Objection, misreads, refuses

GATES = ("input", "forget", "cell", "output")
NONE = (ABSENT,) * len(GATES)


class Wiring(NamedTuple):
    """Positions among the operator's inputs. Each sequence has one for each gate."""

    source: int
    from_input: Sequence[int]
    from_output: Sequence[int]
    peepholes: Sequence[int]
    biases: Sequence[int]
    projection: int
    projection_bias: int
    output_state: int
    cell_state: int
    norms: Sequence[int] = NONE
    auxiliary: int = ABSENT
    from_auxiliary: Sequence[int] = NONE

    @classmethod
    def starting(cls, start: int, states: int) -> "Wiring":
        """For the usual order of the 17 learned operands. The cell gate has no peephole."""
        at = range(start, start + 17)
        peepholes = at[8], at[9], ABSENT, at[10]
        return cls(0, at[:4], at[4:8], peepholes, at[11:15], at[15], at[16], states, states + 1)

    @property
    def states(self) -> tuple[int, int]:
        return self.output_state, self.cell_state

    @property
    def matrices(self) -> list[int]:
        return [*self.from_input, *self.from_output, *self.from_auxiliary, self.projection]

    @property
    def learned(self) -> list[int]:
        return [*self.matrices, *self.peepholes, *self.biases, *self.norms, self.projection_bias]

    def used(self, node: Node) -> "Wiring":
        """Without the input gate's operands, if its weights are left out."""
        if node.optional_input(self.from_input[0]):
            return self
        gates = {name: getattr(self, name)[1:] for name in _PER_GATE}
        return self._replace(**gates)


_PER_GATE = ("from_input", "from_output", "peepholes", "biases", "norms", "from_auxiliary")


def output_width(node: Node, wiring: Wiring) -> int:
    """Once all operands have been found to fit."""
    at, batch = wiring.used(node), batch_size(node)
    recurrent, depth = node.input(at.from_output[-1]), source_depth(node, at.source)
    require_rank(recurrent, 1, 2, f"input {at.from_output[-1]}")
    cells, outputs = recurrent.shape[0], recurrent.shape[-1]
    shapes: dict[int, Shape] = dict.fromkeys(at.from_input, (cells, depth))
    for position in at.from_output:
        is_diagonal = len(node.input(position).shape) == 1 and cells == outputs
        shapes[position] = (cells,) if is_diagonal else (cells, outputs)
    shapes |= dict.fromkeys(at.biases, (cells,))
    # Each of these is in every gate that can have it, or in none.
    for positions in (at.peepholes, at.norms):
        if present(node, positions):
            shapes |= {position: (cells,) for position in positions if position != ABSENT}
    if present(node, at.from_auxiliary):
        shapes |= dict.fromkeys(at.from_auxiliary, (cells, source_depth(node, at.auxiliary)))
    if node.optional_input(at.projection):
        shapes[at.projection] = (outputs, cells)
        shapes |= dict.fromkeys(present(node, [at.projection_bias]), (outputs,))
    else:
        require(cells == outputs, f"{cells} cells need a projection to give {outputs} outputs")
    require_learned(node, shapes)
    require_state(node, at.output_state, batch * outputs, "the output state")
    require_state(node, at.cell_state, batch * cells, "the cell state")
    return outputs


def diagonals(node: Node, wiring: Wiring) -> list[int]:
    return [p for p in present(node, wiring.from_output) if len(node.input(p).shape) == 1]


def float_types(node: Node, at: Wiring) -> Types:
    floats = *at.states, *at.biases, *at.norms, at.projection_bias, at.auxiliary
    factors = matrix_types(node, [*at.matrices, *at.peepholes], at.from_input[-1])
    return {**factors, **dict.fromkeys((*floats, *diagonals(node, at)), FLOAT)}


def float_pass(node: Node, wiring: Wiring) -> Pass:
    at, options = wiring.used(node), node.options
    require_kernel_types(node, float_types(node, at))
    activate = layers.vector_activation(options.fused_activation_function)
    has_auxiliary, normalized = (bool(present(node, p)) for p in (at.from_auxiliary, at.norms))

    def build(values: Mapping[int, Any]) -> Recurrence:
        bias, norm, project = stacked(at.biases, values), None, None
        from_input = real_matrix(node, at.from_input, values, None if normalized else bias)
        extra = real_matrix(node, at.from_auxiliary, values) if has_auxiliary else None
        if normalized:
            factors = per_gate(at.norms, values)
            norm = lstm.float_norm(factors, bias.reshape(factors.shape))
        if node.optional_input(at.projection):
            layer = real_matrix(node, [at.projection], values, values[at.projection_bias])
            project = then_clipped(layer, options.proj_clip, np.float32)
        arithmetic = lstm.in_floats(_from_output(node, at, values), activate, options.cell_clip)
        walk = lstm.walk_of(arithmetic, _peephole(node, at, values), norm, project)
        return Recurrence(summed(from_input, extra), walk)

    return Pass([at.source, *[at.auxiliary] * has_auxiliary], at.learned, at.states, build)


def _from_output(node: Node, at: Wiring, values: Mapping[int, Any]) -> layers.Layer:
    if not (vectors := diagonals(node, at)):
        return real_matrix(node, at.from_output, values)
    each = [
        values[p].__mul__ if p in vectors else real_matrix(node, [p], values)
        for p in at.from_output
    ]
    return lambda output: np.concatenate([gate(output) for gate in each], 1)


def _peephole(node: Node, at: Wiring, values: Mapping[int, Any]) -> lstm.Peephole | None:
    if not (given := present(node, at.peepholes)):
        return None
    factors = per_gate(at.peepholes, {p: real_values(node.input(p), values[p]) for p in given})
    return lambda totals, cell: totals + factors * cell


def per_gate(positions: Sequence[int], values: Mapping[int, Any]) -> Array:
    """A matrix of one row for each gate; zeros for one that has no such operand."""
    zeros = np.zeros_like(values[positions[-1]])
    return np.stack([zeros if p == ABSENT else values[p] for p in positions])[:, None]


def then_clipped(layer: layers.Layer, limit: float, dtype: Any) -> layers.Layer:
    clip = lstm.clipper(limit, dtype)
    return lambda hidden: clip(layer(hidden))


def litert_demands(node: Node, wiring: Wiring, types: Types, spare: int = 0) -> Iterator[Objection]:
    """Its buffer for a float projection has `spare` more places than there are cells."""
    at, options = wiring.used(node), node.options
    yield from typed(node, types)
    yield from variables(node, at.states)
    idle = [*(set(wiring.learned) - set(at.learned) - {wiring.peepholes[0]})]
    if not (projection := node.optional_input(at.projection)):
        idle.append(at.projection_bias)
    elif projection.type == "FLOAT32" and projection.shape[0] > (
        most := projection.shape[1] + spare
    ):
        rule = f"overruns its heap with a projection to more than {most} outputs"
        yield refuses(node, "shape", f"{rule}, and this has {projection.shape[0]}")
    for position in sorted(present(node, idle))[:1]:
        yield refuses(node, "operands", f"needs input {position} left out, as its weights are")
    for name in ("cell_clip", "proj_clip"):
        if not (value := getattr(options, name)) >= 0:
            yield refuses(node, "options", f"needs a {name} of 0 or more, not {value:g}")
    yield from symmetric(node, [*at.matrices, *at.peepholes])
    if node.input(0).type == "FLOAT32" and options.fused_activation_function == "NONE":
        how = "reads a stale buffer in place of the cell state if the activation is NONE"
        yield misreads(node, f"{how}; TANH is the usual one")


def multiply_adds(node: Node, wiring: Wiring) -> int:
    factors = sum(math.prod(node.input(p).shape) for p in present(node, wiring.matrices))
    return math.prod(node.input(0).shape[:-1]) * factors


def draw_operands(
    dice: Random, at: Wiring, batch: int, depth: int, *, plain: bool
) -> dict[int, Flow | Learned]:
    """A `plain` one has only what every runtime takes."""
    coupled, peepholes, projected = (not plain and dice.random() < 0.3 for _ in range(3))
    cells = dice.randint(1, 5)
    outputs = dice.randint(1, cells) if projected else cells
    kinds: list[tuple[Sequence[int], Shape]] = [
        (at.from_input[coupled:], (cells, depth)),
        (at.from_output[coupled:], (cells, outputs)),
        (at.biases[coupled:], (cells,)),
        (at.peepholes[coupled:] if peepholes else (), (cells,)),
        ([at.projection] * projected, (outputs, cells)),
    ]
    drawn: dict[int, Flow | Learned] = {
        p: Learned(shape) for places, shape in kinds for p in places
    }
    return drawn | {at.output_state: Flow((batch, outputs)), at.cell_state: Flow((batch, cells))}


def learned_operands(owner: str = "") -> tuple[Operand, ...]:
    """In the order of `Wiring.starting`."""
    return (
        *(learned(f"{owner}{gate} gate's weights", optional=gate == "input") for gate in GATES),
        *(learned(f"{owner}{gate} gate's recurrent weights", optional=True) for gate in GATES),
        *(
            learned(f"{owner}{gate} gate's peephole", optional=True)
            for gate in GATES
            if gate != "cell"
        ),
        *(BIAS._replace(name=f"{owner}{gate} gate's bias") for gate in GATES),
        learned(f"{owner}projection", optional=True),
        BIAS._replace(name=f"{owner}projection's bias"),
    )


def state_operands(owner: str = "") -> tuple[Operand, ...]:
    return tuple(Operand(f"{owner}{name} state", Role.STATE, True) for name in ("output", "cell"))
