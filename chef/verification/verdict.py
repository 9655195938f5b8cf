"""Whether a runtime runs a model rightly, and if not, in what way it fails."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from chef.analysis.structure import tensor_name
from chef.arrays import Array
from chef.errors import ChefError
from chef.fixtures.steps import entries
from chef.model import Model, flow
from chef.runtimes.agreement import EXACT, Mismatch, Tolerance, mismatch, needed_by, tolerances
from chef.runtimes.protocol import Call, FaultKind, RuntimeFaultError
from chef.verification.layers import Departure, Inspection, observed
from chef.verification.rig import Rig, Tensors

Results = Sequence[Sequence[Array]]
"""The outputs of each call."""


class Failure(NamedTuple):
    """`symptom` is what stays the same when the same fault shows in a smaller model."""

    kind: FaultKind
    detail: str
    symptom: str
    mismatch: Mismatch | None = None
    departure: Departure | None = None

    @classmethod
    def of(cls, fault: RuntimeFaultError) -> "Failure":
        # Numbers and names in a refusal change as the model does.
        words = re.sub(r"'.*?'|\[.*?\]|[-\d.]+", "", fault.said) * (fault.kind == "refused")
        symptom = "" if fault.kind in ("hung", "failed") else fault.headline + words
        return cls(fault.kind, str(fault), symptom)

    @classmethod
    def wrong(cls, detail: str, found: Mismatch, departure: Departure | None = None) -> "Failure":
        finite = found.kind != "values" or math.isfinite(found.distance)
        return cls("failed", detail, found.kind if finite else "not finite", found, departure)

    @classmethod
    def of_difference(cls, difference: "Difference") -> "Failure":
        return cls.wrong(str(difference), difference.mismatch)

    def is_like(self, other: "Failure") -> bool:
        return (self.kind, self.symptom) == (other.kind, other.symptom)


class Difference(NamedTuple):
    where: str
    mismatch: Mismatch

    def __str__(self) -> str:
        return f"{self.where}: {self.mismatch}"


def differences(
    model: Model,
    calls: Sequence[Call],
    expected: Results,
    got: Results,
    allowed: dict[int, list[Tolerance]] | None = None,
) -> Iterator[Difference]:
    """`allowed` has the tolerances of each graph's outputs; without it they must be equal."""
    for step, call in enumerate(calls):
        graph = model.graphs[call.graph]
        for position, index in enumerate(graph.outputs):
            tolerance = allowed[call.graph][position] if allowed else EXACT
            if found := mismatch(expected[step][position], got[step][position], tolerance):
                where = f"{_when(model, calls, step)}output {tensor_name(graph, index)}"
                yield Difference(where, found)


def first_difference(
    model: Model,
    calls: Sequence[Call],
    expected: Results,
    got: Results,
    allowed: dict[int, list[Tolerance]] | None = None,
) -> Difference | None:
    return next(differences(model, calls, expected, got, allowed), None)


def allowances(rig: Rig, model: Model, calls: Sequence[Call]) -> dict[int, list[Tolerance]]:
    return {
        graph: list(map(rig.terms.applied, tolerances(model, graph, rig.slack)))
        for graph in {call.graph for call in calls}
    }


def inspected(
    rig: Rig, model: Model, calls: Sequence[Call], ours: Sequence[Tensors]
) -> tuple[Inspection, list[Departure]]:
    inspection = Inspection(rig.reference, model, calls, ours, observed(rig, model, calls, ours))
    departures = list(inspection.departures(rig.slack, rig.terms))
    if departures and _reads_unseen(inspection, departures[0]):
        # The fault may lie in unpacking the weights that the operator reads.
        everything = {call.graph: flow.producers(model.graphs[call.graph]) for call in calls}
        theirs = observed(rig, model, calls, ours, everything)
        closer = Inspection(rig.reference, model, calls, ours, theirs)
        if found := list(closer.departures(rig.slack, rig.terms)):
            return closer, found
    return inspection, departures


def explained(
    rig: Rig, model: Model, calls: Sequence[Call], got: Results, difference: Difference | None
) -> Failure | None:
    """The failure behind a difference in the outputs; None if it is only rounding that adds up."""
    plain = difference and Failure.of_difference(difference)
    try:
        inspection, departures = inspected(rig, model, calls, rig.reference.tensors(model, calls))
    except ChefError:
        return plain
    return concluded(rig, calls, got, difference, inspection, departures)


def concluded(
    rig: Rig,
    calls: Sequence[Call],
    got: Results,
    difference: Difference | None,
    inspection: Inspection,
    departures: Sequence[Departure],
) -> Failure | None:
    model = inspection.model
    # A wrong shape or type is not the work of an operator that only has wrong values.
    kind = difference.mismatch.kind if difference else "values"
    alike = [found for found in departures if kind in ("values", found.mismatch.kind)]
    for first in (alike or departures)[:1]:
        detail = f"{_when(model, calls, first.step)}{first.described(model)}"
        # As text, since a NaN equals nothing.
        if difference and str(difference.mismatch) != str(first.mismatch):
            detail = f"{difference}; first at {detail}"
        return Failure.wrong(detail, first.mismatch, first)
    if difference is None or inspection.met_chance:
        return None
    allowed, plain = allowances(rig, model, calls), Failure.of_difference(difference)
    if not rig.runtime.runtime.runs_models:
        return plain
    apart = outputs_among(model, calls, inspection.theirs)
    if first_difference(model, calls, apart, got, allowed):
        hint = "each operator is right when it cannot be fused with the next"
        return plain._replace(detail=f"{difference}; {hint}")
    # Rounding can add up only where there is some, and not in an output that nothing computes.
    rounds = any(_needs_rounding(rig, model, call.graph) for call in calls)
    own = outputs_among(model, calls, inspection.own)
    return None if rounds and not _copies_differ(model, calls, own, got) else plain


def outputs_among(model: Model, calls: Sequence[Call], values: Sequence[Tensors]) -> Results:
    return [
        [tensors[index] for index in model.graphs[call.graph].outputs]
        for call, tensors in zip(calls, values)
    ]


def _needs_rounding(rig: Rig, model: Model, number: int) -> bool:
    graph = model.graphs[number]
    allowed = (needed_by(model, graph, operator, rig.slack) for operator in graph.operators)
    return any(tolerance != EXACT for tolerance in allowed)


def _copies_differ(model: Model, calls: Sequence[Call], expected: Results, got: Results) -> bool:
    for call, ours, theirs in zip(calls, expected, got):
        graph = model.graphs[call.graph]
        computed = flow.producers(graph)
        for index, a, b in zip(graph.outputs, ours, theirs):
            if index not in computed and not graph.tensors[index].is_variable and mismatch(a, b):
                return True
    return False


def _reads_unseen(inspection: Inspection, departure: Departure) -> bool:
    graph = inspection.model.graphs[departure.graph]
    unseen = flow.producers(graph).keys() - inspection.theirs[departure.step].keys()
    return not unseen.isdisjoint(graph.operators[departure.position].inputs)


def _when(model: Model, calls: Sequence[Call], step: int) -> str:
    graph = calls[step].graph
    same = [number for number, call in enumerate(calls) if call.graph == graph]
    parts = [f"signature {entries(model)[graph]!r}"] * bool(graph)
    parts += [f"step {same.index(step) + 1}"] * (len(same) > 1)
    return "".join(f"{part}, " for part in parts)
