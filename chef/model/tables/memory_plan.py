"""Where in TFLite Micro's arena each tensor lies, as Vela and other planners fix it."""

import bisect
import itertools
import math
import struct
from collections.abc import Iterator
from typing import NamedTuple

from chef.errors import ChefError
from chef.model import dtypes
from chef.model.contents import Contents
from chef.model.graph import Graph
from chef.model.tables.table import Moves, Table, store

AT_RUN_TIME = -1


class Span(NamedTuple):
    """The bytes that the plan gives to one tensor."""

    start: int
    stop: int
    graph: int
    tensor: int


class Overlap(NamedTuple):
    """`in_place` if an operator's output takes the very bytes of an input that ends there."""

    earlier: Span
    later: Span
    in_place: bool = False


class MemoryPlan(Table):
    """`offsets` has a list for each graph, with an entry for each tensor."""

    name = "OfflineMemoryAllocation"

    def __init__(self, raw: bytes, model: Contents) -> None:
        self._version, _, count = struct.unpack_from("<3i", raw)
        if count != (tensors := sum(len(graph.tensors) for graph in model.graphs)):
            raise ChefError(f"plans {count} tensor(s), but the model has {tensors}")
        offsets = iter(struct.unpack_from(f"<{count}i", raw, 12))
        self.offsets = [list(itertools.islice(offsets, len(g.tensors))) for g in model.graphs]

    def follow(self, moves: Moves, model: Contents) -> None:
        """New tensors, and those that would now overlap, are left to the runtime to place."""
        offsets = [[AT_RUN_TIME] * len(graph.tensors) for graph in model.graphs]
        for old, new in moves.graphs.items():
            for index, offset in enumerate(self.offsets[old]):
                if (moved := moves.tensor(old, index)) is not None:
                    offsets[new][moved] = offset
        self.offsets = offsets
        # An accelerator's code may have the offsets of its operands compiled in.
        fixed = {
            (number, index)
            for number, graph in enumerate(model.graphs)
            for operator in graph.operators
            if operator.is_custom
            for index in (*operator.inputs, *operator.outputs)
        }
        while movable := [
            free[0]
            for overlap in self.overlaps(model)
            if (free := [s[2:] for s in (overlap.later, overlap.earlier) if s[2:] not in fixed])
        ]:
            for number, index in movable:
                offsets[number][index] = AT_RUN_TIME
        flat = [*itertools.chain(*offsets)]
        header = (self._version, len(offsets), len(flat))
        store(model, self.name, struct.pack(f"<{3 + len(flat)}i", *header, *flat))

    def overlaps(self, model: Contents) -> Iterator[Overlap]:
        """Tensors that share bytes while both hold values. Each is reported once at most."""
        spans = [self._spans(number, graph) for number, graph in enumerate(model.graphs)]
        # Variables keep their values from run to run, whichever graph is running.
        lasting = [
            span
            for graph, planned in zip(model.graphs, spans)
            for index, span in planned.items()
            if graph.tensors[index].is_variable
        ]
        found = (o for n in range(len(spans)) for o in _overlaps(model, n, spans, lasting))
        return iter({overlap.later: overlap for overlap in found}.values())

    def _spans(self, number: int, graph: Graph) -> dict[int, Span]:
        sizes = (dtypes.byte_size(t.type, math.prod(t.shape or ())) or 0 for t in graph.tensors)
        return {
            index: Span(offset, offset + size, number, index)
            for index, (offset, size) in enumerate(zip(self.offsets[number], sizes))
            if offset >= 0 and size > 0 and not graph.tensors[index].buffer
        }


def _overlaps(
    model: Contents, number: int, spans: list[dict[int, Span]], lasting: list[Span]
) -> Iterator[Overlap]:
    """Go through one graph in order. Scratch tensors, which nothing writes, never come alive."""
    graph = model.graphs[number]
    own = {i: span for i, span in spans[number].items() if not graph.tensors[i].is_variable}
    last_use = {i: at for at, op in enumerate(graph.operators) for i in (*op.inputs, *op.outputs)}
    last_use |= dict.fromkeys(graph.outputs, len(graph.operators))
    arena = _Arena()
    yield from arena.place([*lasting, *(own[index] for index in graph.inputs if index in own)])
    arena.free([own[index] for index in graph.inputs if index in own and index not in last_use])
    for at, operator in enumerate(graph.operators):
        ending = [
            own[i] for i in (*operator.inputs, *operator.outputs) if i in own and last_use[i] == at
        ]
        if operator.is_custom:
            # It may be a whole network, which is done with its inputs before it writes outputs.
            arena.free(ending)
        for earlier, later, _ in arena.place([own[i] for i in operator.outputs if i in own]):
            in_place = earlier in ending and earlier[:2] == later[:2]
            yield Overlap(earlier, later, in_place)
            if in_place:
                arena.free([earlier])
                arena.place([later])
        for callee in model.reachable(operator.called_graphs()):
            tensors = model.graphs[callee].tensors
            for index, span in spans[callee].items():
                if not tensors[index].is_variable and (other := arena.holder(span)):
                    yield Overlap(other, span)
        arena.free(ending)


class _Arena:
    """The spans in use, in order. One that overlaps another is reported and left out."""

    def __init__(self) -> None:
        self._spans: list[Span] = []

    def holder(self, span: Span) -> Span | None:
        at = bisect.bisect_left(self._spans, span)
        near = self._spans[max(at - 1, 0) : at + 1]
        return next((s for s in near if s.start < span.stop and span.start < s.stop), None)

    def place(self, spans: list[Span]) -> list[Overlap]:
        overlaps = []
        for span in spans:
            if (other := self.holder(span)) is None:
                bisect.insort(self._spans, span)
            elif other != span:
                overlaps.append(Overlap(other, span))
        return overlaps

    def free(self, spans: list[Span]) -> None:
        for span in spans:
            at = bisect.bisect_left(self._spans, span)
            if self._spans[at : at + 1] == [span]:
                del self._spans[at]
