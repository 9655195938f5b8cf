"""Make sizes smaller: of axes, and those that operands and options state.

No operator's rules are known here. One size is cut, and wherever an operator then no longer fits,
its other sizes are tried in proportion until it does.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError
from chef.model import Graph, Operator, Tensor, dtypes
from chef.ops.definition import KERNEL_ERRORS
from chef.ops.node import Node
from chef.ops.operands import Role
from chef.values.real_units import coding_of, to_real, to_stored
from chef.verification.reducing.draft import Draft, Edit, free_tensors, operand_at
from chef.verification.specimen import Specimen, reshape

# For one operator that does not fit: how many sizes may change together, and the most attempts.
_MOST_TIED, _MOST_REPAIRS = 3, 200
_MOST_ENTRIES = 32
_GUESSES = range(1, 10)

_Keep = Literal["start", "end", "amplified"]
"""Which values a cut keeps. Amplified ones make a shorter sum as large as the longer one was."""


@dataclass(frozen=True)
class Axis:
    tensor: int
    axis: int


@dataclass(frozen=True)
class Entry:
    """One value of an operand that holds sizes."""

    tensor: int
    place: int


@dataclass(frozen=True)
class Setting:
    operator: int
    field: str
    # For an option that is a list.
    place: int | None = None


Slot = Axis | Entry | Setting
Plan = Mapping[Slot, int]


def smaller_sizes(specimen: Specimen, keeps: Sequence[_Keep] = ("start",)) -> Iterator[Edit]:
    """The inputs come first: batch, then image size, then channels."""
    for slot in _sizes(specimen):
        for choices in (_tiny, _half, _near):
            yield functools.partial(_shrunk, slot, choices, keeps)


def smaller_with_other_values(specimen: Specimen) -> Iterator[Edit]:
    """For a fault that only some values show."""
    return smaller_sizes(specimen, ("start", "end", "amplified"))


def _tiny(size: int) -> list[int]:
    """Also the least that leave the same remainder, as vectorized kernels care for that."""
    alike = (size % width + extra for width in (4, 8, 16) for extra in (0, width))
    return sorted({1, 2, 3, *alike})


def _half(size: int) -> list[int]:
    return [(size + 1) // 2] * (size > 6)


def _near(size: int) -> list[int]:
    return sorted({size - (size >> 2), size - (size >> 3), size - (size >> 5), size - 2, size - 1})


def _shrunk(
    slot: Slot, choices: Callable[[int], list[int]], keeps: Sequence[_Keep], specimen: Specimen
) -> Iterator[Specimen]:
    sizes = _sizes(specimen)
    size = sizes.get(slot, 1)
    equal = [other for other in sizes if sizes[other] == size]
    for smaller in (choice for choice in choices(size) if 0 < choice < size):
        for group in [equal, [slot]] if len(equal) > 1 else [[slot]]:
            if plan := _completed(specimen, sizes, dict.fromkeys(group, smaller)):
                for keep in keeps:
                    yield from _applied(specimen, plan, keep).inferred()


def _sizes(specimen: Specimen) -> dict[Slot, int]:
    """All that are above 1, and do not follow from others."""
    graph, free = specimen.model.graph(), free_tensors(specimen)
    given = dict(zip(graph.inputs, specimen.inputs))
    variables = {index: None for index, tensor in enumerate(graph.tensors) if tensor.is_variable}
    sizes: dict[Slot, int] = {}
    for index, operand in (free | variables).items():
        role, tensor = operand.role if operand else None, graph.tensors[index]
        values = given.get(index, tensor.data) if role is Role.SHAPE else None
        if values is not None and values.dtype.kind == "i" and values.size <= _MOST_ENTRIES:
            sizes |= {Entry(index, at): size for at, size in enumerate(values.ravel().tolist())}
        elif role is not Role.AXIS:
            shape = given[index].shape if index in given else tensor.shape or ()
            sizes |= {Axis(index, axis): size for axis, size in enumerate(shape)}
    for position, operator in enumerate(graph.operators):
        for name, value in _whole_options(operator):
            items = enumerate(value) if isinstance(value, tuple) else [(None, value)]
            sizes |= {Setting(position, name, at): size for at, size in items}
    return {slot: size for slot, size in sizes.items() if type(size) is int and size > 1}


def _whole_options(operator: Operator) -> Iterator[tuple[str, Any]]:
    if (options := operator.options) is not None:
        for name, value in options.values().items():
            if name not in options.graph_fields and not options.fields[name].names:
                yield name, value


def _completed(specimen: Specimen, sizes: Plan, plan: Plan) -> Plan | None:
    """The plan, with the further sizes that must change for every operator to fit."""
    graph, draft = specimen.model.graph(), _applied(specimen, plan)
    stuck = draft.infer()
    while stuck is not None:
        ratios = {(sizes[slot], size) for slot, size in plan.items()}
        for index in filter((-1).__ne__, graph.operators[stuck].inputs):
            shapes = (owner.tensors[index].shape or () for owner in (graph, draft.graph))
            ratios.update((old, new) for old, new in zip(*shapes) if 0 < new < old)
        free = [slot for slot in sizes if slot not in plan and _bears_on(slot, graph, stuck)]
        repairs = itertools.islice(_repairs(free, sizes, sorted(ratios)), _MOST_REPAIRS)
        # Sizes that follow from a window are in no proportion.
        guesses = ({slot: n} for n in _GUESSES for slot in free if n < sizes[slot])
        for repair in itertools.chain(repairs, guesses):
            draft = _applied(specimen, {**plan, **repair})
            if (further := draft.infer()) is None or further > stuck:
                plan, stuck = {**plan, **repair}, further
                break
        else:
            return None
    return plan


def _bears_on(slot: Slot, graph: Graph, position: int) -> bool:
    if isinstance(slot, Setting):
        return slot.operator == position
    return slot.tensor in graph.operators[position].inputs


def _repairs(
    free: Sequence[Slot], sizes: Plan, ratios: Sequence[tuple[int, int]]
) -> Iterator[dict[Slot, int]]:
    """The fewest changes first, but early on also all that have just the size that was cut."""
    choices: list[tuple[Slot, int]] = []
    for slot, (old, new) in itertools.product(free, ratios):
        if sizes[slot] * new % old == 0:
            choices.append((slot, sizes[slot] * new // old))
        elif not isinstance(slot, Axis) and sizes[slot] > new:
            choices.append((slot, new))
    choices = list(dict.fromkeys(choices))
    equal = {slot: new for slot in free for old, new in ratios if sizes[slot] == old}
    for count in range(1, _MOST_TIED + 1):
        for chosen in map(dict, itertools.combinations(choices, count)):
            if len(chosen) == count:
                yield chosen
        if count == 1 and len(equal) > 1:
            yield equal


def _applied(specimen: Specimen, plan: Plan, keep: _Keep = "start") -> Draft:
    draft = Draft(specimen)
    for slot, size in plan.items():
        if isinstance(slot, Axis):
            _cut(draft, slot, size, keep)
        elif isinstance(slot, Entry):
            values = draft.values(slot.tensor).copy()
            values.flat[slot.place] = size
            draft.set_values(slot.tensor, values)
        else:
            options, at = draft.graph.operators[slot.operator].options, slot.place
            old = getattr(options, slot.field)
            setattr(options, slot.field, size if at is None else (*old[:at], size, *old[at + 1 :]))
    _wrap_indices(draft, specimen)
    return draft


def _cut(draft: Draft, slot: Axis, size: int, keep: _Keep) -> None:
    tensor = draft.graph.tensors[slot.tensor]
    has_values = slot.tensor in draft.given or tensor.buffer
    shape = draft.values(slot.tensor).shape if has_values else tensor.shape or ()
    length = shape[slot.axis]
    kept = slice(length - size, length) if keep == "end" else slice(size)
    quant = tensor.quant
    if quant is not None and slot.axis == (quant.quantized_dimension if len(shape) > 1 else 0):
        for name in ("scale", "zero_point", "min", "max"):
            if getattr(quant, name).size == length:
                setattr(quant, name, getattr(quant, name)[kept])
    if not has_values:
        reshape(tensor, (*shape[: slot.axis], size, *shape[slot.axis + 1 :]))
        return
    values = draft.values(slot.tensor)[(*[slice(None)] * slot.axis, kept)]
    amplify = keep == "amplified" and len(shape) > 1
    draft.set_values(slot.tensor, _amplified(values, tensor) if amplify else values)


def _amplified(values: Array, tensor: Tensor) -> Array:
    try:
        if coding := coding_of(tensor):
            return to_stored(4 * to_real(values, coding), coding, tensor.type)
    except ChefError:
        return values
    with np.errstate(over="ignore"):
        louder: Array = (
            (values * 4).astype(values.dtype) if dtypes.is_float(tensor.type) else values
        )
    return louder if louder is values or np.isfinite(louder).all() else values


def _wrap_indices(draft: Draft, specimen: Specimen) -> None:
    """Indices must stay within what was cut."""
    free = None
    for operator in draft.graph.operators:
        for position, index in enumerate(operator.inputs):
            operand = operand_at(operator, position)
            if operand and operand.role is Role.INDEX and operand.domain:
                free = free or free_tensors(specimen)
                try:
                    highest = operand.domain(Node.declared(draft.model, draft.graph, operator))[1]
                except KERNEL_ERRORS:
                    continue
                if index in free and 0 <= highest < draft.values(index).max(initial=0):
                    draft.set_values(index, np.asarray(draft.values(index) % int(highest + 1)))
