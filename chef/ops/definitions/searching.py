"""Finding the greatest, the true and the distinct values."""

from random import Random

import numpy as np

from chef.arrays import Array
from chef.ops.definition import Definition
from chef.ops.definitions._simple import (
    FLOAT,
    INDICES,
    NUMBERS,
    declared_type,
    dtype,
    like_input,
    require,
    require_rank,
    require_supported,
    require_type,
    sizes,
)
from chef.ops.drawing import Drawn, Flow, ints, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import (
    INPUT,
    Operand,
    Role,
)
from chef.ops.specification import KEPT
from chef.ops.support import Kernel
from chef.ops.versioning import by_type, first

_CONDITIONS = ("BOOL", *FLOAT, "INT8", "UINT8", *INDICES, "UINT32")


def _infer_top_k(node: Node) -> list[Spec]:
    require_rank(node.input(0), 1)
    *rows, length = node.input(0).shape
    (count,) = sizes(node, 1, "k", 1)
    require(count <= length, f"k is {count}, but the last axis has only {length} values")
    positions = Spec(declared_type(node, "INT32", 1), (*rows, count))
    require_type(positions, (*INDICES, "INT16"), "output 1")
    return [like_input(node, positions.shape), positions]


def _prepare_top_k(node: Node) -> Kernel:
    count, index_type = node.output().shape[-1], dtype(node.output(1))

    def kernel(x: Array, _k: Array) -> list[Array]:
        # Of equal values the earlier comes first. Unlike negation, ~ cannot overflow.
        order = np.argsort(-x if x.dtype.kind == "f" else ~x, kind="stable")[..., :count]
        return [np.take_along_axis(x, order, -1), order.astype(index_type)]

    return kernel


def _infer_where(node: Node) -> Spec:
    require_supported(node.input(0), _CONDITIONS)
    shape = node.input(0).shape
    return Spec("INT64", (int(np.count_nonzero(node.value(0))) if all(shape) else 0, len(shape)))


def _unique(x: Array) -> tuple[Array, Array]:
    """The distinct values in order of appearance, and each input's place among them."""
    _, firsts, places = np.unique(x, return_index=True, return_inverse=True)
    return x[np.sort(firsts)], firsts.argsort().argsort()[places]


def _infer_unique(node: Node) -> list[Spec]:
    source = node.input(0)
    require_rank(source, 1, 1)
    require_supported(source, NUMBERS)
    places = Spec(node.options.idx_out_type, source.shape)
    require_type(places, INDICES, "the option idx_out_type")
    count = np.unique(node.value(0)).size if all(source.shape) else 0
    return [like_input(node, (count,)), places]


def _prepare_unique(node: Node) -> Kernel:
    index_type = dtype(node.output(1))

    def kernel(x: Array) -> list[Array]:
        values, places = _unique(x)
        return [values, places.astype(index_type)]

    return kernel


def _infer_bucketize(node: Node) -> Spec:
    boundaries = list(node.options.boundaries or ())
    require(boundaries == sorted(boundaries), "the boundaries must be in order")
    return Spec("INT32", node.input(0).shape)


def _prepare_bucketize(node: Node) -> Kernel:
    boundaries = np.array(node.options.boundaries or (), np.float32)
    return lambda x: np.asarray(np.searchsorted(boundaries, x, "right"), np.int32)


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
        scratch=24,
    ),
    Definition(
        "WHERE",
        _infer_where,
        lambda _: lambda x: np.argwhere(x).astype(np.int64),
        _CONDITIONS,
        version=by_type(BOOL=1, otherwise=2),
        scratch=16,
    ),
    Definition("UNIQUE", _infer_unique, _prepare_unique, NUMBERS, outputs=2, scratch=56),
    Definition(
        "BUCKETIZE",
        _infer_bucketize,
        _prepare_bucketize,
        (*FLOAT, "FLOAT64", *INDICES),
        draw=_draw_bucketize,
        scratch=16,
    ),
]
