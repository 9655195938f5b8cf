"""The walk along time that all recurrent layers take."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from chef.arrays import Array


class Recurrence(NamedTuple):
    """What does not rest on the state, the drive, is worked out for all moments at once.

    `drive` takes the rows of each input. `step` takes one moment's drive and the states, each with
    a row for each sample, and gives the new states. The first of them is the output.
    """

    drive: Callable[..., Array]
    step: Callable[..., Sequence[Array]]


def unrolled(
    recurrence: Recurrence,
    inputs: Sequence[Array],
    states: Sequence[Array],
    time_axis: int | None,
    backwards: bool = False,
) -> list[Array]:
    """The outputs of all moments, then the last states. Without an axis, there is one moment."""
    ordered = [x[None] if time_axis is None else x.swapaxes(0, time_axis) for x in inputs]
    (moments, batch, _), step = ordered[0].shape, recurrence.step
    drives = recurrence.drive(*(x.reshape(moments * batch, x.shape[2]) for x in ordered))
    drives = drives.reshape(moments, batch, drives.shape[-1])
    current: Sequence[Array] = [s.reshape(batch, s.size // max(batch, 1)) for s in states]
    outputs = np.empty((moments, *current[0].shape), current[0].dtype)
    order = slice(None, None, -1 if backwards else 1)
    for drive, output in zip(drives[order], outputs[order]):
        current = step(drive, *current)
        output[...] = current[0]
    last = [new.astype(old.dtype).reshape(old.shape) for new, old in zip(current, states)]
    return [outputs[0] if time_axis is None else outputs.swapaxes(0, time_axis), *last]
