"""The Fourier transform, and the parts of complex numbers."""

import numpy as np

from chef.arrays import Shape
from chef.model.dtypes import TypeName
from chef.ops.definitions._elementwise import Function, plain
from chef.ops.definitions._simple import FLOAT, require, require_rank, require_type, rule, sizes
from chef.ops.node import Node, Spec
from chef.ops.registry import Kernel, Rule

_PART_TYPES: dict[TypeName, str] = {"COMPLEX64": "FLOAT32", "COMPLEX128": "FLOAT64"}


def _lengths(node: Node) -> Shape:
    lengths = sizes(node, 1, "the transform's lengths", 2)
    require(all(lengths), f"the transform's lengths must be positive: {list(lengths)}")
    return lengths


def _infer_rfft2d(node: Node) -> Spec:
    require_rank(node.input(0), 2)
    height, width = _lengths(node)
    return Spec("COMPLEX64", (*node.input(0).shape[:-2], height, width // 2 + 1))


def _prepare_rfft2d(node: Node) -> Kernel:
    lengths = _lengths(node)
    return plain(node, lambda x, _: np.fft.rfft2(x.astype(np.float64), lengths))


def _infer_part(node: Node) -> Spec:
    source = node.input(0)
    require_type(source, list(_PART_TYPES), "the input")
    return Spec(_PART_TYPES[source.type], source.shape)


def _part(function: Function) -> Rule:
    return rule(_infer_part, lambda node: plain(node, function), tuple(map(str, _PART_TYPES)))


RULES = {
    "RFFT2D": rule(_infer_rfft2d, _prepare_rfft2d, FLOAT, 2),
    "COMPLEX_ABS": _part(np.abs),
    "REAL": _part(np.real),
    "IMAG": _part(np.imag),
}
