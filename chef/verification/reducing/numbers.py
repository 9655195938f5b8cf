"""Make values and scales easy to read, and to work through by hand."""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError
from chef.model import Graph, Quantization, Tensor, dtypes
from chef.ops.operands import Role
from chef.ops.registry import definition_of
from chef.values.differences import same_bytes
from chef.verification.reducing.draft import Draft, Edit, free_tensors, operand_at
from chef.verification.specimen import Specimen

_RAMP_LENGTH = 9
_MOST_MARGINS = 16


def plain_constants(specimen: Specimen) -> Iterator[Edit]:
    inputs = specimen.model.graph().inputs
    for index, operand in free_tensors(specimen).items():
        if index not in inputs:
            yield functools.partial(_plainer, index, operand.role if operand else Role.DATA)


def plain_inputs(specimen: Specimen) -> Iterator[Edit]:
    free = free_tensors(specimen)
    for index in specimen.model.graph().inputs:
        operand = free[index]
        yield functools.partial(_plainer, index, operand.role if operand else Role.DATA)


def _plainer(index: int, role: Role, specimen: Specimen) -> Iterator[Specimen]:
    values, tensor = Draft(specimen).values(index), specimen.model.graph().tensors[index]
    for form in _forms(values, role, tensor):
        try:
            plain = dtypes.convert(form, tensor.type)
        except ChefError:
            continue
        if same_bytes(plain, values):
            return
        draft = Draft(specimen)
        draft.set_values(index, plain)
        yield from draft.inferred()


def _forms(values: Array, role: Role, tensor: Tensor) -> Iterator[Array]:
    if role in (Role.BIAS, Role.SHAPE, Role.INDEX):
        yield np.zeros(values.shape, np.int8)
    for place in np.flatnonzero(values)[:_MOST_MARGINS] if role is Role.SHAPE else ():
        yield np.where(np.arange(values.size).reshape(values.shape) == place, 0, values)
    if role in (Role.SHAPE, Role.INDEX, Role.AXIS) or values.dtype.kind in "Oc":
        return
    ramp = (np.arange(values.size) % _RAMP_LENGTH + 1).reshape(values.shape)
    # Products of a few quantized steps would be lost in rounding.
    is_coded = tensor.scaling is not None and role is not Role.BIAS
    yield np.full(values.shape, 100 if is_coded else 1)
    yield ramp * (10 if is_coded else 1)
    for digits in (1, 2, 4) if dtypes.is_float(tensor.type) else ():
        yield _rounded(values, digits)


def _rounded(values: Array, digits: int) -> Array:
    wide = values.astype(np.float64)
    with np.errstate(all="ignore"):
        unit = 10.0 ** (np.floor(np.log10(np.abs(wide))) + 1 - digits)
        return np.where(np.isfinite(wide) & (wide != 0), np.round(wide / unit) * unit, wide)


def plain_scales(specimen: Specimen) -> Iterator[Edit]:
    if any(tensor.scaling for tensor in specimen.model.graph().tensors):
        yield functools.partial(_requantized, [_one_scale])
        yield functools.partial(_requantized, [functools.partial(_round, n) for n in (1, 2, 3)])


def _requantized(
    changes: list[Callable[[Quantization], None]], specimen: Specimen
) -> Iterator[Specimen]:
    """All tensors at once, so that scales which were equal stay equal."""
    for change in changes:
        draft = Draft(specimen)
        fixed = _fixed_codings(draft.graph)
        for index, tensor in enumerate(draft.graph.tensors):
            if tensor.scaling and index not in fixed:
                change(tensor.scaling)
        _rescale_biases(draft.graph)
        pairs = zip(draft.graph.tensors, specimen.model.graph().tensors)
        if all(new.quant is None or new.quant.maps_like(old.quant) for new, old in pairs):
            return
        yield draft.done()


def _one_scale(quant: Quantization) -> None:
    quant.scale, quant.zero_point = quant.scale[:1], quant.zero_point[:1]
    quant.quantized_dimension = 0


def _round(digits: int, quant: Quantization) -> None:
    quant.scale = _rounded(quant.scale, digits)


def _fixed_codings(graph: Graph) -> set[int]:
    rules = ((op, definition_of(op)) for op in graph.operators)
    return {i for op, d in rules if d and d.quantizing and d.quantizing.fixed for i in op.outputs}


def _rescale_biases(graph: Graph) -> None:
    """A bias has the product of its input's and its weights' scales."""
    for operator in graph.operators:
        by_role: dict[Role, list[Quantization]] = {}
        for slot, index in enumerate(operator.inputs):
            operand = operand_at(operator, slot)
            if operand and index >= 0 and (quant := graph.tensors[index].scaling):
                by_role.setdefault(operand.role, []).append(quant)
        found = [by_role.get(role, []) for role in (Role.DATA, Role.WEIGHT, Role.BIAS)]
        if all(len(quants) == 1 for quants in found):
            (data,), (weights,), (bias,) = found
            if data.scale.size == 1 and weights.scale.size == bias.scale.size:
                bias.scale = data.scale * weights.scale
