"""The words in which a definition describes a valid random instance of its operator."""

from collections.abc import Callable, Mapping, Sequence
from random import Random
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from chef.arrays import Array, Shape

ACTIVATIONS = ("NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1")


class Flow(NamedTuple):
    """A tensor whose values come with each run. Without a `type`, it has the main input's."""

    shape: Shape
    type: str | None = None


class Learned(NamedTuple):
    """A constant of random real values. Its operand's role and domain say which suit it."""

    shape: Shape
    # Where it does not have the main input's.
    type: str | None = None


class Drawn(NamedTuple):
    """An array among the `inputs` is a constant of just these values; None leaves one out.

    A float array is in real units, and follows the main input if that is quantized.
    """

    inputs: Sequence[Flow | Learned | Array | None]
    options: Mapping[str, Any] = MappingProxyType({})
    outputs: int = 1
    # Where the first output's type does not follow from the inputs and options.
    output_type: str | None = None


Draw = Callable[[Random, Flow], Drawn | None]
"""An instance that takes the given tensor, or None if that tensor's shape does not suit."""


def alone(_dice: Random, x: Flow) -> Drawn:
    return Drawn([x])


def broadcasting(dice: Random, x: Flow) -> Drawn:
    other = partner(dice, x)
    return Drawn([x, other] if dice.random() < 0.8 else [other, x])


def partner(dice: Random, x: Flow) -> Flow | Learned:
    """An operand that broadcasts to the shape of `x`."""
    kind = Flow if dice.random() < 0.7 else Learned
    if dice.random() < 0.5:
        return kind(x.shape)
    tail = x.shape[dice.randint(0, len(x.shape)) :]
    return kind(tuple(size if dice.random() < 0.7 else 1 for size in tail))


def activation(dice: Random) -> dict[str, Any]:
    return {"fused_activation_function": dice.choice(ACTIVATIONS)}


def flags(dice: Random, *names: str) -> dict[str, Any]:
    return {name: dice.random() < 0.5 for name in names}


def some_axis(dice: Random, rank: int) -> int:
    """Counted from the front, or now and then from the back."""
    return dice.randrange(rank) - (rank if dice.random() < 0.2 else 0)


def ints(values: Any) -> Array:
    return np.array(values, np.int32)


def ranked(least: int, most: int = 6) -> Callable[[Draw], Draw]:
    """Restricts a way of drawing to inputs of these ranks."""
    return lambda draw: lambda dice, x: draw(dice, x) if least <= len(x.shape) <= most else None
