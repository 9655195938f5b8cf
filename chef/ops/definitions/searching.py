"""Finding the greatest, the true and the distinct values."""

import math
from collections.abc import Iterator
from random import Random

import numpy as np

from chef.arrays import Array
from chef.kernels.scans import greatest
from chef.ops.definition import Definition
from chef.ops.definitions._demands import input_types, ranks
from chef.ops.definitions._simple import (
    FLOAT,
    INDICES,
    NUMBERS,
    declared_type,
    dtype,
    like_input,
    outputs_if_deferred,
    require,
    require_rank,
    require_supported,
    require_type,
    sizes,
)
from chef.ops.drawing import Drawn, Flow, ints, ranked
from chef.ops.node import Node, Spec, once_a_node
from chef.ops.operands import INPUT, Operand, Role
from chef.ops.specification import KEPT
from chef.ops.support import Kernel, Objection, Support, refuses
from chef.ops.versioning import by_type, first

_CONDITIONS = ("BOOL", *FLOAT, "INT8", "UINT8", *INDICES, "UINT32")


def _infer_top_k(node: Node) -> list[Spec]:
    require_rank(node.input(0), 1)
    *rows, length = node.input(0).shape
    declared = declared_type(node, "INT32", 1)
    index_type = declared if declared in ("INT16", "INT64") else "INT32"
    outputs_if_deferred(node, 1, node.input(0).type, index_type)
    problem = f"INT16 cannot number the {length} values of the last axis"
    require(index_type != "INT16" or length < 2**15, problem)
    (count,) = sizes(node, 1, "k", 1)
    require(count <= length, f"k is {count}, but the last axis has only {length} values")
    return [like_input(node, (*rows, count)), Spec(index_type, (*rows, count))]


def _prepare_top_k(node: Node) -> Kernel:
    shape, index_type, length = node.output().shape, dtype(node.output(1)), node.input(0).shape[-1]
    starts = np.arange(0, math.prod(node.input(0).shape), length).repeat(shape[-1]).reshape(shape)

    def kernel(x: Array, _k: Array) -> list[Array]:
        columns = greatest(x.reshape(-1, length), shape[-1]).reshape(shape)
        return [x.take(starts + columns), columns.astype(index_type)]

    return kernel


def _narrow_positions(node: Node) -> Iterator[Objection]:
    if node.output(1).type == "INT64":
        yield refuses(node, "type", "gives INT32 or INT16 as output 1, not INT64")


def _infer_where(node: Node) -> Spec:
    require_supported(node.input(0), _CONDITIONS)
    outputs_if_deferred(node, 0, "INT64")
    shape = node.input(0).shape
    return Spec("INT64", (int(np.count_nonzero(node.value(0))) if all(shape) else 0, len(shape)))


def _where(x: Array) -> Array:
    places = np.flatnonzero(x if x.dtype == bool else x != 0)
    result = np.empty((len(places), x.ndim), np.int64)
    for axis in reversed(range(x.ndim)):
        rest = places // x.shape[axis]
        result[:, axis], places = places - rest * x.shape[axis], rest
    return result


@once_a_node
def _distinct(node: Node) -> tuple[Array, Array]:
    """The distinct values in order of appearance, and each input's place among them."""
    x = node.value(0) if all(node.input(0).shape) else np.empty(0, dtype(node.input(0)))
    values, places = np.unique(x, return_inverse=True)
    firsts = np.empty(len(values), np.intp)
    firsts[places[::-1]] = np.arange(len(x))[::-1]
    return x[np.sort(firsts)], firsts.argsort().argsort()[places]


def _infer_unique(node: Node) -> list[Spec]:
    source = node.input(0)
    require_rank(source, 1, 1)
    require_supported(source, NUMBERS)
    places = Spec(node.options.idx_out_type, source.shape)
    require_type(places, INDICES, "the option idx_out_type")
    outputs_if_deferred(node, 0, source.type, places.type)
    return [like_input(node, _distinct(node)[0].shape), places]


def _prepare_unique(node: Node) -> Kernel:
    (values, places), index_type = _distinct(node), dtype(node.output(1))
    return lambda _: [values.copy(), places.astype(index_type)]


def _has_options(node: Node) -> Iterator[Objection]:
    if node.operator.options is not node.options:
        yield refuses(node, "options", "needs its options, with an idx_out_type")


def _infer_bucketize(node: Node) -> Spec:
    boundaries = list(node.options.boundaries or ())
    require(boundaries == sorted(boundaries), "the boundaries must be in order")
    return Spec("INT32", node.input(0).shape)


def _prepare_bucketize(node: Node) -> Kernel:
    boundaries = np.array(node.options.boundaries or (), np.float32)
    # C compares an integer with a float32 as two of those.
    real = np.float64 if node.input(0).type == "FLOAT64" else np.float32
    return lambda x: np.asarray(
        boundaries.searchsorted(x.astype(real, copy=False), "right"), np.int32
    )


def _top_k_version(node: Node) -> int:
    types = node.input(0).type, node.input(1).type, node.output(1).type
    return first(("INT16" in types, 3), (types[0] == "INT8", 2))


def _draw_bucketize(dice: Random, x: Flow) -> Drawn:
    return Drawn([x], {"boundaries": [n / 4 for n in sorted(dice.sample(range(-6, 7), 3))]})


DEFINITIONS = [
    Definition(
        "TOPK_V2",
        _infer_top_k,
        _prepare_top_k,
        NUMBERS,
        (INPUT, Operand("k", Role.SHAPE)),
        outputs=2,
        quantizing=KEPT,
        version=_top_k_version,
        draw=ranked(1, 5)(
            lambda dice, x: Drawn([x, ints(dice.randint(1, x.shape[-1]))], outputs=2)
        ),
        litert=Support(checks=(input_types(1, "k", "INT32", "INT16"), _narrow_positions)),
        jumps=True,
        scratch=56,
    ),
    Definition(
        "WHERE",
        _infer_where,
        lambda _: _where,
        _CONDITIONS,
        version=by_type(BOOL=1, otherwise=2),
        litert=Support(checks=(ranks(1),)),
        scratch=16,
    ),
    Definition(
        "UNIQUE",
        _infer_unique,
        _prepare_unique,
        NUMBERS,
        outputs=2,
        litert=Support(checks=(_has_options,)),
        scratch=56,
    ),
    Definition(
        "BUCKETIZE",
        _infer_bucketize,
        _prepare_bucketize,
        (*FLOAT, "FLOAT64", *INDICES),
        draw=_draw_bucketize,
        scratch=16,
    ),
]
