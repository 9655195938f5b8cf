"""One model against another, such as float against quantized, in real units."""

import math

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError
from chef.fixtures.steps import STEPS, has_state
from chef.interpreter.inputs import input_tensors
from chef.model import Graph, Model, Operator, Tensor, dtypes, flow
from chef.ops.definitions.quantize import QUANTIZE
from chef.runtimes.agreement import EXACT
from chef.values import random_values
from chef.values.real_units import coding_of, limits_of, to_stored
from chef.verification.comparing.pairing import counterparts, paired_inputs
from chef.verification.comparing.table import Comparison, Errors, layers, measured, real
from chef.verification.layers import Inspection, observed
from chef.verification.rig import Reference, Rig, Terms
from chef.verification.specimen import Specimen

# Rounding to 8 bits costs 0.1% of the range, and weights of 4 bits about 1.5%.
DEPARTING_SHARE = 0.02


def compared_models(
    first: Specimen,
    second: Model,
    seeded: bool,
    reference: Reference,
    terms: Terms,
    rig: Rig | None,
) -> Comparison:
    """With a rig, its runtime runs the second model. `seeded` inputs may be replaced."""
    model, graph, other = first.model, first.model.graph(), second.graph()
    first, twin = _with_like_inputs(first, second, reference.seed if seeded else None)
    steps = rig.steps_for(second) if rig else STEPS if has_state(second) else 1
    ours = reference.tensors(model, first.calls(steps))
    theirs = (rig.reference if rig else reference).tensors(second, twin.calls(steps))
    if rig:
        theirs = observed(rig, second, twin.calls(steps), theirs)
    pairs = counterparts(graph, other, ours[0], theirs[0])
    if not pairs:
        raise ChefError("the two models have no layer in common")
    tensors = {index: (other.tensors[pairs[index]], graph.tensors[index]) for index in pairs}
    fed = [{i: _recoded(values[pairs[i]], *tensors[i]) for i in pairs} for values in theirs]
    inspection = Inspection(reference, model, first.calls(steps), ours, fed)
    is_twin = all(_same_coding(*pair) for pair in tensors.values())
    reals = [{i: real(values[pairs[i]], tensors[i][0]) for i in pairs} for values in theirs]
    errors = measured(inspection, None if is_twin else reals)

    # Operators with the same types must agree as runtimes do; others, as quantizing allows.
    makers, producer = flow.producers(other), flow.producers(graph)
    strict = {
        producer[index]
        for index, counterpart in pairs.items()
        if is_twin and index in producer and counterpart in makers
        if _types(graph, graph.operators[producer[index]])
        == _types(other, other.operators[makers[counterpart]])
    }
    details: dict[int, str] = {}
    for departure in inspection.departures(rig.slack if rig else EXACT, terms):
        if terms or departure.position in strict:
            details.setdefault(departure.position, departure.described(model))
    for index, position in producer.items():
        found = None if terms or position in strict else errors.get(index)
        if found and found.own_share > DEPARTING_SHARE:
            details.setdefault(position, _loss(found))
    rows = layers(graph, errors, details)
    if not details:
        return Comparison(rows)
    return Comparison(rows, min(details), (), "failed", details[min(details)])


def _loss(errors: Errors) -> str:
    if math.isinf(errors.own):
        return "one model has a value there that is not finite, and the other has not"
    share = f"{errors.own_share:.1%} of its range, as root mean square"
    return f"its own error is {share}, and at most {errors.own:.3g}"


def _with_like_inputs(
    first: Specimen, second: Model, seed: int | None
) -> tuple[Specimen, Specimen]:
    """Both get the same real numbers. With a seed, floats span what a quantized side can hold."""
    graph, other = first.model.graph(), second.graph()
    mine, inputs = list(first.inputs), []
    for index, tensor, at in zip(other.inputs, input_tensors(other), paired_inputs(graph, other)):
        own = graph.tensors[graph.inputs[at]]
        coded = _as_quantized(other, index) or _as_quantized(graph, graph.inputs[at])
        if seed is not None and coded and dtypes.is_float(own.type):
            key, shape = f"{seed}/input {at}", mine[at].shape
            drawn = random_values.uniform(coded.type, mine[at].size, *limits_of(coded.type), key)
            mine[at] = _recoded(drawn.reshape(shape), coded, own)
        inputs.append(_recoded(mine[at], own, tensor))
    return Specimen(first.model, mine), Specimen(second, inputs)


def _as_quantized(graph: Graph, index: int) -> Tensor | None:
    """An input that is quantized, or what a QUANTIZE makes of it."""
    results = (op.outputs[0] for op in graph.consumers(index) if op.type == QUANTIZE.name)
    return next(filter(coding_of, (graph.tensors[i] for i in (index, *results))), None)


def _recoded(values: Array, source: Tensor, target: Tensor) -> Array:
    if _same_coding(source, target):
        return values
    if coding := coding_of(target):
        return to_stored(real(values, source), coding, target.type)
    with np.errstate(all="ignore"):
        return real(values, source).astype(target.dtype)


def _same_coding(a: Tensor, b: Tensor) -> bool:
    coding = coding_of(a)
    return a.type == b.type and (coding.maps_like(b.quant) if coding else not coding_of(b))


def _types(graph: Graph, operator: Operator) -> set[object]:
    return {graph.tensors[index].type for index in operator.inputs if index >= 0}
