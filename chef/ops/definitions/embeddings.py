"""Looking rows up in a learned table."""

import math
from collections.abc import Iterator
from random import Random

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError, InvalidError, UnsupportedError
from chef.kernels.rows import row_combiner
from chef.model.dtypes import PACKED_BITS
from chef.ops.definition import Definition
from chef.ops.definitions._codings import along, is_asymmetric, scale_count, zero_points_of
from chef.ops.definitions._demands import input_types, output_types
from chef.ops.definitions._indices import (
    Places,
    draw_places,
    flat_places,
    in_range,
    index_shape,
    settled,
)
from chef.ops.definitions._moving import BYTES, MICRO_USUAL
from chef.ops.definitions._simple import (
    FLOAT,
    declared_type,
    dtype,
    like_input,
    outputs_if_deferred,
    require,
    require_rank,
    require_shape,
    require_type,
    sizes,
)
from chef.ops.drawing import Drawn, Flow, ints, ranked
from chef.ops.node import Node, Spec, once_a_node
from chef.ops.operands import Operand, Role, learned, positions
from chef.ops.support import Kernel, Objection, Support, misreads, refuses
from chef.ops.versioning import by_type

_QUANTIZED_TABLES = ("INT8", "UINT8", "INT4", "INT2")
_REAL_ROWS = (*FLOAT, "FLOAT16")


@once_a_node
def _row_numbers(node: Node) -> Places:
    count = node.input(1).shape[0]
    return settled(node, 0, lambda indices: in_range(indices, count))


def _infer_lookup(node: Node) -> Spec:
    indices, table = index_shape(node, 0), node.input(1)
    require_rank(node.input(0), 1, 1, "the indices")
    require_rank(table, 2, what="the table")
    _row_numbers(node)
    shape, packed = (*indices, *table.shape[1:]), table.type in PACKED_BITS
    result = declared_type(node, "FLOAT32" if packed else table.type)
    if table.type in _QUANTIZED_TABLES and result in _REAL_ROWS:
        return Spec(result, shape)
    return like_input(node, shape, 1)


def _is_hybrid(node: Node) -> bool:
    return node.output().type != node.input(1).type


def _block_scales(node: Node) -> Array:
    """For each row, a scale for each of its blocks."""
    table = node.input(1)
    assert table.quant is not None and table.quant.details is not None
    details, tensors = table.quant.details, node.graph.tensors
    if details.table != "BlockwiseQuantization" or len(table.shape) != 2:
        raise UnsupportedError(f"no kernel for {details.table} at rank {len(table.shape)}")
    (rows, length), block = table.shape, details.block_size
    scales = tensors[details.scales].data if 0 <= details.scales < len(tensors) else None
    if scales is None or block < 1 or length % block or scales.size * block != rows * length:
        problem = f"its table needs a constant scale for each {block} values of a row"
        raise InvalidError(problem, "bad-quantization")
    return np.asarray(scales).reshape(rows, -1, 1)


def _row_scales(table: Spec) -> Array:
    count = scale_count(table)
    if table.quant is None or count not in (1, table.shape[0]):
        problem = f"its table needs one scale, or one for each of {table.shape[0]} rows"
        raise InvalidError(f"{problem}, not {count}", "bad-quantization")
    if count > 1 and table.quant.quantized_dimension:
        raise InvalidError("its table's quantized_dimension must be 0", "bad-quantization")
    return np.broadcast_to(table.quant.scale, table.shape[0])[:, None, None]


def _prepare_lookup(node: Node) -> Kernel:
    table, output, numbers = node.input(1), node.output(), _row_numbers(node)
    if not _is_hybrid(node):
        return lambda ids, rows: rows.take(numbers(ids), 0)
    scales = _block_scales(node) if table.quant and table.quant.details else _row_scales(table)
    zeros = along(zero_points_of(table, "table"), Spec(table.type, scales.shape), 0)
    zeros, asymmetric = np.broadcast_to(zeros, (len(scales), 1, 1)), is_asymmetric(table)
    # As in every hybrid operator, a symmetric UINT8 table holds signed bytes.
    stored, result_type = dtype(table) if asymmetric else np.int8, dtype(output)

    def kernel(ids: Array, rows: Array) -> Array:
        chosen = rows.take(numbers(ids), 0).view(stored)
        values = chosen.reshape(len(ids), scales.shape[1], -1).astype(np.float32)
        if asymmetric:
            values -= zeros[ids]
        values *= scales[ids].astype(np.float32, copy=False)
        return values.reshape(output.shape).astype(result_type, copy=False)

    return kernel


def _symmetric_table(node: Node) -> Iterator[Objection]:
    quant = node.input(1).quant
    if quant is None or not _is_hybrid(node) or not is_asymmetric(node.input(1)):
        return
    first, found = quant.zero_point[0], quant.zero_point[quant.zero_point != 0][0]
    if first and node.output().type == "FLOAT32":
        yield refuses(node, "quantization", f"needs the zero point 0 for its table, not {first}")
    else:
        yield misreads(node, f"assumes the zero point 0 for its table, which has {found}")


