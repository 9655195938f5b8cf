"""StableHLO's padding between values, and its reductions over sliding windows."""

import math
from collections.abc import Callable, Iterator, Sequence
from random import Random

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError
from chef.kernels.spreading import Spread, Window, reduce_windows, spread, spread_shape
from chef.ops.definition import Definition
from chef.ops.definitions._demands import constant_input, input_types, ranks
from chef.ops.definitions._moving import BYTES, CARRIED, input_rank
from chef.ops.definitions._simple import (
    FLOAT,
    dtype,
    integers,
    keeping_type,
    like_input,
    require,
    require_single,
    same_typed,
)
from chef.ops.definitions._stablehlo import (
    BODIES,
    STABLEHLO_NUMBERS,
    body_among,
    body_function,
    body_of,
)
from chef.ops.drawing import Drawn, Flow, ints, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import INPUT, Operand, Role
from chef.ops.specification import KEPT
from chef.ops.support import Kernel, Objection, Support, misreads, refuses

_FUNCTIONS: dict[str, np.ufunc] = {
    "ADD": np.add,
    "MUL": np.multiply,
    "MINIMUM": np.minimum,
    "MAXIMUM": np.maximum,
    "ALL": np.logical_and,
    "ANY": np.logical_or,
}
_WINDOW_INPUTS = {2: "the window's shape", 3: "the strides", 4: "the dilations"}
_LITERT_REDUCED = (*FLOAT, "FLOAT64", "INT8", "UINT8", "INT16", "INT32", "INT64", "BOOL")


def _at_least(least: int, values: Sequence[int], what: str) -> Sequence[int]:
    require(min(values, default=least) >= least, f"{what} must be {least} or more: {list(values)}")
    return values


def _listed(node: Node, option: str, default: int | None = None, each: int = 1) -> Sequence[int]:
    """An option with so many values for each axis. One with a default may be left out."""
    count, values = each * len(node.input(0).shape), getattr(node.options, option) or ()
    if default is not None and not values:
        return [default] * count
    require(len(values) == count, f"{option} must have {count} value(s), not {len(values)}")
    return values


def _spread_output(node: Node, fill: int, spreads: Sequence[Spread]) -> Spec:
    require_single(same_typed(node, (0, fill))[1], f"input {fill}")
    shape = spread_shape(node.input(0).shape, spreads)
    require(min(shape, default=0) >= 0, f"the padding leaves the shape {list(shape)}")
    return like_input(node, shape)


def _dilations(node: Node) -> list[Spread]:
    steps = integers(node, 1, "the dilations", len(node.input(0).shape))
    return [*map(Spread, _at_least(1, steps, "the dilations"))]


def _prepare_dilate(node: Node) -> Kernel:
    spreads = _dilations(node)
    return lambda x, _, fill: spread(x, spreads, fill)


def _paddings(node: Node) -> list[Spread]:
    gaps = _at_least(0, _listed(node, "interior_padding"), "interior_padding")
    margins = (_listed(node, f"edge_padding_{end}") for end in ("low", "high"))
    return [*map(Spread, [gap + 1 for gap in gaps], *margins)]


def _prepare_pad(node: Node) -> Kernel:
    spreads = _paddings(node)
    return lambda x, fill: spread(x, spreads, fill)


def _empty_everywhere(node: Node) -> Iterator[Objection]:
    if any(shape := node.output().shape) and not all(shape):
        yield misreads(node, f"makes every size 0 where the padding leaves {list(shape)}")


def _stated_windows(node: Node) -> tuple[list[Spread], list[Window]]:
    def positive(option: str, default: int | None = 1) -> Sequence[int]:
        return _at_least(1, _listed(node, option, default), option)

    margins, lengths = _listed(node, "padding", 0, 2), positive("window_dimensions", None)
    spreads = map(Spread, positive("base_dilations"), margins[::2], margins[1::2])
    windows = map(Window, lengths, positive("window_strides"), positive("window_dilations"))
    body_of(node)
    return [*spreads], [*windows]


def _given_windows(node: Node) -> tuple[list[Spread], list[Window]]:
    if node.options.reduce_function not in _FUNCTIONS:
        raise InvalidError(f"reduce_function must be one of {', '.join(_FUNCTIONS)}")
    rank = len(node.input(0).shape)
    values = (_at_least(1, integers(node, n, w, rank), w) for n, w in _WINDOW_INPUTS.items())
    return [Spread()] * rank, [*map(Window, *values)]


_Geometry = Callable[[Node], tuple[list[Spread], list[Window]]]


def _infer_reduction(node: Node, geometry: _Geometry) -> Spec:
    spreads, windows = geometry(node)
    padded = _spread_output(node, 1, spreads).shape
    return like_input(node, [window.count(size) for window, size in zip(windows, padded)])


