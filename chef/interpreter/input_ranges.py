"""The range of values that suits each input of a graph."""

import math
from collections.abc import Mapping, Sequence

from chef.interpreter.input_uses import Use, existing_inputs, members
from chef.model import Graph, Model, Tensor, dtypes
from chef.ops.definition import KERNEL_ERRORS
from chef.ops.node import Node, Spec
from chef.ops.operands import Range, Role
from chef.ops.specification import scale_and_zero_point

USUAL_FLOATS = (-1, 1)

_FEWEST_STEPS = 4
_PLACES = (Role.SHAPE, Role.AXIS, Role.INDEX)
# Safe as an index, a count or a mask, and in any sum or product.
_HARMLESS = (0, 1)
# For wide integers that are divided or shifted, and for what they are divided by.
_DIVIDENDS, _DIVISORS = (-999, 999), (-9, 9)
# A positive float is at least this share of the highest, so that quotients stay moderate.
_LEAST_SHARE = 2**-10


def suitable_ranges(
    model: Model, graph: Graph, uses: Sequence[Use], float_range: Range, nodes: Mapping[int, Node]
) -> list[Range]:
    """In stored values. `nodes`, by their operators' ids, have other shapes than declared."""
    tensors = [graph.tensors[index] for index in existing_inputs(graph)]
    own: list[list[Use]] = [[] for _ in tensors]
    domains: list[list[Range]] = [[] for _ in tensors]
    for use in uses:
        domain = _domain(model, use, nodes) if use.sources.kept else None
        for position in members(use.sources.kept):
            own[position].append(use)
            domains[position] += [domain] if domain else []
    return [_range(*entry, float_range) for entry in zip(tensors, own, domains)]


def _domain(model: Model, use: Use, nodes: Mapping[int, Node]) -> Range | None:
    """The real values that the operand may have, and that its tensor can hold."""
    if use.operand.domain is None:
        return None
    node = nodes.get(id(use.operator)) or Node.declared(model, use.graph, use.operator)
    try:
        domain = use.operand.domain(node)
    except KERNEL_ERRORS:  # An invalid operator is for a run to report.
        return None
    tensor = use.graph.tensors[use.tensor_index]
    if dtypes.integer_range(tensor.type) is None:
        return domain
    step = _coding(tensor)[0]
    low, high = _in_steps(domain, step)
    return low * step, high * step


def _range(tensor: Tensor, uses: list[Use], domains: list[Range], float_range: Range) -> Range:
    if tensor.type == "BOOL":
        return 0, 1
    limits = dtypes.integer_range(tensor.type)
    if not domains:
        return _usual_integers(limits, uses) if limits else _usual_floats(float_range, uses)
    lows, highs = zip(*domains)
    low, high = max(lows), min(highs)
    if limits is None:
        if high - low == math.inf:
            low, high = _within((low, high), float_range)
        return max(low, high * _LEAST_SHARE) if low > 0 else low, max(low, high)
    step, zero_point = _coding(tensor)
    low, high = (steps + zero_point for steps in _in_steps((low, high), step))
    if high - low == math.inf and limits[1] >= 2**16:
        low, high = _within((low, high), _DIVISORS)
    low = min(max(low, limits[0]), limits[1])
    return low, max(low, min(high, limits[1]))


def _usual_floats(float_range: Range, uses: list[Use]) -> Range:
    """A graph that rounds its input to only a few values of the usual range gets its own range."""
    for use in uses if float_range == USUAL_FLOATS else ():
        tensor = use.graph.tensors[use.operator.outputs[0] if use.passes_on else use.tensor_index]
        (step, zero_point), limits = _coding(tensor), dtypes.integer_range(tensor.type)
        if limits and tensor.scaling and float_range[1] - float_range[0] < _FEWEST_STEPS * step:
            return (limits[0] - zero_point) * step, (limits[1] - zero_point) * step
    return float_range


def _usual_integers(limits: Range, uses: list[Use]) -> Range:
    if any(use.operand.role in _PLACES for use in uses):
        return _HARMLESS
    computing = [use.definition for use in uses if not _is_carried(use)]
    if limits[1] < 2**16 or not computing:
        return limits
    if all(d and any(o.domain and o.role is Role.DATA for o in d.inputs) for d in computing):
        return max(limits[0], _DIVIDENDS[0]), _DIVIDENDS[1]
    return _HARMLESS


def _is_carried(use: Use) -> bool:
    """Whether any value does as well as another, as for a pad's input and its fill value."""
    definition = use.definition
    moves = definition and definition.quantizing and definition.quantizing.shared
    return use.passes_on or bool(moves)


def _coding(tensor: Tensor) -> tuple[float, int]:
    scale, zero_point = scale_and_zero_point(Spec.of(tensor))
    return (scale, zero_point) if 0 < scale < math.inf else (1, 0)


def _in_steps(domain: Range, step: float) -> Range:
    """The whole multiples of `step` that lie in it."""
    low, high = (bound / step for bound in domain)
    if domain[0] > 0:
        low = max(low, 1)
    return (
        low if math.isinf(low) else math.ceil(low),
        high if math.isinf(high) else math.floor(high),
    )


def _within(domain: Range, usual: Range) -> Range:
    """What an endless domain shares with the usual range; or else as much, from its finite end."""
    low, high, width = max(domain[0], usual[0]), min(domain[1], usual[1]), usual[1] - usual[0]
    if low <= high:
        return low, high
    return (low, low + width) if domain[1] == math.inf else (high - width, high)
