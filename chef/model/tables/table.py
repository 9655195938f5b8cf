"""What all numbered metadata has in common."""

import struct
from collections.abc import Mapping
from typing import ClassVar, NamedTuple, TypeVar

from chef.errors import ChefError
from chef.model.contents import Contents, Metadata
from chef.model.tensor import Buffer

Numbers = Mapping[int, int]
"""The new number for each old one. What has none is gone."""

_Kind = TypeVar("_Kind", bound="Table")


class Moves(NamedTuple):
    """How an edit changes numbers. Tensors and operators go by their graph's old number.

    A graph that `tensors` or `operators` leaves out keeps those numbers.
    """

    graphs: Numbers
    tensors: Mapping[int, Numbers] = {}
    operators: Mapping[int, Numbers] = {}

    def tensor(self, graph: int, index: int) -> int | None:
        return self.tensors[graph].get(index) if graph in self.tensors else index

    def operator(self, graph: int, position: int) -> int | None:
        return self.operators[graph].get(position) if graph in self.operators else position


class Table:
    """One metadata entry, decoded. It is read before an edit, and follows it afterwards."""

    name: ClassVar[str]

    def __init__(self, raw: bytes, model: Contents) -> None:
        """Raises ChefError, or whatever reading past the end of `raw` raises."""

    def follow(self, moves: Moves, model: Contents) -> None:
        """Store the entry in the edited model, with the new numbers."""
        raise NotImplementedError

    @classmethod
    def read(cls: type[_Kind], model: Contents) -> _Kind | None:
        """None if the model has no such entry; ChefError if the entry makes no sense."""
        raw = stored(model, cls.name)
        try:
            return None if raw is None else cls(raw, model)
        except (struct.error, LookupError, StopIteration, TypeError, ValueError):
            raise ChefError("is truncated or damaged") from None

    @classmethod
    def of(cls: type[_Kind], model: Contents) -> _Kind | None:
        """None also if the entry makes no sense."""
        try:
            return cls.read(model)
        except ChefError:
            return None


def stored(model: Contents, name: str) -> bytes | None:
    return next((bytes(data or b"") for key, data in model.metadata if key == name), None)


def store(model: Contents, name: str, raw: bytes | None) -> None:
    """Replace an entry's bytes, also where they are listed without a name; None removes it."""
    for position, (key, old) in enumerate(model.metadata):
        if key == name:
            new = [] if raw is None else [Buffer(raw)]
            model.metadata[position : position + 1] = [Metadata(name, data) for data in new]
            listed = (new if data is old else [data] for data in model.metadata_buffers)
            model.metadata_buffers = [data for entries in listed for data in entries]
            return
