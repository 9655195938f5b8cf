"""Change what a graph takes and gives, and keep what TFLITE_METADATA says of that true."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from chef.binary import task_metadata
from chef.errors import ChefError, quoted
from chef.model import Graph, Model, Operator, Tensor
from chef.ops.definitions.quantize import DEQUANTIZE, QUANTIZE
from chef.values.real_units import coding_of, to_real, to_stored

_CONVERSIONS = (QUANTIZE.name, DEQUANTIZE.name)


def strip_conversions(model: Model, number: int) -> int:
    """Remove the operators that only convert an input or output, and say how many they were.

    Each end keeps its name and its place, and takes the type of the tensor behind it.
    """
    graph = model.graphs[number]
    count = len(graph.operators)
    outputs = [graph.tensors[index] for index in dict.fromkeys(graph.outputs)]
    converted = {tensor: graph.producer(tensor) for tensor in outputs}
    for outer in [graph.tensors[index] for index in dict.fromkeys(graph.inputs)]:
        _strip_input(model, number, outer)
    for outer, operator in converted.items():
        if operator and operator in graph.operators and _converts(graph, operator):
            inner = graph.tensors[operator.inputs[0]]
            if graph.index(inner) not in (*graph.inputs, *graph.outputs):
                inner.name, outer.name = outer.name, inner.name
            model.replace_outputs(outer, inner, number)
            if not graph.consumers(outer):
                model.remove(operator, outer)
    return count - len(graph.operators)


def _strip_input(model: Model, number: int, outer: Tensor) -> None:
    graph = model.graphs[number]
    readers = graph.consumers(outer)
    inners = [graph.tensors[op.outputs[0]] for op in readers if _converts(graph, op)]
    if not inners:
        return
    first = inners[0]
    alike = all(
        t.type == first.type
        and (t.scaling is first.scaling is None or bool(t.quant and t.quant.maps_like(first.quant)))
        for t in inners
    )
    if len(inners) < len(readers) or not alike or graph.index(outer) in graph.outputs:
        name = quoted(graph.label(graph.index(outer)))
        raise ChefError(f"the input {name} is not only converted, or not in one way alone")
    for inner in inners:
        model.replace_uses(inner, outer, number)
    model.remove(*readers, *inners)
    outer.type, outer.quant = first.type, first.quant
    model.refresh()


def _converts(graph: Graph, operator: Operator) -> bool:
    single = len(operator.inputs) == len(operator.outputs) == 1
    return operator.type in _CONVERSIONS and single and not graph.tensor(operator.inputs[0]).buffer


def redescribe(model: Model, original: Model) -> Iterator[str]:
    """Bring TFLITE_METADATA up to date with the ends of the edited model, or say why not."""
    pairs = [
        (
            number,
            side,
            [old.tensors[i] for i in getattr(old, side)],
            [new.tensors[i] for i in getattr(new, side)],
        )
        for number, (old, new) in enumerate(zip(original.graphs, model.graphs))
        for side in ("inputs", "outputs")
    ]
    pairs = [pair for pair in pairs if [*map(_form, pair[2])] != [*map(_form, pair[3])]]
    try:
        described = task_metadata.read(model) if pairs else None
    except ChefError as error:
        yield f"{task_metadata.NAME} is left as it was, since it cannot be read: {error}"
        return
    changed = False
    graphs = dict(enumerate((described or {}).get("graphs", ())))
    for number, side, olds, news in pairs:
        entries = graphs.get(number, {}).get(side, [])
        if entries and len(entries) == len(olds):
            changed |= sum(map(_follow, entries, olds, news)) > 0
            # Readers match entries to tensors by place, and refuse a model where the counts differ.
            entries += ({"name": tensor.name} for tensor in news[len(olds) :])
            changed |= len(news) > len(olds)
    if described and changed:
        task_metadata.write(model, described)


def _form(tensor: Tensor) -> object:
    return tensor.type, tensor.shape


def _follow(entry: dict[str, Any], old: Tensor, new: Tensor) -> bool:
    """Whether the entry had to change."""
    changed = False
    _, properties = entry.get("content", {}).get("properties", ("", {}))
    size = properties.get("default_size", {})
    before, after = (tuple(tensor.shape or ())[1:3] for tensor in (old, new))
    if (size.get("height"), size.get("width")) == before != after:
        size["height"], size["width"] = after
        changed = True
    # The range is that of the values as the tensor stores them.
    for end, values in entry.get("stats", {}).items() if old.type != new.type else ():
        if all(quant is None or quant.scale.size == 1 for quant in map(coding_of, (old, new))):
            real = to_real(values, quant) if (quant := coding_of(old)) else values
            stored = to_stored(real, quant, new.type) if (quant := coding_of(new)) else real
            entry["stats"][end], changed = stored.astype(np.float32), True
    return changed
