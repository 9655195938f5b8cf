"""Every place where a model names a tensor, an operator, a graph or a buffer by its number.

`references` lists them, and `renumber` is the only code that changes them all.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from chef.errors import Path
from chef.model.contents import Contents, Signature
from chef.model.tables import tables_of
from chef.model.tables.table import Moves, Table

Role = Literal["read", "write", "call"]


class Reference(NamedTuple):
    """Numbers that stand together in one field, and the way to replace them.

    They are graphs that are called, or tensors of `graph` that are read or written there.
    `owner` is the operator, tensor, graph or signature that has the field.
    """

    role: Role
    graph: int
    owner: object
    path: Path
    numbers: Sequence[int]
    replace: Callable[[Sequence[int]], None]


class References(NamedTuple):
    """What `fields` name is in use. Metadata `tables` only describe it, and go when it goes."""

    fields: Iterator[Reference]
    tables: list[Table]


def references(model: Contents) -> References:
    """The tables are read at once, and the fields as they are asked for."""
    return References(_fields(model), tables_of(model))


def renumber(model: Contents, found: References, moves: Moves) -> None:
    """Bring every number up to date, once the model's lists have been rearranged.

    `found` was taken while the tables still fitted the lists.
    """
    olds = {new: old for old, new in moves.graphs.items()}
    graphs_moved = any(new != old for new, old in olds.items())
    for field in found.fields if graphs_moved or moves.tensors else ():
        if field.role == "call":
            numbers = moves.graphs
        else:
            numbers = moves.tensors.get(olds.get(field.graph, -1), {})
        # A number that names nothing, such as -1 for an input that is left out, stays.
        if (renumbered := [numbers.get(n, n) for n in field.numbers]) != list(field.numbers):
            field.replace(renumbered)
    for table in found.tables:
        table.follow(moves, model)


def _fields(model: Contents) -> Iterator[Reference]:
    for number, graph in enumerate(model.graphs):
        here: Path = ("graphs", number)
        yield _field("write", number, graph, here, "inputs")
        yield _field("read", number, graph, here, "outputs")
        for position, operator in enumerate(graph.operators):
            path = (*here, "operators", position)
            yield _field("read", number, operator, path, "inputs")
            yield _field("write", number, operator, path, "outputs")
            if operator.intermediates:
                yield _field("write", number, operator, path, "intermediates")
            for table in ("options", "second_options"):
                options = getattr(operator, table)
                for name in options.graph_fields if options else ():
                    yield _field("call", number, operator, path, name, (table,))
        for index, tensor in enumerate(graph.tensors):
            for name in tensor.quant.scale_tensors() if tensor.quant is not None else ():
                path = (*here, "tensors", index, "quant")
                yield _field("read", number, tensor, path, name, ("quant", "details"))
    for position, signature in enumerate(model.signatures):
        path = ("signatures", position)
        # First, so that the tensors below are listed under the graph's new number.
        yield _field("call", signature.graph, signature, path, "graph")
        yield _pairs("write", signature, path, "inputs")
        yield _pairs("read", signature, path, "outputs")


def _field(
    role: Role, graph: int, owner: object, path: Path, name: str, way: tuple[str, ...] = ()
) -> Reference:
    """`way` leads from the owner to the object with the field, if that is another."""
    value = getattr(functools.reduce(getattr, way, owner), name)
    single = not isinstance(value, list | tuple)

    def replace(numbers: Sequence[int]) -> None:
        holder = owner
        for step in way:
            # Options and quantization may be shared with other parts, which must not change.
            setattr(holder, step, holder := getattr(holder, step).clone())
        setattr(holder, name, numbers[0] if single else type(value)(numbers))

    return Reference(role, graph, owner, (*path, name), (value,) if single else value, replace)


def _pairs(role: Role, signature: Signature, path: Path, side: str) -> Reference:
    pairs = getattr(signature, side)

    def replace(numbers: Sequence[int]) -> None:
        setattr(signature, side, [(name, n) for (name, _), n in zip(pairs, numbers)])

    numbers = [index for _, index in pairs]
    return Reference(role, signature.graph, signature, (*path, side), numbers, replace)
