"""What counts as the same result: the one comparator, and the tolerances that it works under."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError, quoted
from chef.model import Graph, Model, Operator, Tensor, dtypes
from chef.ops.registry import definition_of

_CHUNK = 1 << 20
# Attention masks add such values. As part of a range, they would excuse any error in the others.
MASKED, _FAR_FROM_MASKS = -1e8, 1e6


@dataclass(frozen=True)
class Tolerance:
    """How far a value may lie from the expected one. By default, not at all.

    An integer may be `steps` away. A float may be `absolute + relative * |expected| +
    of_range * range` away, where the range is that of the finite expected values and zero.
    """

    steps: int = 0
    absolute: float = 0.0
    relative: float = 0.0
    of_range: float = 0.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            kind, wanted = (int, "whole") if name == "steps" else (int | float, "finite")
            if not isinstance(value, kind) or not 0 <= value < math.inf:
                problem = f"must be a {wanted} number of at least 0, not {quoted(value)}"
                raise ChefError(f"a tolerance's {name} {problem}")

    def __or__(self, other: "Tolerance") -> "Tolerance":
        """The wider of the two in every respect."""
        if other is EXACT:
            return self
        return Tolerance(*map(max, vars(self).values(), vars(other).values()))

    def __str__(self) -> str:
        floats = [f"{self.absolute:g}"] * bool(self.absolute)
        floats += [f"{self.relative:g} of the value"] * bool(self.relative)
        floats += [f"{self.of_range:g} of the range"] * bool(self.of_range)
        parts = [_steps(self.steps)] * bool(self.steps) + [" + ".join(floats)] * bool(floats)
        return f"within {', or '.join(parts)}" if parts else "exactly"

    def to_json(self) -> dict[str, float]:
        """The fields that are not zero."""
        return {name: value for name, value in vars(self).items() if value}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Tolerance":
        try:
            return cls(**fields)
        except TypeError:
            raise ChefError(f"{quoted(fields)} is not a tolerance") from None


EXACT = Tolerance()
# Floats summed in another order. Their last bit can tip the rounding of a quantized value.
ROUNDING = Tolerance(steps=1, of_range=1e-3)
# Fast kernels also round integers in other ways, and approximate functions.
OPTIMIZED = Tolerance(steps=1, absolute=1e-6, of_range=1e-3)
# They also quantize the float input of a layer with integer weights in their own way.
HYBRID = Tolerance(of_range=0.02)


class Mismatch(NamedTuple):
    """How a result departs from the expected one.

    For a type or a shape, `expected` and `got` are those. For values, `outside` of `size` lie
    outside the tolerance, and the other fields describe the worst of them.
    """

    kind: Literal["type", "shape", "values"]
    expected: Any
    got: Any
    outside: int = 0
    size: int = 0
    place: tuple[int, ...] = ()
    distance: float = 0

    @property
    def extent(self) -> str:
        return _steps(self.distance) if type(self.got) is int else f"{self.distance:.3g}"

    def __str__(self) -> str:
        if self.kind != "values":
            return f"its {self.kind} is {self.got}, not {self.expected}"
        is_measured = isinstance(self.got, int | float | complex) and self.distance < math.inf
        by = f", by at most {self.extent}" * is_measured
        worst = f"{list(self.place)} is {_shown(self.got)}, not {_shown(self.expected)}"
        return f"{self.outside:,} of {self.size:,} values differ{by}: {worst}"

    def to_json(self) -> dict[str, Any]:
        return {name: json_value(value) for name, value in self._asdict().items()}


def mismatch(expected: Array, got: Array, tolerance: Tolerance = EXACT) -> Mismatch | None:
    """None if `got` has the expected type and shape, and every value within the tolerance.

    NaN agrees with NaN, an infinity with itself, and 0 with -0.
    """
    if expected.dtype != got.dtype and _type_name(expected) != _type_name(got):
        return Mismatch("type", _type_name(expected), _type_name(got))
    if expected.shape != got.shape:
        return Mismatch("shape", list(expected.shape), list(got.shape))
    wanted, given = expected.reshape(-1), got.reshape(-1)
    count, worst, largest = 0, 0, -1.0
    floor = None
    for start in range(0, wanted.size, _CHUNK):
        a, b = wanted[start : start + _CHUNK], given[start : start + _CHUNK]
        if a.dtype == b.dtype != object and a.tobytes() == b.tobytes():
            continue
        gaps = distances(a, b)
        if a.dtype.kind in "iubOSU":
            outside = gaps > tolerance.steps * (a.dtype.kind in "iu")
        else:
            if floor is None:
                floor = tolerance.absolute + tolerance.of_range * value_range(wanted)
            sizes = np.abs(np.where(np.isfinite(a), _widened(a), 0))
            # Only a masked value can be larger than the range.
            allowed = np.maximum(floor, tolerance.of_range * sizes) + tolerance.relative * sizes
            if tolerance.of_range and a.dtype in (np.float16, np.float32, np.float64):
                gaps[_saturated(a) == _saturated(b)] = 0
            outside = (gaps > allowed) | np.isinf(gaps)
        count += int(np.count_nonzero(outside))
        position = int(np.argmax(np.where(outside, gaps, 0)))
        if outside[position] and gaps[position] > largest:
            worst, largest = start + position, gaps[position].item()
    if not count:
        return None
    place = tuple(map(int, np.unravel_index(worst, expected.shape)))
    pair = (side[worst : worst + 1].tolist()[0] for side in (wanted, given))
    return Mismatch("values", next(pair), next(pair), count, wanted.size, place, largest)


def distances(a: Array, b: Array) -> Array:
    """How far apart the values of two flat arrays are: infinitely, if only one is a NaN."""
    if a.dtype.kind in "iu":
        # Unsigned, so that neither 64-bit values nor the widest gaps are rounded or wrapped.
        return np.asarray(np.maximum(a, b).astype(np.uint64) - np.minimum(a, b).astype(np.uint64))
    if a.dtype.kind in "bOSU":
        return np.asarray(a != b if a.dtype.kind == "b" else a.astype(object) != b, np.uint8)
    x, y = _widened(a), _widened(b)
    with np.errstate(all="ignore"):
        gaps: Array = np.abs(x - y)
    gaps[np.isnan(gaps)] = np.inf
    gaps[(x == y) | (np.isnan(x) & np.isnan(y))] = 0
    return gaps


def value_range(values: Array) -> float:
    """The width of the interval that holds zero and the finite values, but for masked ones."""
    finite = values[np.isfinite(values)]
    if values.dtype.kind == "c":
        finite = np.abs(finite)
    elif values.dtype in (np.float32, np.float64) and finite.max(initial=0) < _FAR_FROM_MASKS:
        finite = finite[finite > MASKED]
    return max(0.0, float(finite.max())) - min(0.0, float(finite.min())) if finite.size else 0.0


def tolerances(model: Model, graph: int = 0, slack: Tolerance = EXACT) -> list[Tolerance]:
    """For each output of a graph, what another correct implementation may differ by.

    That is nothing if all the model's arithmetic is defined to the bit. `slack` is what a
    runtime needs beyond that.
    """
    allowed = _needed(((g, operator) for g in model.graphs for operator in g.operators), slack)
    tensors = model.graphs[graph].tensors
    return [suited(allowed, tensors[index]) for index in model.graphs[graph].outputs]


def suited(tolerance: Tolerance, tensor: Tensor) -> Tolerance:
    """The part that applies to a tensor. Indices, counts and truth values have no steps."""
    if tolerance == EXACT:
        return EXACT
    if not _has_floats(tensor):
        return Tolerance(tolerance.steps) if tensor.scaling else EXACT
    relative = tolerance.relative
    if tensor.dtype is not None and tensor.dtype.itemsize < 4 and tolerance.of_range:
        one = np.ones(1, tensor.dtype)  # a narrow float may round to either neighbour
        relative = max(relative, 2 * float((np.nextafter(one, one + one) - one)[0]))
    return replace(tolerance, steps=0, relative=relative)


def needed_by(model: Model, graph: Graph, operator: Operator, slack: Tolerance) -> Tolerance:
    """What one operator's results may differ by, with those of the graphs that it calls."""
    called = [model.graphs[number] for number in model.reachable(operator.called_graphs())]
    operators = [(graph, operator), *((g, op) for g in called for op in g.operators)]
    if slack != EXACT and any(_is_hybrid(*pair) for pair in operators):
        slack |= HYBRID
    return _needed(operators, slack)


