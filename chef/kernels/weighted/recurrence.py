"""The walk along time that all recurrent layers take."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from chef.arrays import Array

Walk = Callable[..., Sequence[Array]]
"""From the drives of all moments, which it may overwrite, and the states; to the outputs of all
moments and the last states. Each moment and each state has a row for each sample."""


class Recurrence(NamedTuple):
    """What does not rest on the state, the drive, is worked out for all moments at once.

    `drive` takes the rows of each input, and gives a new array.
    """

    drive: Callable[..., Array]
    walk: Walk


def stepwise(step: Callable[..., Sequence[Array]]) -> Walk:
    """`step` takes one drive and the states, and gives the new states. The first is the output."""

    def walk(drives: Array, *start: Array) -> Sequence[Array]:
        states: Sequence[Array] = start
        outputs = np.empty((len(drives), *start[0].shape), start[0].dtype)
        for moment, drive in enumerate(drives):
            states = step(drive, *states)
            outputs[moment] = states[0]
        return outputs, *states

    return walk


def plain_walk(from_state: Callable[[Array], Array], activate: Callable[..., Array]) -> Walk:
    """Of a plain RNN, in which each drive turns into the output."""

    def walk(drives: Array, state: Array) -> Sequence[Array]:
        for drive in drives:
            drive += from_state(state)
            state = activate(drive, drive)
        return drives, state

    return walk


def unrolled(
    recurrence: Recurrence,
    inputs: Sequence[Array],
    states: Sequence[Array],
    time_axis: int | None,
    backwards: bool = False,
) -> list[Array]:
    """The outputs of all moments, then the last states. Without an axis, there is one moment."""
    leading, order = inputs[0].shape[:-1], slice(None, None, -1 if backwards else 1)
    drives = recurrence.drive(*[x.reshape(math.prod(leading), x.shape[-1]) for x in inputs])
    drives = drives.reshape(*leading, drives.shape[-1])
    drives = drives[None] if time_axis is None else drives.swapaxes(0, time_axis)
    batch = drives.shape[1]
    rows = [state.reshape(batch, state.size // max(batch, 1)) for state in states]
    outputs, *last = recurrence.walk(np.ascontiguousarray(drives)[order], *rows)
    last = [new.astype(old.dtype).reshape(old.shape) for new, old in zip(last, states)]
    return [outputs[0] if time_axis is None else outputs[order].swapaxes(0, time_axis), *last]
