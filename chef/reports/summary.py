"""What is in a model, for people and for scripts. No weights are read."""

import collections
import io
import math
import zipfile
from typing import Any

from chef.errors import printable, quoted
from chef.interpreter.interpreter import unsupported
from chef.model import Buffer, Graph, Model, Tensor
from chef.model.misuse import explained
from chef.storage import as_model
from chef.values.scalars import format_float

_LISTED_CHANNELS = 4


def info(model: Any) -> dict[str, Any]:
    """Facts about a Model, or anything that `load` takes, as values that JSON can hold."""
    model = as_model(model)
    with explained(model):
        return _facts(model)


def _facts(model: Model) -> dict[str, Any]:
    codes = collections.Counter(
        (operator.label, operator.version) for graph in model.graphs for operator in graph.operators
    )
    constants = {id(t.buffer): len(t.buffer) for g in model.graphs for t in g.tensors if t.buffer}
    return {
        "file": model.origin.file,
        "format": model.format or "tflite",
        "version": model.version,
        "description": model.description,
        "graphs": [_graph(graph) for graph in model.graphs],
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
        "metadata": [{"name": name, "bytes": len(data or b"")} for name, data in model.metadata],
        "attached_files": _attached(model.archive),
        "appended_bytes": sum(len(part.buffer) for part in model.appended),
        "unsupported": unsupported(model),
    }


def describe_tensor(tensor: Tensor) -> dict[str, Any]:
    facts: dict[str, Any] = {"name": tensor.name, "type": tensor.type}
    facts["shape"] = None if tensor.shape is None else list(tensor.shape)
    if tensor.shape_signature:
        facts["shape_signature"] = list(tensor.shape_signature)
    if quant := tensor.scaling:
        scales = quant.scale.tolist()
        facts["quant"] = {
            "scale": [float(format_float(s)) if math.isfinite(s) else None for s in scales],
            "zero_point": quant.zero_point.tolist(),
            "quantized_dimension": quant.quantized_dimension,
        }
    return facts


def as_text(facts: dict[str, Any]) -> str:
    title = {"tflite": "TFLite", "circle": "Circle"}[facts["format"]]
    lines = [f"{facts['file'] or 'model'}: {title}, version {facts['version']}"]
    if facts["description"]:
        lines.append(f"description: {facts['description']}")
    for number, graph in enumerate(facts["graphs"]):
        name = f" {quoted(graph['name'])}" if graph["name"] else ""
        counts = f"{graph['operators']:,} operators, {graph['tensors']:,} tensors"
        lines.append(f"graph {number}{name}: {counts}")
        lines += [f"  input  {_tensor_text(tensor)}" for tensor in graph["inputs"]]
        lines += [f"  output {_tensor_text(tensor)}" for tensor in graph["outputs"]]
    for signature in facts["signatures"]:
        ends = (
            ", ".join(str(e["name"]) for e in signature[side]) for side in ("inputs", "outputs")
        )
        key = quoted(signature["key"])
        lines.append(f"signature {key}, graph {signature['graph']}: {' -> '.join(ends)}")
    lines.append("operators:" if facts["operators"] else "operators: none")
    lines += [f"  {o['count']:5,} {o['type']} (version {o['version']})" for o in facts["operators"]]
    lines.append(f"weights: {facts['weight_bytes']:,} bytes in {facts['constants']:,} constant(s)")
    for heading, key in (("metadata", "metadata"), ("attached file", "attached_files")):
        lines += [f"{heading}: {quoted(e['name'])}, {e['bytes']:,} bytes" for e in facts[key]]
    if facts["appended_bytes"]:
        lines.append(f"appended: {facts['appended_bytes']:,} bytes")
    missing = ", ".join(facts["unsupported"])
    lines.append(f"interpreter: {f'cannot run {missing}' if missing else 'has every operator'}")
    return "\n".join(map(printable, lines))


def _graph(graph: Graph) -> dict[str, Any]:
    def ends(indices: list[int]) -> list[dict[str, Any]]:
        return [describe_tensor(graph.tensors[i]) for i in indices if 0 <= i < len(graph.tensors)]

    return {
        "name": graph.name,
        "operators": len(graph.operators),
        "tensors": len(graph.tensors),
        "inputs": ends(graph.inputs),
        "outputs": ends(graph.outputs),
    }


def _named(model: Model, graph: int, pairs: list[tuple[str | None, int]]) -> list[dict[str, Any]]:
    tensors = model.graphs[graph].tensors if graph < len(model.graphs) else []
    return [
        {"name": name, "tensor": tensors[index].name if 0 <= index < len(tensors) else None}
        for name, index in pairs
    ]


def _attached(archive: Buffer | None) -> list[dict[str, Any]]:
    if archive is None:
        return []
    try:
        with zipfile.ZipFile(io.BytesIO(archive.raw.data)) as files:
            return [
                {"name": entry.filename, "bytes": entry.file_size} for entry in files.infolist()
            ]
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return [{"name": "(a damaged zip archive)", "bytes": len(archive)}]


def _tensor_text(tensor: dict[str, Any]) -> str:
    shape = tensor.get("shape_signature", tensor["shape"])
    text = f"{quoted(tensor['name'])}: {tensor['type']} {'(no shape)' if shape is None else shape}"
    if quant := tensor.get("quant"):
        if len(quant["scale"]) > _LISTED_CHANNELS:
            return f"{text}, {len(quant['scale'])} scales along {quant['quantized_dimension']}"
        scale, zero = (" ".join(map(str, quant[key])) for key in ("scale", "zero_point"))
        return f"{text}, scale {scale}, zero point {zero}"
    return text
