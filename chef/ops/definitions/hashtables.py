"""Tables from keys to values: resources that are filled once, and sorted constants."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np

from chef.arrays import Array, DType
from chef.errors import ChefError, InvalidError
from chef.model.dtypes import TypeName
from chef.ops.definition import ANY_TYPE, Definition
from chef.ops.definitions._moving import BYTES, CARRIED, input_rank
from chef.ops.definitions._simple import (
    dtype,
    like_input,
    require,
    require_rank,
    require_shape,
    require_type,
)
from chef.ops.drawing import Drawn, Flow, ints, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import Operand, Role
from chef.ops.support import Check, Kernel, Objection, Support, refuses

_ENTRY_TYPES = ("INT64", "STRING", "INT32", "FLOAT32")


@dataclass
class _Table:
    """`entries` is None until the first import. Later ones change nothing."""

    types: tuple[TypeName, TypeName]
    entries: dict[Any, Any] | None = None


def _infer_table(node: Node) -> Spec:
    return Spec("RESOURCE", (1,))


def _prepare_table(node: Node) -> Kernel:
    state, number, types = node.settings.shared.state, node.options.table_id, _stated_types(node)

    def create() -> Array:
        state.setdefault(("table", number), _Table(types))
        return np.array([number], np.int32)

    return create


def _stated_types(node: Node) -> tuple[TypeName, TypeName]:
    return node.options.key_dtype, node.options.value_dtype


def _operand_types(node: Node) -> tuple[TypeName, TypeName]:
    return node.input(1).type, node.input(2).type


def _table_of(node: Node, handle: Array) -> _Table:
    table: _Table | None = node.settings.shared.state.get(("table", handle.item()))
    if table is None:
        raise InvalidError("its first input is no table")
    if len(node.inputs) > 1 and table.types != _operand_types(node):
        held, given = (" to ".join(map(str, t)) for t in (table.types, _operand_types(node)))
        raise InvalidError(f"the table maps {held}, not {given}", "type-mismatch")
    return table


def _require_table(node: Node) -> None:
    require_type(node.input(0), ("RESOURCE",), "the table")


def _infer_import(node: Node) -> list[Spec]:
    _require_table(node)
    require_shape(node.input(2), node.input(1).shape, "the values, like the keys,")
    return []


def _prepare_import(node: Node) -> Kernel:
    def fill(handle: Array, keys: Array, values: Array) -> Sequence[Array]:
        table = _table_of(node, handle)
        if table.entries is None:
            # Backwards, since the first of two equal keys counts.
            table.entries = dict(zip(keys.ravel()[::-1].tolist(), values.ravel()[::-1].tolist()))
        return []

    return fill


def _infer_find(node: Node) -> Spec:
    _require_table(node)
    require(all(node.input(2).shape), "the default must have a value")
    return Spec(node.input(2).type, node.input(1).shape)


def _prepare_find(node: Node) -> Kernel:
    result_type: DType = dtype(node.output())

    def find(handle: Array, keys: Array, default: Array) -> Array:
        entries = _table_of(node, handle).entries
        if entries is None:
            raise InvalidError("reads a table that nothing has filled")
        found = map(entries.get, keys.ravel().tolist(), itertools.repeat(default.item(0)))
        return np.fromiter(found, result_type, keys.size).reshape(keys.shape)

    return find


def _infer_size(node: Node) -> Spec:
    _require_table(node)
    return Spec("INT64", (1,))


def _prepare_size(node: Node) -> Kernel:
    return lambda handle: np.array([len(_table_of(node, handle).entries or ())], np.int64)


def _between_words_and_numbers(stated: bool) -> Check:
    def check(node: Node) -> Iterator[Objection]:
        keys, values = _stated_types(node) if stated else _operand_types(node)
        if {keys, values} != {"INT64", "STRING"}:
            rule = f"maps STRING to INT64 or INT64 to STRING, not {keys} to {values}"
            yield refuses(node, "type", rule)

    return check


def _infer_lookup(node: Node) -> list[Spec]:
    for position, what in enumerate(("the keys to find", "the table's keys")):
        require_type(node.input(position), ("INT32",), what)
        require_rank(node.input(position), 1, 1, what)
    wanted, rows = node.input(0).shape, node.input(2)
    require_shape(rows, (*node.input(1).shape, *rows.shape[1:]), "the rows")
    require(rows.shape[0], "the table must have a row")
    return [like_input(node, (*wanted, *rows.shape[1:]), 2), Spec("UINT8", wanted)]


def _lookup(wanted: Array, keys: Array, rows: Array) -> list[Array]:
    """Each key's row, or zeros; and whether it was found."""
    if (keys[1:] <= keys[:-1]).any():
        raise ChefError("the table's keys must rise, since runtimes search them by halves")
    places = keys.searchsorted(wanted)
    hits = keys.take(places, mode="clip") == wanted
    result = rows.take(places, 0, mode="clip")
    result[~hits] = b"" if rows.dtype == object else 0
    return [result, hits.view(np.uint8)]


