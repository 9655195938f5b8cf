"""Quantize a float model for tests: validly, and so that seeded inputs use each tensor's range."""

from collections.abc import Iterable

import numpy as np

from chef.analysis.validator import blocking, findings_of
from chef.errors import ChefError
from chef.limits import MAX_BYTES
from chef.model import Graph, Model, Operator, Quantization, Tensor
from chef.ops.operands import Range, Role
from chef.ops.registry import definition_of
from chef.ops.versions import required_version
from chef.transforms.quantizing.calibration import Calibration, Twin, entry_points
from chef.transforms.quantizing.codings import Codings, Pool
from chef.transforms.quantizing.constants import Constants, is_float_constant
from chef.transforms.quantizing.rewriting import IntegerGraph, added_like
from chef.transforms.quantizing.schemes import DEQUANTIZE, Scheme, scheme_named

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
    if not isinstance(model, Model):
        raise ChefError(f"quantize takes a Model from chef.load, not {type(model).__name__}")
    if errors := blocking(findings_of(model)):
        raise ChefError.of(errors)
    result = model.clone()
    quantize_in_place(result, scheme, Calibration(seed, float_range, max_bytes))
    return result


def quantize_in_place(model: Model, name: str, settings: Calibration) -> None:
    scheme = scheme_named(name)
    if scheme is None or not model.graphs:
        return
    count = sum(len(graph.operators) for graph in model.graphs)
    if scheme.activations:
        _quantize_activations(model, scheme, settings)
    else:
        for graph in model.graphs:
            (_halve_constants if scheme.weights == "FLOAT16" else _quantize_weights)(
                model, graph, scheme
            )
    if count < sum(len(graph.operators) for graph in model.graphs):
        model.sort()
    for graph in model.graphs:
        for operator in graph.operators:
            operator.version = max(operator.version, required_version(operator, graph) or 1)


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


def _quantize_activations(model: Model, scheme: Scheme, settings: Calibration) -> None:
    twin = Twin(model)
    called = {n for graph in model.graphs for op in graph.operators for n in op.called_graphs()}
    graphs = {
        number: IntegerGraph(model, model.graphs[number], scheme, settings)
        for number in entry_points(model)
        if number not in called
    }
    spans = twin.spans(model, settings)
    for number, graph in graphs.items():
        graph.finish({index: span for (n, index), span in spans.items() if n == number})


def _quantize_weights(model: Model, graph: Graph, scheme: Scheme) -> None:
    constants = Constants(model, graph, scheme)
    for operator in graph.operators:
        definition = definition_of(operator)
        if definition and definition.quantizing and definition.quantizing.hybrid:
            constants.store(operator, definition, None)
    constants.finish()


def _halve_constants(_model: Model, graph: Graph, _scheme: Scheme) -> None:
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
