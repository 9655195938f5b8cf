"""Quantize a float model for tests: validly, and so that seeded inputs use each tensor's range."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from chef.analysis.validator import blocking, findings_of
from chef.errors import ChefError, Finding, quoted
from chef.limits import MAX_BYTES
from chef.model import Graph, Model, Operator, Quantization, Tensor
from chef.model.editing import require_model
from chef.model.tensor import Twins
from chef.ops.arithmetic import arithmetic_for
from chef.ops.definitions.quantize import DEQUANTIZE
from chef.ops.node import Node
from chef.ops.operands import Range, Role
from chef.ops.registry import definition_of
from chef.ops.settings import Settings
from chef.ops.versions import required_version
from chef.transforms.quantizing.calibration import Calibration, Twin, entry_points
from chef.transforms.quantizing.codings import Codings, Pool
from chef.transforms.quantizing.constants import Constants, is_float_constant, refusal
from chef.transforms.quantizing.rewriting import IntegerGraph, added_like
from chef.transforms.quantizing.schemes import Scheme, has_hybrid_form, scheme_named

_FLOAT16_MAX = 65504


def quantize(
    model: Model,
    scheme: str,
    *,
    seed: int = 0,
    float_range: Range = (-1, 1),
    max_bytes: int = MAX_BYTES,
) -> Model:
    """A quantized copy of a float model, calibrated on seeded inputs within `float_range`.

    `scheme` is int8, int8-per-tensor, uint8, int16, int4-weights, dynamic or float16. A tensor
    that has a scale, or a min and a max, keeps them.
    """
    require_model(model, "quantize")
    try:
        low, high = map(float, float_range)
    except (TypeError, ValueError):
        low = high = math.nan
    if not -math.inf < low <= high < math.inf:
        raise ChefError(f"float_range is (low, high), not {quoted(float_range)}")
    require_meaning(model)
    result = model.clone()
    quantize_in_place(result, scheme, Calibration(seed, (low, high), max_bytes))
    return result


def require_meaning(model: Model) -> None:
    """Scales are not judged yet, since some are still to come."""
    if errors := [f for f in blocking(findings_of(model)) if f.code != "bad-quantization"]:
        raise ChefError.of(errors)


def quantize_in_place(model: Model, name: str, settings: Calibration) -> dict[Operator, str]:
    """Gives the operators that had to stay in floats, each with the reason."""
    scheme = scheme_named(name)
    if scheme is None or not model.graphs:
        return {}
    count = sum(len(graph.operators) for graph in model.graphs)
    floats: dict[Operator, str] = {}
    if scheme.activations:
        floats = _quantize_activations(model, scheme, settings)
    elif scheme.weights == "FLOAT16":
        for graph in model.graphs:
            _halve_constants(graph)
    else:
        for graph in model.graphs:
            floats |= _quantize_weights(model, graph, scheme, settings)
    if count < sum(len(graph.operators) for graph in model.graphs):
        model.sort()
    for graph in model.graphs:
        for operator in graph.operators:
            operator.version = max(operator.version, required_version(operator, graph) or 1)
    if floats:
        warnings = model.origin.placed(_warnings(model, floats))
        model.origin = model.origin._replace(findings=(*model.origin.findings, *warnings))
    return floats


def fill_scales(model: Model, unscaled: Iterable[Tensor], settings: Calibration) -> None:
    """Give these outputs of a quantized model the codings that `quantize` would give them."""
    open = frozenset(unscaled)
    spans = Twin(model, open).spans(model, settings)
    for number, graph in enumerate(model.graphs):
        codings = Codings(graph, settings.seed)
        pools = codings.pools = {i: Pool(i) for i, t in enumerate(graph.tensors) if t in open}
        for operator in graph.operators:
            definition = definition_of(operator)
            outputs = [index for index in operator.outputs if index in pools]
            if not (outputs and definition and (rule := definition.quantizing)):
                continue
            if fixed := rule.fixed.get(graph.tensors[outputs[0]].type):
                pools[outputs[0]].fixed = Quantization(*fixed)
            elif rule.shared:
                main = operator.inputs[definition.main_input]
                pools[outputs[0]].fixed = None if main in pools else graph.tensors[main].quant
                codings.merge([*outputs, *(index for index in operator.inputs if index in pools)])
        codings.choose_for_inputs({})
        codings.choose_the_rest({i: span for (n, i), span in spans.items() if n == number})


def _quantize_activations(
    model: Model, scheme: Scheme, settings: Calibration
) -> dict[Operator, str]:
    """Some of a runtime's rules concern scales, so only a trial shows what it refuses."""
    twin = Twin(model, activations=scheme.activations)
    called = {n for graph in model.graphs for op in graph.operators for n in op.called_graphs()}
    entries = {n: model.graphs[n] for n in entry_points(model) if n not in called}
    originals = {number: graph.clone() for number, graph in entries.items()}
    floats: dict[Operator, str] = {}
    while True:
        trials = {n: IntegerGraph(model, g, scheme, settings, floats) for n, g in entries.items()}
        needed = any(trial.needs_spans for trial in trials.values())
        spans, count = twin.spans(model, settings) if needed else {}, len(floats)
        for number, trial in trials.items():
            refused = trial.finish(
                {index: span for (n, index), span in spans.items() if n == number}
            )
            for operator, before in zip(entries[number].operators, originals[number].operators):
                if operator in refused and _may_stay(model, originals[number], before, settings):
                    floats[operator] = refused[operator]
        if len(floats) == count:
            return floats
        for number, graph in entries.items():
            _restore(graph, originals[number])