def _vector_of_strings(node: Node) -> Iterator[Objection]:
    if node.input(2).type == "STRING":
        yield from input_rank(2, "rows of strings", 1)(node)


@ranked(1, 4)
def _draw_lookup(dice: Random, x: Flow) -> Drawn:
    choices = range(2 * x.shape[0])
    wanted = dice.choices(choices, k=dice.randint(1, x.shape[0] + 2))
    return Drawn([ints(wanted), ints(sorted(dice.sample(choices, x.shape[0]))), x], outputs=2)


def _known_keys(node: Node, dice: Random) -> Array:
    """Mostly keys that the model stores for some table, so that not only the default comes out."""
    keys = node.input(1)
    stored = [
        graph.tensors[operator.inputs[1]]
        for graph in node.model.graphs
        for operator in graph.operators
        if operator.type == "HASHTABLE_IMPORT"
    ]
    known = [
        key for t in stored if t.type == keys.type and t.data is not None for key in t.data.flat
    ]
    return _mostly(known, b"unknown" if keys.type == "STRING" else -1, keys, dice)


def _stored_keys(node: Node, dice: Random) -> Array:
    known = node.value(1).tolist() if node.input(1).load else _rising(node, dice)
    return _mostly(known, -1, node.input(0), dice)


def _mostly(known: list[Any], other: object, spec: Spec, dice: Random) -> Array:
    count = math.prod(spec.shape)
    chosen = [dice.choice(known) if known and dice.random() < 0.8 else other for _ in range(count)]
    return np.array(chosen, dtype(spec))


def _rising(node: Node, _dice: Random) -> list[int]:
    return list(range(node.input(1).shape[0]))


_TABLE = Operand("table", Role.SETTING)
_LITERT_ENTRIES = Support(ANY_TYPE, (_between_words_and_numbers(stated=False),))

DEFINITIONS = [
    Definition(
        "HASHTABLE",
        _infer_table,
        _prepare_table,
        ANY_TYPE,
        (),
        litert=Support(checks=(_between_words_and_numbers(stated=True),)),
        stateful=True,
        exact=True,
    ),
    Definition(
        "HASHTABLE_IMPORT",
        _infer_import,
        _prepare_import,
        _ENTRY_TYPES,
        (_TABLE, Operand("keys"), Operand("values")),
        outputs=0,
        main_input=1,
        litert=_LITERT_ENTRIES,
        stateful=True,
        exact=True,
    ),
    Definition(
        "HASHTABLE_FIND",
        _infer_find,
        _prepare_find,
        _ENTRY_TYPES,
        (_TABLE, Operand("keys", example=_known_keys), Operand("default", Role.SETTING)),
        main_input=1,
        litert=_LITERT_ENTRIES,
        stateful=True,
        exact=True,
    ),
    Definition("HASHTABLE_SIZE", _infer_size, _prepare_size, ANY_TYPE, (_TABLE,), stateful=True),
    Definition(
        "HASHTABLE_LOOKUP",
        _infer_lookup,
        lambda _: _lookup,
        CARRIED,
        (
            Operand("keys to find", Role.INDEX, example=_stored_keys),
            Operand("keys", Role.INDEX, example=_rising),
            Operand("rows"),
        ),
        outputs=2,
        main_input=2,
        draw=_draw_lookup,
        litert=Support((*BYTES, "STRING"), (_vector_of_strings,)),
        scratch=10,
        exact=True,
    ),
]