def _litert_table(node: Node) -> Iterator[Objection]:
    table, hybrid = node.input(1), _is_hybrid(node)
    if table.quant and (details := table.quant.details):
        yield from input_types(1, "a blockwise table", "INT4", "INT2")(node)
        yield from output_types(*_REAL_ROWS)(node)
        if (type := node.graph.tensors[details.scales].type) != "FLOAT16":
            yield misreads(node, f"reads its table's scales as FLOAT16, though given {type}")
        holder = node.graph.tensors[details.zero_points] if details.zero_points > 0 else None
        if holder is not None and holder.data is not None and holder.data.any():
            yield misreads(node, "assumes the zero point 0 for every block of its table")
    elif scale_count(table) > 1 and not hybrid:
        rule = f"needs one scale for a table that gives {table.type}, not {scale_count(table)}"
        yield refuses(node, "quantization", rule)
    elif hybrid:
        _row_scales(table)
    length, in_a_byte = math.prod(table.shape[1:]), 8 // PACKED_BITS.get(table.type, 8)
    if length % in_a_byte:
        how = f"starts each {table.type} row at a whole byte, so it needs a multiple of {in_a_byte}"
        yield misreads(node, f"{how} values, not {length}")


def _micro_table(node: Node) -> Iterator[Objection]:
    table = node.input(1)
    if _is_hybrid(node) and ((table.quant and table.quant.details) or np.ptp(_row_scales(table))):
        yield misreads(node, "takes one scale for the whole table, which has several")


def _lookup_version(node: Node) -> int:
    return max(4 * (scale_count(node.input(1)) > 1), by_type(1, INT4=4, INT2=5)(node))


def _infer_sparse(node: Node) -> Spec:
    ids, places, _, weights, table = map(node.input, range(5))
    for spec, what in ((ids, "the indices"), (places, "the places"), (node.input(2), "the shape")):
        require_type(spec, ("INT32",), what)
    require_type(weights, FLOAT, "the weights")
    require_rank(ids, 1, 1, "the indices")
    require_rank(node.input(2), 1, 1, "the shape")
    require_rank(table, 2, what="the table")
    require(node.input(2).shape[0], "the shape must have a value")
    require_shape(places, (*ids.shape, *node.input(2).shape), "the places")
    require_shape(weights, ids.shape, "the weights")
    outputs_if_deferred(node, 2, "FLOAT32")
    return Spec("FLOAT32", (*sizes(node, 2, "the shape")[:-1], *table.shape[1:]))


def _prepare_sparse(node: Node) -> Kernel:
    shape, combiner = node.output().shape, node.options.combiner
    bags = shape[: node.input(2).shape[0] - 1]
    length = math.prod(shape[len(bags) :])
    node.settings.require_memory(48 * node.input(0).shape[0] * length)

    def kernel(ids: Array, places: Array, _shape: Array, weights: Array, table: Array) -> Array:
        owners = flat_places(places, bags)
        rows = table.reshape(-1, length).take(in_range(ids, len(table)), 0)
        rows *= weights[:, None]
        sums = row_combiner(np.add, 0, owners, (math.prod(bags), length))(rows)
        if combiner in ("MEAN", "SQRTN"):
            counts = np.bincount(owners, minlength=len(sums))
            if owners.size and np.count_nonzero(owners[1:] != owners[:-1]) >= (counts > 0).sum():
                raise ChefError("the places of each bag must follow one another")
            totals = (counts == 0).astype(np.float32)
            np.add.at(totals, owners, weights if combiner == "MEAN" else weights * weights)
            sums /= (totals if combiner == "MEAN" else np.sqrt(totals))[:, None]
        return sums.reshape(shape)

    return kernel


@ranked(2, 4)
def _draw_sparse(dice: Random, x: Flow) -> Drawn:
    ids, bags = draw_places(dice, x.shape[0]), dice.randint(1, x.shape[0])
    places = [[bag, n] for n, bag in enumerate(sorted(dice.choices(range(bags), k=len(ids))))]
    weights = np.array([dice.uniform(0.5, 2) for _ in ids], np.float32)
    options = {"combiner": dice.choice(("SUM", "MEAN", "SQRTN"))}
    return Drawn([ints(ids), ints(places), ints([bags, len(ids)]), weights, x], options)


def _rising_places(node: Node, _dice: Random) -> Array:
    places = np.zeros(node.input(1).shape, np.int32)
    places[:, -1] = range(len(places))
    return places


_INT32_INDICES = input_types(0, "the indices", "INT32")

DEFINITIONS = [
    Definition(
        "EMBEDDING_LOOKUP",
        _infer_lookup,
        _prepare_lookup,
        (*BYTES, "INT4", "INT2"),
        (positions("indices", lambda node: node.input(1).shape[0]), learned("table", 0)),
        main_input=1,
        version=_lookup_version,
        draw=ranked(2, 4)(lambda dice, x: Drawn([ints(draw_places(dice, x.shape[0])), x])),
        litert=Support(checks=(_INT32_INDICES, _symmetric_table, _litert_table)),
        micro=Support(
            MICRO_USUAL,
            (_INT32_INDICES, output_types(*MICRO_USUAL), _symmetric_table, _micro_table),
        ),
        exact=True,
    ),
    Definition(
        "EMBEDDING_LOOKUP_SPARSE",
        _infer_sparse,
        _prepare_sparse,
        FLOAT,
        (
            positions("indices", lambda node: node.input(4).shape[0]),
            Operand("places", Role.INDEX, example=_rising_places),
            Operand("shape", Role.SHAPE),
            Operand("weights", domain=lambda _: (0.25, 4)),
            learned("table"),
        ),
        main_input=4,
        draw=_draw_sparse,
        sized_late=True,
        exact=True,
    ),
]
