"""The diagonals of matrices."""

import numpy as np

from chef.arrays import Array
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._moving import USUAL, WORDS, right_only_for
from chef.ops.definitions._simple import (
    FLOAT,
    INDICES,
    like_input,
    require_rank,
    require_shape,
    require_single,
    require_type,
    same_typed,
)
from chef.ops.drawing import Drawn, Flow, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import Operand, positions

_LITERT = right_only_for((*USUAL, "INT16", "UINT32"))


def _infer_matrix_diag(node: Node) -> Spec:
    require_rank(node.input(0), 1)
    shape = node.input(0).shape
    return like_input(node, (*shape, shape[-1]))


def _infer_matrix_set_diag(node: Node) -> Spec:
    matrices, diagonals = same_typed(node)
    require_rank(matrices, 2)
    require_shape(diagonals, (*matrices.shape[:-2], min(matrices.shape[-2:])), "the diagonals")
    return like_input(node)


def _set_diagonals(matrices: Array, diagonals: Array) -> Array:
    result, places = matrices.copy(), np.arange(diagonals.shape[-1])
    result[..., places, places] = diagonals
    return result


def _diagonal_matrices(diagonals: Array) -> Array:
    *batch, size = diagonals.shape
    result = np.zeros((*batch, size * size), diagonals.dtype)
    result[..., :: size + 1] = diagonals
    return result.reshape(*batch, size, size)


def _infer_band(node: Node) -> Spec:
    require_rank(node.input(0), 2)
    for count in same_typed(node, (1, 2)):
        require_type(count, INDICES, "each number of diagonals")
        require_single(count, "each number of diagonals")
    return like_input(node)


def _band(matrices: Array, below: Array, above: Array) -> Array:
    """A negative number of diagonals keeps them all."""
    lower = matrices if above.item() < 0 else np.tril(matrices, above.item())
    return lower if below.item() < 0 else np.triu(lower, -below.item())


DEFINITIONS = [
    Definition(
        "MATRIX_DIAG",
        _infer_matrix_diag,
        lambda _: _diagonal_matrices,
        WORDS,
        draw=ranked(1, 3)(drawing.alone),
        litert=_LITERT,
        exact=True,
    ),
    Definition(
        "MATRIX_SET_DIAG",
        _infer_matrix_set_diag,
        lambda _: _set_diagonals,
        WORDS,
        (Operand("matrices"), Operand("diagonals")),
        draw=ranked(2, 4)(lambda _, x: Drawn([x, Flow((*x.shape[:-2], min(x.shape[-2:])))])),
        litert=_LITERT,
        exact=True,
    ),
    Definition(
        "MatrixBandPart",
        _infer_band,
        lambda _: _band,
        (*FLOAT, "FLOAT16", "FLOAT64", *INDICES, "BOOL"),
        (
            Operand("matrices"),
            positions("diagonals below", lambda node: node.input(0).shape[-2]),
            positions("diagonals above", lambda node: node.input(0).shape[-1]),
        ),
        litert=None,
        custom_options=("T", "Tindex"),
        scratch=10,
        exact=True,
    ),
]
