"""Find the fewest operators of a model that still show a failure."""

import bisect
import contextlib
import dataclasses
import functools
import math
import time
from collections.abc import Callable, Sequence

from chef.errors import ChefError
from chef.model import Graph, flow
from chef.runtimes.protocol import RuntimeFaultError
from chef.verification.rig import Rig
from chef.verification.specimen import Parts, Specimen, unless_unrunnable
from chef.verification.verdict import Failure, Results, allowances, explained, first_difference

Test = Callable[[Specimen], bool]
"""Whether the fault is there."""

# Seconds, and multiples of our own time: LiteRT's reference kernels can take 30 times as long.
_PATIENT, _BRIEF = (10, 50), (0.4, 20)
# How far back from a wrong result to look for operators that were fused with its own.
_DEPTHS = (1, 2, 4, 8)
_CLEAR_OF_ROUNDING = 8


class Examiner:
    """Runs specimens on a runtime. Unless the rig has a time limit, that follows from our time."""

    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        self._latest_seconds = 0.0

    def failure(self, specimen: Specimen, brief: bool = False) -> Failure | None:
        """What is wrong with the outputs. A `brief` wait may take a slow run for a hang."""
        model, calls = specimen.model, specimen.calls(self.rig.steps_for(specimen.model))
        start, expected = time.perf_counter(), None
        with unless_unrunnable():
            expected = self.rig.reference.outputs(model, calls)
        rig = self.timed(time.perf_counter() - start, brief)
        try:
            got = self.answers(rig, specimen, expected)
        except RuntimeFaultError as fault:
            return Failure.of(fault)
        if expected is None:
            return None
        difference = first_difference(model, calls, expected, got, allowances(rig, model, calls))
        return difference and explained(rig, model, calls, got, difference)

    def timed(self, our_seconds: float, brief: bool = False) -> Rig:
        limit = self.rig.timeout or _PATIENT[0] + _PATIENT[1] * our_seconds
        if brief:
            limit = min(limit, _BRIEF[0] + _BRIEF[1] * our_seconds + 3 * self._latest_seconds)
        return dataclasses.replace(self.rig, timeout=limit)

    def answers(self, rig: Rig, specimen: Specimen, like: Results | None) -> Results:
        start, calls = time.perf_counter(), specimen.calls(rig.steps_for(specimen.model))
        got = rig.run(specimen.model, calls, like)
        self._latest_seconds = time.perf_counter() - start
        return got

    def confirmed(self, specimen: Specimen) -> Failure | None:
        """With all patience, in a process that no earlier model can have damaged."""
        self.rig.runtime.restart()
        return self.failure(specimen)

    def tests(self, failure: Failure) -> tuple[Test, Test]:
        """For a like failure: a quick one, and a sure one for when that has misled."""

        # A large error must not dwindle to one that could be taken for rounding.
        least = min(_steps(failure), _CLEAR_OF_ROUNDING * self.rig.slack.steps)

        def is_like(found: Failure | None) -> bool:
            return found is not None and found.is_like(failure) and _steps(found) >= least

        return (
            lambda specimen: is_like(self.failure(specimen, brief=failure.kind == "hung")),
            lambda specimen: is_like(self.confirmed(specimen)),
        )


def _steps(failure: Failure) -> float:
    found = failure.mismatch
    return found.distance if found and type(found.got) is int else math.inf


def culprits(
    examiner: Examiner, parts: Parts, failure: Failure, suspect: int | None = None
) -> list[int]:
    """The positions of the fewest operators that fail alike; none if only the whole does."""
    quick, sure = examiner.tests(failure)
    found = fewest(parts, quick, suspect)
    return found if not found or sure(parts.part(found)) else fewest(parts, sure, suspect)


def fewest(parts: Parts, test: Test, suspect: int | None = None) -> list[int]:
    """Of several such sets, the one that ends first. `suspect` is where it probably ends."""
    graph = parts.whole.model.graph()
    shows = _on_parts(parts, test)
    if suspect is not None and (found := _nearby(graph, shows, suspect)):
        return found
    # Short beginnings first, since a trial that hangs costs more the longer its model is.
    count, good, length = len(graph.operators), 0, 1
    while length < count and not shows(range(length)):
        good, length = length, 2 * length
    ends = range(min(length, count))
    last = bisect.bisect_left(ends, True, good, key=lambda end: shows(range(end + 1)))
    if last == count:
        return []
    return _nearby(graph, shows, last) or _thinned(shows, list(range(last + 1)))


def fused_with(parts: Parts, test: Test, position: int) -> list[int]:
    """The operators just before one that fail together with it, if any do."""
    return _nearby(parts.whole.model.graph(), _on_parts(parts, test), position)


_Shows = Callable[[Sequence[int]], bool]


def _nearby(graph: Graph, shows: _Shows, last: int) -> list[int]:
    producer, group = flow.producers(graph), {last}
    for depth in range(_DEPTHS[-1] + 1):
        if depth in (0, *_DEPTHS) and shows(sorted(group)):
            return _thinned(shows, sorted(group))
        read = [index for at in group for index in graph.operators[at].inputs]
        group.update(producer[index] for index in read if index in producer)
    return []


def _on_parts(parts: Parts, test: Test) -> _Shows:
    @functools.cache
    def shows(positions: tuple[int, ...]) -> bool:
        specimen = None
        with contextlib.suppress(ChefError):  # not every set of operators makes a model
            specimen = parts.part(positions)
        return specimen is not None and test(specimen)

    return lambda positions: shows(tuple(positions))


def _thinned(shows: _Shows, positions: list[int]) -> list[int]:
    """Leaves out ever shorter stretches, until no single operator can go."""
    length = len(positions)
    while len(positions) > 1:
        length, before, start = max(1, length // 2), len(positions), 0
        while start < len(positions):
            rest = positions[:start] + positions[start + length :]
            if rest and shows(rest):
                positions = rest
            else:
                start += length
        if length == 1 and len(positions) == before:
            break
    return positions
