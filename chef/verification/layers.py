"""Look inside a run, and tell each operator's own error from what it inherited.

A runtime shows its inner tensors once they are made outputs. Our interpreter then runs a copy of
the model in which every operator reads the runtime's values in place of ours.
"""

import dataclasses
import functools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from chef.analysis.structure import tensor_name
from chef.errors import ChefError
from chef.model import Graph, Model, Operator, Tensor, dtypes, flow
from chef.runtimes.agreement import (
    EXACT,
    Mismatch,
    Tolerance,
    mismatch,
    needed_by,
    suited,
    value_range,
)
from chef.runtimes.protocol import Call
from chef.verification.rig import Reference, Rig, Tensors, Terms, has_chance

# A sum that cancels keeps the rounding error of its terms, however small it is itself.
_CANCELLATION = 1e-6


class Departure(NamedTuple):
    """An output that is not what its operator should make of the inputs that it really had."""

    step: int
    graph: int
    position: int
    tensor: int
    mismatch: Mismatch

    def described(self, model: Model) -> str:
        graph = model.graphs[self.graph]
        operator = f"operator {self.position}, {graph.operators[self.position].label}"
        return f"{operator} -> {tensor_name(graph, self.tensor)}: {self.mismatch}"


def from_constants(model: Model, graph: Graph) -> set[int]:
    """The computed tensors that no input and no state bears on, such as unpacked weights."""
    effects, varying = set(flow.with_effects(model, graph)), set(graph.inputs)
    fixed: set[int] = set()
    for position, operator in enumerate(graph.operators):
        is_fixed = position not in effects and varying.isdisjoint(operator.inputs)
        (fixed if is_fixed else varying).update(operator.outputs)
    return fixed


def observed(
    rig: Rig,
    model: Model,
    calls: Sequence[Call],
    ours: Sequence[Tensors],
    chosen: Mapping[int, Iterable[int]] | None = None,
) -> list[Tensors]:
    """The runtime's value of the outputs and the chosen inner tensors, after each call.

    `chosen` has them by graph. By default they are all but unpacked weights, which a delegate
    declines to show.
    """
    shown = model.clone()
    for number, values in {call.graph: values for call, values in zip(calls, ours)}.items():
        graph = model.graphs[number]
        hidden = {*graph.outputs, *(() if chosen else from_constants(model, graph))}
        inner = [
            index
            for index in (chosen[number] if chosen else flow.producers(graph))
            if index not in hidden and index in values and _holds_values(graph, index)
            if rig.runtime.runtime.shows(graph, index)
        ]
        shown.set_outputs([*graph.outputs, *inner], number)
    ends = [shown.graphs[call.graph].outputs for call in calls]
    like = [[values[index] for index in indices] for values, indices in zip(ours, ends)]
    answers = rig.run(shown, calls, like)
    return [dict(zip(indices, outputs)) for indices, outputs in zip(ends, answers)]


class Inspection:
    """`ours` and `theirs` are two runs of a model. `own` is each operator on their inputs."""

    def __init__(
        self,
        reference: Reference,
        model: Model,
        calls: Sequence[Call],
        ours: Sequence[Tensors],
        theirs: Sequence[Tensors],
    ) -> None:
        self._reference, self.model, self._calls = reference, model, calls
        self.ours, self.theirs = ours, theirs
        self._has_chance, self.met_chance = has_chance(model), False
        self._fed = self._usable()
        try:
            self.own = self._recomputed(reference)
        except ChefError:
            # Their indices or sizes are impossible ones, so those are left to our operators.
            for number, indices in self._fed.items():
                tensors = model.graphs[number].tensors
                indices[:] = [
                    i for i in indices if tensors[i].scaling or dtypes.is_float(tensors[i].type)
                ]
            self.own = self._recomputed(reference)

    def departures(self, slack: Tolerance, terms: Terms) -> Iterator[Departure]:
        """In the order in which they ran."""
        for step, call in enumerate(self._calls):
            graph, own, theirs = self.model.graphs[call.graph], self.own[step], self.theirs[step]
            # What an unseen tensor may be off by passes to the operators that read it.
            unseen: dict[int, Tolerance] = {}
            for position, operator in enumerate(graph.operators):
                allowed = needed_by(self.model, graph, operator, slack)
                for index in operator.inputs:
                    allowed |= unseen.get(index, EXACT)
                for index in operator.outputs:
                    if index not in theirs or index not in own:
                        unseen[index] = allowed
                        continue
                    tolerance = suited(allowed, graph.tensors[index])
                    found = mismatch(own[index], theirs[index], terms.applied(tolerance))
                    if found and tolerance.of_range:
                        tolerance |= self._cancellation(step, operator)
                        found = mismatch(own[index], theirs[index], terms.applied(tolerance))
                    if found and not self._is_chance(step, index):
                        yield Departure(step, call.graph, position, index, found)

    def _cancellation(self, step: int, operator: Operator) -> Tolerance:
        inputs = (self.ours[step].get(index) for index in operator.inputs)
        ranges = [value_range(x) for x in inputs if x is not None and x.dtype.kind == "f"]
        # At most 1, since a mask of -1e30 says nothing of the size of the terms.
        return Tolerance(absolute=_CANCELLATION * min(1.0, max(ranges, default=0.0)))

    def _is_chance(self, step: int, index: int) -> bool:
        """Whether the values come from a random operator that has no seed of its own."""
        if not self._has_chance:
            return False
        by_chance = mismatch(self.own[step][index], self._reseeded[step][index]) is not None
        self.met_chance |= by_chance
        return by_chance

    @functools.cached_property
    def _reseeded(self) -> list[Tensors]:
        return self._recomputed(dataclasses.replace(self._reference, seed=self._reference.seed + 1))

    def _usable(self) -> dict[int, list[int]]:
        """By graph, their tensors that operators can read: those of the right type and shape."""
        usable: dict[int, list[int]] = {}
        for call, ours, theirs in zip(self._calls, self.ours, self.theirs):
            graph = self.model.graphs[call.graph]
            usable[call.graph] = [
                index
                for index in usable.get(call.graph, flow.producers(graph))
                if index in ours and index in theirs and _holds_values(graph, index)
                if (ours[index].dtype, ours[index].shape)
                == (theirs[index].dtype, theirs[index].shape)
            ]
        return usable

    def _recomputed(self, reference: Reference) -> list[Tensors]:
        severed = self.model.clone()
        for number, indices in self._fed.items():
            values = next(t for call, t in zip(self._calls, self.theirs) if call.graph == number)
            _sever(severed.graphs[number], indices, values)
        calls = [
            Call([*call.inputs, *(theirs[index] for index in self._fed[call.graph])], call.graph)
            for call, theirs in zip(self._calls, self.theirs)
        ]
        return reference.tensors(severed, calls)


def _sever(graph: Graph, indices: Collection[int], values: Tensors) -> None:
    """Gives each of the tensors a twin, as a further input, that operators read in its place."""
    twins = {index: len(graph.tensors) + count for count, index in enumerate(indices)}
    for index in twins:
        tensor, shape = graph.tensors[index], values[index].shape
        twin = Tensor(tensor.name, tensor.type, shape, tensor.quant, has_rank=True)
        twin.shape_signature = (-1,) * len(shape)
        graph.tensors.append(twin)
    graph.inputs += twins.values()
    for operator in graph.operators:
        operator.inputs = [twins.get(index, index) for index in operator.inputs]


def _holds_values(graph: Graph, index: int) -> bool:
    tensor = graph.tensors[index]
    return tensor.dtype is not None and not tensor.is_variable
