"""Comparisons, logic, and choosing between two operands."""

import math

import numpy as np

from chef.arrays import Array
from chef.kernels.numerics.quantized_elementwise import comparable
from chef.kernels.numerics.tables import tabulated
from chef.ops.definitions._elementwise import Function, broadcast_output, plain
from chef.ops.definitions._simple import (
    MOVABLE,
    NUMBERS,
    affine,
    broadcast,
    is_quantized,
    like_input,
    require,
    require_shape,
    require_type,
    rule,
    same_typed,
)
from chef.ops.node import Node, Spec
from chef.ops.registry import Kernel, Rule


def _infer_comparison(node: Node) -> Spec:
    return Spec("BOOL", broadcast_output(node).shape)


def _comparison(compare: Function) -> Rule:
    equality = compare in (np.equal, np.not_equal)

    def prepare(node: Node) -> Kernel:
        # LiteRT orders int16 by the stored values, whatever their scales.
        if not is_quantized(node.input(0)) or (node.input(0).type == "INT16" and not equality):
            return plain(node, compare)
        a, b = _comparable(node.input(0)), _comparable(node.input(1))
        return plain(node, lambda x, y: compare(a(x), b(y)))

    types = (*NUMBERS, "FLOAT16")
    return rule(_infer_comparison, prepare, (*types, "BOOL", "STRING") if equality else types, 2)


def _comparable(spec: Spec) -> Function:
    source = affine(spec)

    def convert(x: Array) -> Array:
        return comparable(x.astype(np.int64) - source.zero_point, source)

    return tabulated(convert, [source.dtype], math.prod(spec.shape))


def _infer_logical(node: Node) -> Spec:
    require_type(node.input(0), ("BOOL",), "input 0")
    return broadcast_output(node)


def _logical(function: Function, inputs: int) -> Rule:
    return rule(_infer_logical, lambda node: plain(node, function), ("BOOL",), inputs)


def _infer_select_v2(node: Node) -> Spec:
    require_type(node.input(0), ("BOOL",), "the condition")
    a, b = same_typed(node, (1, 2))
    return like_input(node, broadcast(node.input(0).shape, a.shape, b.shape), 1)


def _infer_select(node: Node) -> Spec:
    require_type(node.input(0), ("BOOL",), "the condition")
    condition, (a, b) = node.input(0).shape, same_typed(node, (1, 2))
    if all(math.prod(shape) == 1 for shape in (condition, a.shape, b.shape)):
        # Scalars and one-element tensors mix freely, and the output stays as declared.
        declared = node.outputs[0]
        if declared is not None and math.prod(declared.shape) == 1:
            return like_input(node, declared.shape, 1)
    else:
        require_shape(b, a.shape, "input 2, like input 1,")
        problem = f"a condition of shape {list(condition)} cannot select from {list(a.shape)}"
        require(condition in (a.shape, a.shape[:1], ()), problem)
    return like_input(node, position=1)


def _prepare_select(node: Node) -> Kernel:
    """A condition of lower rank chooses whole rows."""
    shape, rows = node.output().shape, node.input(0).shape
    rows += (1,) * (len(shape) - len(rows))

    def kernel(condition: Array, a: Array, b: Array) -> Array:
        return np.where(condition.reshape(rows), a, b).reshape(shape)

    return kernel


RULES = {
    "EQUAL": _comparison(np.equal),
    "NOT_EQUAL": _comparison(np.not_equal),
    "LESS": _comparison(np.less),
    "LESS_EQUAL": _comparison(np.less_equal),
    "GREATER": _comparison(np.greater),
    "GREATER_EQUAL": _comparison(np.greater_equal),
    "LOGICAL_AND": _logical(np.logical_and, 2),
    "LOGICAL_OR": _logical(np.logical_or, 2),
    "LOGICAL_NOT": _logical(np.logical_not, 1),
    "SELECT": rule(_infer_select, _prepare_select, MOVABLE, 3, main_input=1),
    "SELECT_V2": rule(_infer_select_v2, lambda _: np.where, MOVABLE, 3, main_input=1),
}