def _prepare_reduction(node: Node, geometry: _Geometry, combine: np.ufunc) -> Kernel:
    spreads, windows = geometry(node)
    padded = spread_shape(node.input(0).shape, spreads)
    node.settings.require_memory(3 * math.prod(padded) * dtype(node.input(0)).itemsize)

    def kernel(x: Array, start: Array, *_: Array) -> Array:
        return reduce_windows(spread(x, spreads, start), windows, start, combine)

    return kernel


def _padded_to_something(node: Node) -> Iterator[Objection]:
    spreads, _ = _stated_windows(node)
    shape = spread_shape(node.input(0).shape, spreads)
    if any(s.before or s.after for s in spreads) and not all(shape):
        yield refuses(node, "shape", f"needs a value left after padding, not {list(shape)}")


def _truths_stay_truths(node: Node) -> Iterator[Objection]:
    if node.input(0).type == "BOOL" and node.options.reduce_function == "ADD":
        yield misreads(node, "adds BOOL as bytes, which later operators misread; ANY would fit")


def _fill(dice: Random) -> Array:
    return np.array(dice.choice((0, 0, 1)), np.float32)


@ranked(1, 4)
def _draw_dilate(dice: Random, x: Flow) -> Drawn:
    return Drawn([x, ints([dice.choice((1, 1, 2, 3)) for _ in x.shape]), _fill(dice)])


@ranked(1, 4)
def _draw_pad(dice: Random, x: Flow) -> Drawn:
    options = {
        "edge_padding_low": [dice.randint(-min(size - 1, 2), 2) for size in x.shape],
        "edge_padding_high": [dice.randint(0, 2) for _ in x.shape],
        "interior_padding": [dice.choice((0, 0, 1)) for _ in x.shape],
    }
    return Drawn([x, _fill(dice)], options)


@ranked(1, 4)
def _draw_reduction(dice: Random, x: Flow) -> Drawn:
    lengths = [dice.randint(1, min(size, 3)) for size in x.shape]
    strides = [dice.randint(1, 2) for _ in x.shape]
    dilations = [dice.randint(1, 1 + (2 * n <= size)) for n, size in zip(lengths, x.shape)]
    window = [np.array(values, np.int64) for values in (lengths, strides, dilations)]
    function = dice.choice(("ADD", "MINIMUM", "MAXIMUM"))
    return Drawn([x, _fill(dice), *window], {"reduce_function": function})


_FILL, _START = Operand("fill value", Role.SETTING), Operand("initial value", Role.SETTING)

DEFINITIONS = [
    Definition(
        "DILATE",
        keeping_type(lambda node: _spread_output(node, 2, _dilations(node))),
        _prepare_dilate,
        CARRIED,
        (INPUT, Operand("dilations", Role.SHAPE), _FILL),
        quantizing=KEPT,
        draw=_draw_dilate,
        litert=Support(
            BYTES,
            (ranks(1), input_types(1, "the dilations", "INT32"), input_rank(1, "the dilations", 1)),
        ),
        exact=True,
    ),
    Definition(
        "STABLEHLO_PAD",
        lambda node: _spread_output(node, 1, _paddings(node)),
        _prepare_pad,
        CARRIED,
        (INPUT, _FILL),
        draw=_draw_pad,
        litert=Support(BYTES, (ranks(1, 8), _empty_everywhere)),
        exact=True,
    ),
    Definition(
        "REDUCE_WINDOW",
        lambda node: _infer_reduction(node, _given_windows),
        lambda n: _prepare_reduction(n, _given_windows, _FUNCTIONS[n.options.reduce_function]),
        STABLEHLO_NUMBERS,
        (
            INPUT,
            _START,
            *(Operand(w.removeprefix("the "), Role.SHAPE) for w in _WINDOW_INPUTS.values()),
        ),
        draw=_draw_reduction,
        litert=Support(
            _LITERT_REDUCED,
            (
                ranks(1, 6),
                _truths_stay_truths,
                *(input_types(n, what, "INT64") for n, what in _WINDOW_INPUTS.items()),
                *(constant_input(n, what) for n, what in _WINDOW_INPUTS.items()),
            ),
        ),
        exact=True,
    ),
    Definition(
        "STABLEHLO_REDUCE_WINDOW",
        lambda node: _infer_reduction(node, _stated_windows),
        lambda node: _prepare_reduction(node, _stated_windows, body_function(node)),
        STABLEHLO_NUMBERS,
        (INPUT, _START),
        litert=Support(
            _LITERT_REDUCED,
            (ranks(1, 6), _padded_to_something, lambda node: body_among(node, BODIES)),
        ),
        exact=True,
    ),
]
