"""What is in a model, for scripts. No weights are read."""

import collections
import os
from collections.abc import Callable
from typing import Any

from chef import storage
from chef.analysis.validator import blocking, findings_of
from chef.interpreter.interpreter import unsupported
from chef.limits import MAX_BYTES
from chef.model import Graph, Model, Operator, Tensor, flex
from chef.model.bulk import bulk_work
from chef.model.misuse import explained
from chef.ops.versions import oldest_runtime
from chef.recipe import custom
from chef.reports import costs
from chef.reports.described import attached_files, described, plain

Facts = dict[str, Any]


def info(model: Any, *, ops: bool = False) -> Facts:
    """Facts about a Model, or anything that `load` takes, as values that JSON can hold.

    With `ops`, each graph lists its operators. A bundle also gives its `members`, and nothing else
    unless exactly one of them is a model.
    """
    return facts_of(model, storage.as_model, ops, MAX_BYTES)


def facts_of(source: Any, load: Callable[[Any], Model], ops: bool, max_bytes: int) -> Facts:
    members = storage.members(source, max_bytes) if isinstance(source, str | os.PathLike) else []
    listed = [{"name": m.name, "bytes": m.size, "format": m.format} for m in members]
    if members and sum(bool(member.format) for member in members) != 1:
        return {"file": os.fspath(source), "members": listed}
    model = load(source)
    with explained(model), bulk_work("the summary"):
        return _facts(model, ops) | ({"members": listed} if listed else {})


def _facts(model: Model, ops: bool) -> Facts:
    codes = collections.Counter(
        (operator.label, operator.version) for graph in model.graphs for operator in graph.operators
    )
    constants = {id(t.buffer): len(t.buffer) for g in model.graphs for t in g.tensors if t.buffer}
    graphs = [
        _graph(model, graph, ops) | {"multiply_adds": work, "peak_activation_bytes": peak}
        for graph, (work, peak) in zip(model.graphs, costs.graph_costs(model))
    ]
    first = graphs[0] if graphs else {}
    return {
        "file": model.origin.file,
        "format": model.format or "tflite",
        "version": model.version,
        "description": model.description,
        "graphs": graphs,
        "signatures": [
            {
                "key": signature.key,
                "graph": signature.graph,
                "inputs": _named(model, signature.graph, signature.inputs),
                "outputs": _named(model, signature.graph, signature.outputs),
            }
            for signature in model.signatures
        ],
        "operators": [
            {"type": label, "version": version, "count": count}
            for (label, version), count in sorted(codes.items(), key=lambda e: (-e[1], e[0]))
        ],
        "constants": len(constants),
        "weight_bytes": sum(constants.values()),
        "parameters": costs.parameters(model),
        "multiply_adds": first.get("multiply_adds", 0),
        "peak_activation_bytes": first.get("peak_activation_bytes", 0),
        "metadata": [{"name": name, "bytes": len(data or b"")} for name, data in model.metadata],
        "tflite_metadata": described(model),
        "attached_files": attached_files(model),
        "appended_bytes": sum(len(part.buffer) for part in model.appended),
        "oldest_runtime": None if model.format == "circle" else oldest_runtime(model),
        # `run` also refuses what `check` finds to have no meaning.
        "unsupported": unsupported(model) or [f.message for f in blocking(findings_of(model))],
    }


def describe_tensor(tensor: Tensor) -> Facts:
    facts: Facts = {"name": tensor.name, "type": tensor.type}
    facts["shape"] = None if tensor.shape is None else list(tensor.shape)
    if tensor.shape_signature:
        facts["shape_signature"] = list(tensor.shape_signature)
    if quant := tensor.scaling:
        facts["quant"] = {
            "scale": plain(quant.scale),
            "zero_point": quant.zero_point.tolist(),
            "quantized_dimension": quant.quantized_dimension,
        }
    return facts


def _graph(model: Model, graph: Graph, ops: bool) -> Facts:
    labels = dict(enumerate(graph.labels()))

    def ends(indices: list[int]) -> list[Facts]:
        known = (index for index in indices if index in labels)
        return [describe_tensor(graph.tensors[i]) | {"label": labels[i]} for i in known]

    facts: Facts = {
        "name": graph.name,
        "operators": len(graph.operators),
        "tensors": len(graph.tensors),
        "inputs": ends(graph.inputs),
        "outputs": ends(graph.outputs),
    }
    if ops:
        operands = {i: _operand(graph.tensors[i], label) for i, label in labels.items()}
        facts["ops"] = [
            {
                "number": number,
                "type": operator.label,
                "version": operator.version,
                "inputs": [operands.get(index) for index in operator.inputs],
                "outputs": [operands.get(index) for index in operator.outputs],
                "options": _options(operator),
                "multiply_adds": costs.multiply_adds(model, graph, operator),
            }
            for number, operator in enumerate(graph.operators)
        ]
    return facts


def _operand(tensor: Tensor, label: str) -> Facts:
    shape = tensor.shape_signature or tensor.shape
    listed = None if shape is None else list(shape)
    return {"label": label, "type": tensor.type, "shape": listed, "constant": bool(tensor.buffer)}


def _options(operator: Operator) -> Facts:
    values: Facts = {}
    for options in filter(None, (operator.options, operator.second_options)):
        values |= options.values()
    if attributes := values.get(custom.ATTRIBUTES):
        values[custom.ATTRIBUTES] = _map_or_bytes(bytes(attributes))
    if operator.custom_options:
        given = _map_or_bytes(operator.custom_options.raw.data)
        values |= given if isinstance(given, dict) else {"custom_options": given}
    return dict(plain(values))


def _map_or_bytes(raw: bytes | memoryview) -> Facts | str:
    values = flex.read_map(bytes(raw[: flex.LARGEST_MAP + 1]))
    return f"{len(raw):,} bytes" if values is None else values


def _named(model: Model, graph: int, pairs: list[tuple[str | None, int]]) -> list[Facts]:
    tensors = model.graphs[graph].tensors if graph < len(model.graphs) else []
    return [
        {"name": name, "tensor": tensors[index].name if 0 <= index < len(tensors) else None}
        for name, index in pairs
    ]
