"""The ways in which an operator that is written for one sample might take a batch.

They follow from the roles of its operands alone, so most are wrong: `batch_trial` picks among
them. Their order does not depend on the size of the batch.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from chef.arrays import Array, Shape
from chef.ops.node import Node
from chef.ops.operands import Role
from chef.ops.settings import Settings
from chef.transforms.resizing.resizer import JOINED

Values = dict[int | str, Any]
"""New constants by position, and new options by name."""

_AXIS_OPTIONS = ("axis", "seq_dim", "batch_dim", "squeeze_dims")


class Layout(NamedTuple):
    """A batched tensor's shape, and the axis along which one sample follows another."""

    shape: Shape
    axis: int = 0

    @property
    def is_outermost(self) -> bool:
        """Whether each sample lies in one piece, so that reshaping keeps the samples apart."""
        return math.prod(self.shape[: self.axis]) == 1


class Form(NamedTuple):
    """The layout in which the operator takes each batched input, and what else changes."""

    layouts: dict[int, Layout]
    values: Values


def layout_of(sample: Shape, shape: Shape, count: int) -> Layout | None:
    """How so many samples can lie in this shape, if they can."""
    for axis in range(len(shape)) if len(shape) == len(sample) else ():
        if shape == _scaled(sample, axis, count):
            return Layout(shape, axis)
    if shape[:1] == (count,) and [n for n in shape[1:] if n != 1] == [n for n in sample if n != 1]:
        return Layout(shape)
    return None


def _scaled(shape: Shape, axis: int, count: int) -> Shape:
    return (*shape[:axis], shape[axis] * count, *shape[axis + 1 :])


class Forms:
    """`sample` is the operator as it was. `constants` are its known operands, by position."""

    def __init__(
        self,
        sample: Node,
        roles: list[Role],
        constants: Mapping[int, Array],
        count: int,
        limits: Settings,
    ) -> None:
        self._limits = limits
        self._sample, self._roles, self._constants, self._count = sample, roles, constants, count
        options = sample.operator.options
        self._options = options.values() if options else {}

    def all(self, given: dict[int, Layout]) -> Iterator[Form | None]:
        """The smallest changes first. None stands for one that the layouts rule out."""
        yield Form(given, {})
        for layouts in self._views(given):
            usable = all(
                layout == given[at]
                or (given[at].is_outermost and self._roles[at] is not Role.STATE)
                for at, layout in layouts.items()
            )
            for values in self._changes(layouts):
                yield (
                    Form(layouts, dict([*self._constants.items(), *values.items()]))
                    if usable
                    else None
                )

    def _views(self, given: dict[int, Layout]) -> Iterator[dict[int, Layout]]:
        count, samples = self._count, {at: self._sample.input(at).shape for at in given}
        yield given
        if not given:
            return
        yield {at: Layout(_scaled(shape or (1,), 0, count)) for at, shape in samples.items()}
        specs = zip(self._sample.inputs, self._roles)
        joined = [spec.shape for spec, role in specs if spec and role in JOINED]
        rank = max(map(len, [*joined, *samples.values()]))
        padded = {at: (1,) * (rank - len(shape)) + shape for at, shape in samples.items()}
        if rank and all(shape[0] == 1 for shape in padded.values()):
            yield {at: Layout((count, *shape[1:])) for at, shape in padded.items()}
        for shapes in (padded, samples):
            yield {at: Layout((count, *shape)) for at, shape in shapes.items()}

    def _changes(self, layouts: dict[int, Layout]) -> Iterator[Values]:
        yield {}
        yield from self._scaled_sizes()
        if not layouts:
            return
        at, layout = next(iter(layouts.items()))
        rank = len(self._sample.input(at).shape)
        if len(layout.shape) == rank + 1:
            yield from self._with_another_axis()
        else:
            # An axis of size 1 that is summed over, say, now holds the batch.
            axes = {at: v for at, v in self._of(Role.AXIS).items() if v.ndim == 1}
            yield {at: v[(v != layout.axis) & (v != layout.axis - rank)] for at, v in axes.items()}
        yield from self._repeated(layout)

    def _of(self, *roles: Role) -> dict[int, Array]:
        return {at: values for at, values in self._constants.items() if self._roles[at] in roles}

    def _scaled_sizes(self) -> Iterator[Values]:
        sizes: Values = {at: v for at, v in self._of(Role.SHAPE).items() if v.ndim == 1}
        if not sizes and self._options.get("new_shape"):
            sizes = {"new_shape": np.array(self._options["new_shape"])}
        for key, values in sizes.items():
            for entry in np.flatnonzero(values[:8] > 0).tolist():
                yield {key: np.array(_scaled(tuple(values.tolist()), entry, self._count))}

    def _with_another_axis(self) -> Iterator[Values]:
        """For inputs that have the batch as a new first axis."""
        options: Values = {}
        for name, value in self._options.items():
            if name in _AXIS_OPTIONS and value is not None:
                options[name] = (np.array(value, int) + (np.array(value) >= 0)).tolist()
            elif name.endswith("_mask"):
                options[name] = value << 1
        choices: dict[int | str, list[Any]] = {}
        for at, values in self._of(Role.AXIS).items():
            shifted = values + (values >= 0)
            choices[at] = [shifted, np.insert(np.ravel(shifted), 0, 0)]
        for at, values in itertools.islice(self._of(Role.SHAPE).items(), 3):
            firsts = (self._count, 0, 1) if values.ndim else ()
            choices[at] = [*(np.insert(values, 0, first, axis=0) for first in firsts), values]
        if (batch_dims := self._options.get("batch_dims")) is not None:
            choices["batch_dims"] = [batch_dims, batch_dims + 1]
        for chosen in itertools.product(*choices.values()):
            yield options | dict(zip(choices, chosen))

    def _repeated(self, layout: Layout) -> Iterator[Values]:
        """Constants that are joined to each sample, and indices that point into each."""

        def tiled(values: Array, axis: int, rank: int) -> Array:
            values = values.reshape((1,) * (rank - values.ndim) + values.shape)
            self._limits.require_memory(values.nbytes * self._count)
            return np.tile(values, _scaled((1,) * values.ndim, axis, self._count))

        rank, step = len(layout.shape), layout.shape[layout.axis] // self._count
        yield {at: tiled(values, layout.axis, rank) for at, values in self._of(*JOINED).items()}
        for at, values in self._of(Role.INDEX).items():
            indices = tiled(values, 0, 1)
            yield {at: indices}
            starts = np.repeat(np.arange(self._count) * step, len(indices) // self._count)
            starts = starts.reshape(-1, *[1] * (indices.ndim - 1))
            yield {at: indices + starts}
            if indices.ndim > 1:
                yield {at: indices + starts * (np.arange(indices.shape[-1]) == layout.axis)}
