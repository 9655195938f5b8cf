"""StableHLO's operators on two tensors of one shape. They know nothing of scales, and wrap."""

from random import Random
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError
from chef.ops.definition import Definition
from chef.ops.definitions._elementwise import Function, stored
from chef.ops.definitions._simple import like_input, require_shape, same_typed
from chef.ops.definitions._stablehlo import STABLEHLO_BITS, STABLEHLO_NUMBERS
from chef.ops.drawing import Drawn, Flow
from chef.ops.node import Node, Spec
from chef.ops.operands import BINARY, INPUT, Operand

_SIGNED = ("INT8", "INT16", "INT32")


def _infer(node: Node) -> Spec:
    first, second = same_typed(node)
    require_shape(second, first.shape, "input 1, like input 0,")
    return like_input(node)


def _first_unless(beaten: np.ufunc, ignoring_nan: np.ufunc) -> Function:
    """As C++ chooses: a NaN in the first input stays, and one in the second is passed over."""
    return lambda a, b: beaten(a, ignoring_nan(a, b) if a.dtype.kind == "f" else b)


def _shift_left(x: Array, bits: Array) -> Array:
    # C widens to 32 bits, and defines no other shift.
    if bits.size and not 0 <= bits.min() <= bits.max() < 32:
        wrong = bits.min() if bits.min() < 0 else bits.max()
        raise ChefError(f"a shift by {wrong} is undefined; it must be from 0 to 31")
    return np.asarray(x << bits)


def _draw(_dice: Random, x: Flow) -> Drawn:
    return Drawn([x, Flow(x.shape)])


def _binary(name: str, function: Function, types: tuple[str, ...], **others: Any) -> Definition:
    usual: dict[str, Any] = {"inputs": BINARY, "draw": _draw, "exact": True}
    return Definition(name, _infer, stored(function), types, **usual | others)


DEFINITIONS = [
    _binary("STABLEHLO_ADD", np.add, STABLEHLO_NUMBERS),
    _binary("STABLEHLO_MULTIPLY", np.multiply, STABLEHLO_NUMBERS),
    _binary("STABLEHLO_MAXIMUM", _first_unless(np.maximum, np.fmax), STABLEHLO_NUMBERS),
    _binary("STABLEHLO_MINIMUM", _first_unless(np.minimum, np.fmin), STABLEHLO_NUMBERS),
    _binary("STABLEHLO_AND", np.bitwise_and, STABLEHLO_BITS),
    _binary(
        "STABLEHLO_SHIFT_LEFT",
        _shift_left,
        _SIGNED,
        inputs=(INPUT, Operand("shift", domain=lambda _: (0, 7))),
    ),
]
