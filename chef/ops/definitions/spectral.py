"""The Fourier transform, and the parts of complex numbers."""

from random import Random

import numpy as np

from chef.arrays import Shape
from chef.model.dtypes import TypeName
from chef.ops.definition import Definition
from chef.ops.definitions._elementwise import Function, elementwise, stored
from chef.ops.definitions._simple import FLOAT, require, require_rank, require_type, sizes
from chef.ops.drawing import Drawn, Flow, ints, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import (
    INPUT,
    Operand,
    Role,
)
from chef.ops.support import Kernel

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
    return lambda x, _: np.fft.rfft2(x.astype(np.float64), lengths).astype(np.complex64)


def _infer_part(node: Node) -> Spec:
    source = node.input(0)
    require_type(source, list(_PART_TYPES), "the input")
    return Spec(_PART_TYPES[source.type], source.shape)


def _part(name: str, function: Function) -> Definition:
    return elementwise(name, stored(function), tuple(map(str, _PART_TYPES)), infer=_infer_part)


def _draw_rfft2d(dice: Random, x: Flow) -> Drawn:
    return Drawn([x, ints([dice.choice((1, 2, 4)), dice.choice((2, 4, 8))])])


DEFINITIONS = [
    Definition(
        "RFFT2D",
        _infer_rfft2d,
        _prepare_rfft2d,
        FLOAT,
        (INPUT, Operand("lengths", Role.SHAPE)),
        draw=ranked(2)(_draw_rfft2d),
        scratch=48,
    ),
    _part("COMPLEX_ABS", np.abs),
    _part("REAL", np.real),
    _part("IMAG", np.imag),
]
