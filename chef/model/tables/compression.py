"""TFLite Micro's list of constants that are stored as indices into a table of values."""

import struct
from typing import Any, NamedTuple

from chef.errors import ChefError
from chef.model.contents import Contents
from chef.model.tables.table import Moves, Table, store

_VERSION = 1


class Lookup(NamedTuple):
    """One compressed tensor: the number of the buffer with its values, and the bits an index."""

    tensor: int
    buffer: int
    bits: int


class Compression(Table):
    """`lookups` has a list for each graph."""

    name = "COMPRESSION_METADATA"

    def __init__(self, raw: bytes, model: Contents) -> None:
        from flatbuffers.table import Table as Flat

        # Foreign bytes can describe a huge tree; a true list has fewer entries than bytes.
        budget = iter(range(len(raw)))

        def number(table: Any, slot: int, code: str, default: int = 0) -> int:
            offset = table.Offset(4 + 2 * slot)
            return int(struct.unpack_from(code, raw, table.Pos + offset)[0]) if offset else default

        def children(table: Any, slot: int) -> list[Any]:
            offset, found = table.Offset(4 + 2 * slot), []
            for i in range(table.VectorLen(offset) if offset else 0):
                next(budget)
                found.append(Flat(raw, table.Indirect(table.Vector(offset) + 4 * i)))
            return found

        root = Flat(raw, struct.unpack_from("<I", raw)[0])
        if (version := number(root, 0, "<I", _VERSION)) > _VERSION:
            raise ChefError(f"has the version {version}, but only {_VERSION} is known")
        self.lookups = [
            [
                Lookup(number(entry, 0, "<i"), number(entry, 1, "<I"), number(entry, 2, "<B"))
                for entry in children(graph, 0)
            ]
            for graph in children(root, 1)
        ]

    def buffers(self) -> set[int]:
        return {lookup.buffer for lookups in self.lookups for lookup in lookups}

    def follow(self, moves: Moves, model: Contents) -> None:
        before = self.buffers()
        moved = {
            moves.graphs[graph]: [
                lookup._replace(tensor=index)
                for lookup in lookups
                if (index := moves.tensor(graph, lookup.tensor)) is not None
                and model.graphs[moves.graphs[graph]].tensors[index : index + 1]
            ]
            for graph, lookups in enumerate(self.lookups)
            if graph in moves.graphs
        }
        # TFLite Micro refuses a list for a graph if it is empty.
        last = max((graph for graph, lookups in moved.items() if lookups), default=-1)
        lookups = [moved.get(graph, []) for graph in range(last + 1)]
        if lookups != self.lookups:
            self.lookups = lookups
            store(model, self.name, self._encoded() if lookups else None)
            for index in before - self.buffers():
                model.unreferenced_buffers.pop(index, None)

    def _encoded(self) -> bytes:
        from flatbuffers.builder import Builder

        builder = Builder()

        def entry(lookup: Lookup) -> Any:
            builder.StartObject(3)
            builder.PrependInt32Slot(0, lookup.tensor, 0)
            builder.PrependUint32Slot(1, lookup.buffer, 0)
            builder.PrependUint8Slot(2, lookup.bits, 0)
            return builder.EndObject()

        def holder(slot: int, children: list[Any]) -> Any:
            builder.StartVector(4, len(children), 4)
            for child in reversed(children):
                builder.PrependUOffsetTRelative(child)
            vector = builder.EndVector()
            builder.StartObject(slot + 1)
            builder.PrependUOffsetTRelativeSlot(slot, vector, 0)
            return builder.EndObject()

        builder.Finish(holder(1, [holder(0, [*map(entry, listed)]) for listed in self.lookups]))
        return bytes(builder.Output())
