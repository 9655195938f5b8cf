"""Metadata about operators: the order that LiteRT must keep, and ONE's origins and plan."""

import itertools
import struct
from collections.abc import Iterator

from chef.errors import ChefError, Finding
from chef.model.contents import Contents
from chef.model.tables.table import Moves, Table, store, stored

_DEPENDENCIES_VERSION = 1


class ControlDependencies(Table):
    """`edges` has, for each graph, pairs of operators of which the first must run first."""

    name = "model_control_dependencies"

    def __init__(self, raw: bytes, model: Contents) -> None:
        numbers = _varints(raw)
        if (version := next(numbers)) != _DEPENDENCIES_VERSION:
            raise ChefError(f"has the version {version}, but only {_DEPENDENCIES_VERSION} is known")

        def position() -> int:
            zigzag = next(numbers)
            return zigzag >> 1 ^ -(zigzag & 1)

        self.edges = [
            [(position(), position()) for _ in range(next(numbers))] for _ in range(next(numbers))
        ]
        if next(numbers, None) is not None:
            raise ValueError

    def follow(self, moves: Moves, model: Contents) -> None:
        edges: list[list[tuple[int, int]]] = [[] for _ in model.graphs]
        for graph, pairs in enumerate(self.edges):
            if graph in moves.graphs:
                edges[moves.graphs[graph]] = list(_followed(pairs, moves, graph))
        numbers = [_DEPENDENCIES_VERSION, len(edges)]
        for pairs in edges:
            numbers += [len(pairs), *(n << 1 ^ n >> 31 for pair in pairs for n in pair)]
        store(model, self.name, b"".join(map(_varint, numbers)))


def _followed(pairs: list[tuple[int, int]], moves: Moves, graph: int) -> Iterator[tuple[int, int]]:
    """The edges with new numbers. A chain through a removed operator still binds its ends."""
    later: dict[int, list[int]] = {}
    for first, second in pairs:
        later.setdefault(first, []).append(second)
    for first, seconds in later.items():
        if (start := moves.operator(graph, first)) is not None:
            reached, seen = list(seconds), set(seconds)
            for second in reached:
                if (end := moves.operator(graph, second)) is not None:
                    yield start, end
                else:
                    reached += (n for n in later.get(second, ()) if n not in seen)
                    seen.update(later.get(second, ()))


def _varints(raw: bytes) -> Iterator[int]:
    value = shift = 0
    for byte in raw:
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if value >> 32 or shift > 35:
            raise ValueError
        if byte < 0x80:
            yield value
            value = shift = 0


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


class Origins(Table):
    """For each operator of the first graph, the layers of the original network that it stems from.

    `rows` holds their numbers by the operator's position, and `sources` their names by number.
    """

    name = "ONE_op_table"
    sources_name = "ONE_source_table"

    def __init__(self, raw: bytes, model: Contents) -> None:
        rows = _rows(raw, 4)
        self.rows = {key: struct.unpack(f"<{len(row) // 4}I", row) for key, row in rows.items()}
        self.sources = _rows(stored(model, self.sources_name) or bytes(4), 1)
        self._count = len(model.graphs[0].operators)

    def follow(self, moves: Moves, model: Contents) -> None:
        graph = model.graphs[0]
        olds = range(self._count if moves.graphs.get(0) == 0 else 0)
        kept = {new: old for old in olds if (new := moves.operator(0, old)) is not None}
        rows = {new: self.rows[old] for new, old in kept.items() if old in self.rows}
        lost = {*itertools.chain(*self.rows.values())}.difference(*rows.values())
        sources = {key: name for key, name in self.sources.items() if key not in lost}
        # ONE refuses an empty list of origins, so a new operator is an origin of its own.
        unused = itertools.count(max(self.sources, default=0) + 1)
        for position, operator in enumerate(graph.operators):
            if position not in kept and self.sources:
                names = (t.name for i in operator.outputs for t in graph.tensors[i : i + 1])
                name = next(names, None) or operator.label
                rows[position] = (key := next(unused),)
                sources[key] = name.encode("utf-8", "surrogateescape") + b"\0"
        packed = {key: struct.pack(f"<{len(row)}I", *row) for key, row in rows.items()}
        store(model, self.name, _encoded(packed, 4))
        store(model, self.sources_name, _encoded(sources, 1))


class ExecutionPlan(Table):
    """It counts the nodes of ONE's own graph, which no file holds, so no edit can keep it."""

    name = "ONE_execution_plan_table"

    def __init__(self, raw: bytes, model: Contents) -> None:
        _rows(raw, 4)

    def follow(self, moves: Moves, model: Contents) -> None:
        store(model, self.name, None)
        note = f"removed the metadata {self.name!r}, which only ONE can make again"
        findings = (*model.origin.findings, Finding("warning", "removed", note))
        model.origin = model.origin._replace(findings=findings)


def _rows(raw: bytes, item_size: int) -> dict[int, bytes]:
    """ONE's tables: a count, and for each row a key, a length and so many items."""
    rows, at = {}, 4
    while at < len(raw):
        key, length = struct.unpack_from("<II", raw, at)
        start, at = at + 8, at + 8 + length * item_size
        rows[key] = raw[start:at]
    if at != len(raw) or struct.unpack_from("<I", raw)[0] != len(rows):
        raise ValueError
    return rows


def _encoded(rows: dict[int, bytes], item_size: int) -> bytes:
    parts = (struct.pack("<II", k, len(row) // item_size) + row for k, row in sorted(rows.items()))
    return struct.pack("<I", len(rows)) + b"".join(parts)
