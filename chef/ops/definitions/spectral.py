"""The Fourier transform, and the parts of complex numbers."""

import math
from collections.abc import Iterator
from random import Random

import numpy as np

from chef.arrays import Array, Shape
from chef.model.dtypes import TypeName
from chef.ops.definition import Definition
from chef.ops.definitions._demands import input_types
from chef.ops.definitions._elementwise import Function, elementwise, stored
from chef.ops.definitions._moving import input_rank
from chef.ops.definitions._simple import (
    FLOAT,
    outputs_if_deferred,
    require,
    require_rank,
    require_type,
    sizes,
)
from chef.ops.drawing import Drawn, Flow, ints, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import INPUT, sizing
from chef.ops.support import Kernel, Objection, Support, misreads, refuses

_VALUES_AT_ONCE = 1 << 14
_PART_TYPES: dict[TypeName, str] = {"COMPLEX64": "FLOAT32", "COMPLEX128": "FLOAT64"}


def _lengths(node: Node) -> Shape:
    lengths = sizes(node, 1, "the transform's lengths", 2)
    require(all(lengths), f"the transform's lengths must be positive: {list(lengths)}")
    return lengths


def _infer_rfft2d(node: Node) -> Spec:
    require_rank(node.input(0), 2)
    outputs_if_deferred(node, 1, "COMPLEX64")
    height, width = _lengths(node)
    return Spec("COMPLEX64", (*node.input(0).shape[:-2], height, width // 2 + 1))


def _prepare_rfft2d(node: Node) -> Kernel:
    (height, width), shape = _lengths(node), node.output().shape
    step = max(_VALUES_AT_ONCE // (height * width), 1)

    def kernel(x: Array, _lengths: Array) -> Array:
        images = x.reshape(math.prod(x.shape[:-2]), *x.shape[-2:])[:, :height, :width]
        result = np.empty((len(images), *shape[-2:]), np.complex64)
        # NumPy transforms several lines at once only if it need not pad them itself.
        padded = np.zeros((min(step, len(images)), height, width))
        for start in range(0, len(images), step):
            given = images[start : start + step]
            padded[: len(given), : given.shape[1], : given.shape[2]] = given
            rows = np.fft.rfft(padded[: len(given)])
            result[start : start + step] = np.fft.fft(rows, axis=1) if height > 1 else rows
        return result.reshape(shape)

    return kernel


def _powers_of_two(node: Node) -> Iterator[Objection]:
    lengths = list(_lengths(node)) if node.input(1).load else [1, 2]
    if any(n & n - 1 for n in lengths):
        yield refuses(node, "operands", f"needs lengths that are powers of two, not {lengths}")
    elif lengths[1] == 1 < lengths[0]:
        yield misreads(node, "does not transform the columns of a width of 1; 2 would fit")


def _infer_part(node: Node) -> Spec:
    source = node.input(0)
    require_type(source, list(_PART_TYPES), "the input")
    return Spec(_PART_TYPES[source.type], source.shape)


def _part(name: str, function: Function) -> Definition:
    return elementwise(name, stored(function), tuple(map(str, _PART_TYPES)), infer=_infer_part)


def _near_lengths(dice: Random, shape: Shape) -> list[int]:
    """A power of two just below or just above each of the last two sizes."""
    return [1 << max(size.bit_length() - dice.randint(0, 1), 1) for size in shape[-2:]]


def _fitting_lengths(node: Node, dice: Random) -> list[int]:
    return _near_lengths(dice, node.input(0).shape)


def _draw_rfft2d(dice: Random, x: Flow) -> Drawn:
    return Drawn([x, ints(_near_lengths(dice, x.shape))])


DEFINITIONS = [
    Definition(
        "RFFT2D",
        _infer_rfft2d,
        _prepare_rfft2d,
        FLOAT,
        (INPUT, sizing("lengths", _fitting_lengths)),
        draw=ranked(2)(_draw_rfft2d),
        litert=Support(
            checks=(
                input_types(1, "the lengths", "INT32"),
                input_rank(1, "the lengths", 1),
                _powers_of_two,
            )
        ),
        scratch=48,
    ),
    _part("COMPLEX_ABS", np.abs),
    _part("REAL", np.real),
    _part("IMAG", np.imag),
]