def _may_stay(model: Model, graph: Graph, operator: Operator, settings: Calibration) -> bool:
    """Not if floats are refused too, or the user has chosen a coding: `check` reports those."""
    node, definition = Node.declared(model, graph, operator), definition_of(operator)
    node.settings = Settings(arithmetic_for(settings.arithmetic, model.format))
    floats = (spec for spec in (*node.inputs, *node.outputs) if spec and spec.type == "FLOAT32")
    stated = any(
        spec.quant and spec.quant.scale.size + spec.quant.zero_point.size for spec in floats
    )
    return not stated and definition is not None and not refusal(node, definition)


def _restore(graph: Graph, original: Graph) -> None:
    """In place, since a recipe's lines are tied to these very tensors and operators."""
    del graph.tensors[len(original.tensors) :], graph.operators[len(original.operators) :]
    twins = Twins()
    for tensor, before in zip(graph.tensors, (tensor.clone(twins) for tensor in original.tensors)):
        tensor.type, tensor.quant, tensor.buffer = before.type, before.quant, before.buffer
    for operator, earlier in zip(graph.operators, original.operators):
        operator.inputs, operator.outputs = list(earlier.inputs), list(earlier.outputs)


def _warnings(model: Model, floats: Mapping[Operator, str]) -> Iterable[Finding]:
    """One for each kind of operator, at the first of them."""
    found: dict[str, Finding] = {}
    for number, graph in enumerate(model.graphs):
        for position, operator in enumerate(graph.operators):
            if operator in floats and operator.label not in found:
                problem = f"{operator.label} stays in floats: {floats[operator]}"
                path = ("graphs", number, "operators", position)
                found[operator.label] = Finding("warning", "stays-float", problem, path)
    return found.values()


def _quantize_weights(
    model: Model, graph: Graph, scheme: Scheme, settings: Calibration
) -> dict[Operator, str]:
    constants = Constants(model, graph, scheme, arithmetic_for(settings.arithmetic, model.format))
    floats = {}
    for operator in graph.operators:
        definition = definition_of(operator)
        hybrid = definition and has_hybrid_form(definition)
        if definition and hybrid and (reason := constants.store(operator, definition, None)):
            floats[operator] = reason
    constants.finish()
    return floats


def _halve_constants(graph: Graph) -> None:
    """Settings stay as they are, since runtimes want some of them constant."""
    widened: dict[int, int] = {}
    as_they_are = {*graph.inputs, *graph.outputs}
    uses = []
    for operator in graph.operators:
        definition = definition_of(operator)
        for position, index in enumerate(operator.inputs):
            operand = definition.operand(position) if definition else None
            if operand is None or operand.role not in (Role.DATA, Role.WEIGHT, Role.BIAS):
                as_they_are.add(index)
            uses.append((operator, position, index))
    for operator, position, index in uses:
        if index < 0 or index in as_they_are:
            continue
        if is_float_constant(tensor := graph.tensors[index]):
            values = np.clip(np.asarray(tensor.data), -_FLOAT16_MAX, _FLOAT16_MAX)
            tensor.type = "FLOAT16"
            tensor.data = values.astype(np.float16)
            widened[index] = added_like(graph, index, "FLOAT32")
            graph.operators.append(Operator(DEQUANTIZE.name, [index], [widened[index]]))
        operator.inputs[position] = widened.get(index, index)