def _is_hybrid(graph: Graph, operator: Operator) -> bool:
    definition = definition_of(operator)
    if not (definition and definition.quantizing and definition.quantizing.hybrid):
        return False
    operands = {at: graph.tensors[index] for at, index in enumerate(operator.inputs) if index >= 0}
    main = operands.pop(definition.main_input, None)
    return bool(main and _has_floats(main)) and any(
        tensor.quant is not None and dtypes.integer_range(tensor.type)
        for tensor in operands.values()
    )


def _needed(operators: Iterable[tuple[Graph, Operator]], slack: Tolerance) -> Tolerance:
    allowed = slack
    for graph, operator in operators:
        definition = definition_of(operator)
        operands = (i for i in (*operator.inputs, *operator.outputs) if 0 <= i < len(graph.tensors))
        if not (definition and definition.exact) and any(
            _has_floats(graph.tensors[index]) for index in operands
        ):
            allowed |= ROUNDING
    return allowed


def _has_floats(tensor: Tensor) -> bool:
    return dtypes.is_float(tensor.type) or "COMPLEX" in str(tensor.type)


def _saturated(values: Array) -> Array:
    """Some kernels clamp their results to the finite numbers, and others do not."""
    largest = np.finfo(values.dtype).max
    return np.clip(values, -largest, largest)


def _widened(values: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)


def _type_name(values: Array) -> str:
    if values.dtype == object and values.size and not isinstance(values.flat[0], bytes | str):
        return type(values.flat[0]).__name__
    return "string" if values.dtype.kind in "OSU" else values.dtype.name


def _steps(count: float) -> str:
    return f"{count:,} step{'s' * (count != 1)}"


def _shown(value: Any) -> str:
    return f"{value:.9g}" if isinstance(value, float | complex) else quoted(value)


def json_value(value: Any) -> Any:
    """JSON has no bytes, complex numbers, infinities or NaN."""
    if isinstance(value, bytes | complex) or (
        isinstance(value, float) and not math.isfinite(value)
    ):
        return _shown(value)
    return list(value) if isinstance(value, tuple) else value
