"""Whether a runtime runs a model rightly, and which operator is the first that it does not."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from chef.errors import ChefError, LimitError
from chef.model import Graph, flow
from chef.runtimes.agreement import mismatch, needed_by, suited
from chef.runtimes.protocol import Call, RuntimeFaultError
from chef.verification.layers import Departure, Inspection, from_constants, observed
from chef.verification.rig import Rig
from chef.verification.search import Examiner, fused_with
from chef.verification.specimen import Parts, Specimen
from chef.verification.verdict import (
    Failure,
    allowances,
    concluded,
    first_difference,
    inspected,
    outputs_among,
)

# No more operators than this are expected in one fused kernel.
_LONGEST_FUSION = 4


@dataclass
class Diagnosis:
    """There is no `inspection` if the runtime would not show its inner tensors."""

    failure: Failure | None
    inspection: Inspection | None = None
    departures: Sequence[Departure] = ()
    # The position of the first operator with a wrong result, and the step at which it had it.
    suspect: int | None = None
    step: int = 0


def diagnosed(examiner: Examiner, specimen: Specimen) -> Diagnosis:
    """Also finds an error that never reaches the outputs."""
    model, calls = specimen.model, specimen.calls(examiner.rig.steps_for(specimen.model))
    start = time.perf_counter()
    try:
        ours = examiner.rig.reference.tensors(model, calls)
    except LimitError:
        raise
    except ChefError:
        if failure := examiner.failure(specimen):
            return Diagnosis(failure)
        raise
    rig, expected = examiner.timed(time.perf_counter() - start), outputs_among(model, calls, ours)
    try:
        got = examiner.answers(rig, specimen, expected)
    except RuntimeFaultError as fault:
        if not rig.runtime.runtime.runs_models:
            raise
        return Diagnosis(Failure.of(fault))
    difference = first_difference(model, calls, expected, got, allowances(rig, model, calls))
    try:
        inspection, departures = inspected(rig, model, calls, ours)
    except RuntimeFaultError:
        if not rig.runtime.runtime.runs_models:
            raise
        return Diagnosis(difference and Failure.of_difference(difference))
    failure = concluded(rig, calls, got, difference, inspection, departures)
    if failure and (first := failure.departure):
        return Diagnosis(failure, inspection, departures, first.position, first.step)
    if rig.runtime.runtime.runs_models:
        for step, position in sorted(_changed_by_fusing(rig, calls, inspection)):
            if found := _failure_around(examiner, Parts(specimen, rig.reference, step), position):
                return Diagnosis(found, inspection, (), position, step)
    return Diagnosis(failure, inspection)


def _failure_around(examiner: Examiner, parts: Parts, position: int) -> Failure | None:
    """Over a long way, rounding alone can make fused operators give other results."""

    def is_wrong(part: Specimen) -> bool:
        failure = examiner.failure(part)
        return failure is not None and failure.kind == "failed"

    group = fused_with(parts, is_wrong, position)
    return examiner.failure(parts.part(group)) if group else None


def _changed_by_fusing(
    rig: Rig, calls: Sequence[Call], apart: Inspection
) -> Iterator[tuple[int, int]]:
    """Steps and operators whose results change when the tensors before them are not shown.

    Each run shows only every few layers, and so leaves the runtime free to fuse those between.
    """
    model, graph = apart.model, apart.model.graph()
    depths = _depths(graph, from_constants(model, graph))
    producer = flow.producers(graph)
    if max(depths.values(), default=0) < 2:
        return
    for phase in range(_LONGEST_FUSION):
        chosen = [index for index, depth in depths.items() if depth % _LONGEST_FUSION == phase]
        try:
            fused = observed(rig, model, calls, apart.ours, {0: chosen})
        except RuntimeFaultError:
            continue
        changes = (
            (step, producer[index])
            for step, (before, after) in enumerate(zip(apart.theirs, fused))
            for index in depths
            if index in before and index in after
            for allowed in [needed_by(model, graph, graph.operators[producer[index]], rig.slack)]
            for tolerance in [rig.terms.applied(suited(allowed, graph.tensors[index]))]
            if mismatch(before[index], after[index], tolerance)
        )
        if first := next(changes, None):
            yield first


def _depths(graph: Graph, fixed: set[int]) -> dict[int, int]:
    """For each computed tensor, the operators on the longest way to it from an input."""
    depths: dict[int, int] = {}
    for operator in graph.operators:
        depth = 1 + max((depths.get(index, 0) for index in operator.inputs), default=0)
        depths |= {index: depth for index in operator.outputs if index not in fixed}
    return depths
