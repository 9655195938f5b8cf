"""What `info` says of a model, for people."""

from collections.abc import Iterator
from typing import Any

from chef.errors import printable, quoted
from chef.reports.summary import Facts

_LISTED_CHANNELS = 4
_MOST_REASONS = 10
_LONGEST_VALUE = 200
# Options that say nothing to a reader at these values.
_NEUTRAL = {
    "dilation_w_factor": 1,
    "dilation_h_factor": 1,
    "pot_scale_int16": True,
    "quantized_bias_type": "FLOAT32",
}
_EMPTY: tuple[Any, ...] = (None, False, "NONE", "DEFAULT", "FLEXBUFFERS", [], {})


def as_text(facts: Facts) -> str:
    lines = [*_model(facts)] if "graphs" in facts else [f"{facts['file']}: a bundle"]
    for member in facts.get("members", ()):
        kind = f", a {_title(member['format'])} model" if member["format"] else ""
        lines.append(f"member: {quoted(member['name'])}, {member['bytes']:,} bytes{kind}")
    if models := [m for m in facts.get("members", ()) if m["format"] and "graphs" not in facts]:
        lines.append(f"name a model to see more, as in {facts['file']}:{models[0]['name']}")
    return "\n".join(map(printable, lines))


def _model(facts: Facts) -> Iterator[str]:
    yield f"{facts['file'] or 'model'}: {_title(facts['format'])}, version {facts['version']}"
    if facts["description"]:
        yield f"description: {facts['description']}"
    said = dict(facts["tflite_metadata"] or {})
    described = dict(enumerate(said.pop("graphs", ())))
    if "error" in said:
        yield f"TFLITE_METADATA cannot be read: {said['error']}"
    elif said:
        yield f"described as: {_value(said)}"
    for number, graph in enumerate(facts["graphs"]):
        yield from _graph(number, graph, described.get(number, {}))
    for signature in facts["signatures"]:
        ends = (
            ", ".join(str(e["name"]) for e in signature[side]) for side in ("inputs", "outputs")
        )
        key = quoted(signature["key"])
        yield f"signature {key}, graph {signature['graph']}: {' -> '.join(ends)}"
    yield "operators:" if facts["operators"] else "operators: none"
    yield from (
        f"  {o['count']:5,} {o['type']} (version {o['version']})" for o in facts["operators"]
    )
    yield f"weights: {facts['weight_bytes']:,} bytes in {facts['constants']:,} constant(s)"
    yield f"parameters: {facts['parameters']:,}"
    for heading, key in (("metadata", "metadata"), ("attached file", "attached_files")):
        yield from (f"{heading}: {quoted(e['name'])}, {e['bytes']:,} bytes" for e in facts[key])
    if facts["appended_bytes"]:
        yield f"appended: {facts['appended_bytes']:,} bytes"
    if facts["format"] == "tflite":
        release = facts["oldest_runtime"]
        oldest = f"TensorFlow Lite {release}" if release else "no known release of TensorFlow Lite"
        yield f"oldest runtime that loads its builtin operators: {oldest}"
    reasons = facts["unsupported"]
    more = f"; and {len(reasons) - _MOST_REASONS} more" * (len(reasons) > _MOST_REASONS)
    refusal = f"cannot run {'; '.join(reasons[:_MOST_REASONS])}{more}"
    yield f"interpreter: {refusal if reasons else 'runs it'}"


def _graph(number: int, graph: Facts, described: Facts) -> Iterator[str]:
    name = f" {quoted(graph['name'])}" if graph["name"] else ""
    yield f"graph {number}{name}: {graph['operators']:,} operators, {graph['tensors']:,} tensors"
    for side, heading in (("inputs", "input "), ("outputs", "output")):
        said = dict(enumerate(described.get(side, ())))
        for position, tensor in enumerate(graph[side]):
            yield f"  {heading} {_tensor(tensor)}"
            for key, value in said.get(position, {}).items():
                yield f"           {key}: {_value(value)}"
    work, peak = graph["multiply_adds"], graph["peak_activation_bytes"]
    yield f"  multiply-adds: {work:,}; peak activation memory: {peak:,} bytes"
    yield from map(_operator, graph.get("ops", ()))


def _tensor(tensor: Facts) -> str:
    shape = tensor.get("shape_signature", tensor["shape"])
    text = f"{quoted(tensor['label'])}: {tensor['type']} {'(no shape)' if shape is None else shape}"
    if quant := tensor.get("quant"):
        if len(quant["scale"]) > _LISTED_CHANNELS:
            return f"{text}, {len(quant['scale'])} scales along {quant['quantized_dimension']}"
        scale, zero = (" ".join(map(str, quant[key])) for key in ("scale", "zero_point"))
        return f"{text}, scale {scale}, zero point {zero}"
    return text


def _operator(operator: Facts) -> str:
    def operand(facts: Facts | None, named: bool) -> str:
        if facts is None:
            return "-"
        sizes = "" if facts["shape"] is None else f"[{','.join(map(str, facts['shape']))}]"
        lead = f"{facts['label']} " if named else "const " * facts["constant"]
        return f"{lead}{facts['type']}{sizes}"

    inputs = ", ".join(operand(facts, False) for facts in operator["inputs"])
    outputs = ", ".join(operand(facts, True) for facts in operator["outputs"])
    options = " ".join(
        f"{name}={_value(value, nested=True)}"
        for name, value in operator["options"].items()
        if not any(value == empty and type(value) is type(empty) for empty in _EMPTY)
        if value != (0 if name.endswith("_mask") else _NEUTRAL.get(name))
    )
    return f"{operator['number']:7} {operator['type']} {inputs} -> {outputs}  {options}".rstrip()


def _value(value: Any, nested: bool = False) -> str:
    if isinstance(value, dict):
        text = ", ".join(f"{key}: {_value(inner, True)}" for key, inner in value.items())
        return f"{{{text}}}" if nested else text
    if isinstance(value, list):
        text = ", ".join(_value(item, nested or len(value) > 1) for item in value)
        return f"[{text}]" if nested else text
    text = str(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."


def _title(format: str) -> str:
    return {"tflite": "TFLite", "circle": "Circle"}[format]
