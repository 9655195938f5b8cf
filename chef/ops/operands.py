"""An operator's inputs, and the part that each plays."""

import enum
import math
from collections.abc import Callable, Sequence
from random import Random
from typing import Any, NamedTuple

from chef.ops.node import Node

Range = tuple[float, float]
"""The lowest and the highest value, both included."""

Example = Callable[[Node, Random], Any]
"""Random values for an operand, as nested or flat lists. The operands before it have theirs."""


class Role(enum.Enum):
    DATA = "values that flow through the network"
    WEIGHT = "learned factors"
    BIAS = "learned offsets"
    STATE = "a variable that the operator reads and replaces"
    INDEX = "positions in another operand, on which no shape depends"
    SHAPE = "sizes, margins or counts, on which the output's shape depends"
    AXIS = "numbers of axes"
    SETTING = "a number that tunes the operator, such as a fill value or a threshold"
    CONDITION = "truth values that choose between other operands"


class Operand(NamedTuple):
    """One input. An `optional` one may be left out, and a `repeated` one is given many times."""

    name: str
    role: Role = Role.DATA
    optional: bool = False
    repeated: bool = False
    # The real values that it may hold, where not all will do.
    domain: Callable[[Node], Range] | None = None
    # For weights: the axis that counts output channels, along which they may have several scales.
    channel_axis: Callable[[Node], int] | None = None
    # The operator reads its shape, and never its values.
    shape_only: bool = False
    # For when it is a graph input, and its role and domain seldom lead to valid values.
    example: Example | None = None


def positive(_node: Node) -> Range:
    """The domain of divisors, roots and logarithms."""
    return math.ulp(0), math.inf


INPUT = Operand("input")
UNARY = (INPUT,)
BINARY = (Operand("first input"), Operand("second input"))
INPUTS = Operand("inputs", repeated=True)
AXIS = Operand("axis", Role.AXIS)
AXES = Operand("axes", Role.AXIS)
SHAPE = Operand("shape", Role.SHAPE)
BIAS = Operand("bias", Role.BIAS, optional=True)


def learned(name: str, channel_axis: int | None = None, optional: bool = False) -> Operand:
    axis = None if channel_axis is None else lambda _: channel_axis
    return Operand(name, Role.WEIGHT, optional, channel_axis=axis)


def positions(name: str, size: Callable[[Node], int]) -> Operand:
    """Indices from 0 up to, but not including, `size`."""
    return Operand(name, Role.INDEX, domain=lambda node: (0, size(node) - 1))


def stated_sizes(node: Node, otherwise: Sequence[int]) -> list[int]:
    """The first output's declared sizes. `otherwise` gives its rank, and the sizes left open."""
    tensor = node.graph.tensors[node.operator.outputs[0]]
    stated = tensor.shape_signature or tensor.shape or ()
    if len(stated) != len(otherwise):
        return list(otherwise)
    return [size if size >= 0 else other for size, other in zip(stated, otherwise)]


def sizing(name: str, example: Example) -> Operand:
    """An operand on whose values the output's shape depends."""
    return Operand(name, Role.SHAPE, example=example)
