"""A model without all that ONE's recipes cannot say, as far as its results stay the same."""

import collections
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from chef.errors import quoted
from chef.model import Buffer, Graph, Model, Operator, Options, Tensor, dtypes
from chef.model.labels import unique_names
from chef.model.tables.compression import Compression
from chef.recipe import operator_names
from chef.recipe.cooking import fillers
from chef.recipe.message import Tree
from chef.schema.formats import CIRCLE, OPERATORS

_HINTS = {
    "debug_metadata_index": "links to debugging metadata",
    "mutating_variable_inputs": "mutating_variable_inputs, which is_variable also tells",
    "reads_buffer_zero": "references to buffer 0",
}
_GAUSSIAN_TYPES = ("FLOAT32", "INT32", "INT16", "UINT8")


class Plain(NamedTuple):
    """`fillers` are by the identity of the buffer that they replace."""

    model: Model
    fillers: dict[int, Tree]
    notes: list[str]


def plain(original: Model, stand_ins: Mapping[int, Tree]) -> Plain:
    """What matters to the results stays, for the caller to refuse."""
    model, kept = original.clone(), {}
    removed = [*_model_parts(model)]
    owners = collections.Counter(id(t.buffer) for g in model.graphs for t in g.tensors if t.buffer)
    if max(owners.values(), default=0) > 1:
        removed.append("the sharing of buffers: each tensor has its own copy")
    for number, (graph, source) in enumerate(zip(model.graphs, original.graphs)):
        removed += _graph_parts(graph, number)
        for tensor, before in zip(graph.tensors, source.tensors):
            removed += _tensor_parts(tensor)
            if filler := stand_ins.get(id(before.buffer)):
                if filler["tag"] == "gaussian" and tensor.type in _GAUSSIAN_TYPES:
                    kept[id(tensor.buffer)] = filler
                else:
                    _draw(tensor, filler)
        tensors = dict(enumerate(graph.tensors))
        for operator in graph.operators:
            removed += _operator_parts(operator, tensors)
    removed += _lower_versions(model)
    return Plain(model, kept, [f"left out {what}" for what in dict.fromkeys(removed)])


def _model_parts(model: Model) -> Iterator[str]:
    # Compressed constants mean nothing without their metadata and buffers.
    if not Compression.of(model):
        yield from (f"the metadata {quoted(entry.name)}" for entry in model.metadata)
        yield from ["unreferenced buffers"] * bool(model.unreferenced_buffers)
        model.metadata, model.unreferenced_buffers = [], {}
    parts = {
        "the description": model.description,
        f"the model's version, {model.version}": model.version != 3,
        "the nameless metadata": model.metadata_buffers,
        "unused operator codes": model.unused_codes,
        "appended bytes": model.appended,
        "the attached files": model.archive,
        "the signatures' tags": any(signature.extra for signature in model.signatures),
    }
    yield from (what for what, present in parts.items() if present)
    model.description, model.version, model.archive = None, 3, None
    model.metadata_buffers, model.unused_codes, model.appended = [], [], []
    for signature in model.signatures:
        signature.extra = {}
    if model.format == CIRCLE.name:
        yield from (f"the signature {quoted(signature.key)}" for signature in model.signatures)
        yield from ["the place of constants after the FlatBuffer"] * model.external_data
        model.signatures, model.external_data = [], False


def _graph_parts(graph: Graph, number: int) -> Iterator[str]:
    if graph.name is None:
        graph.name = f"sub_{number}" if number else "main"
        yield "that a graph has no name"
    for tensor, name in zip(graph.tensors, unique_names(graph.tensors)):
        if tensor.name != name:
            tensor.name = name
            yield "missing and repeated tensor names: such tensors are numbered"
    yield from _hints(graph)


def _tensor_parts(tensor: Tensor) -> Iterator[str]:
    yield from _hints(tensor)
    if tensor.has_rank:
        tensor.has_rank = False
        yield "has_rank"
    if tensor.buffer is not None:
        yield from ["the place of constants after the FlatBuffer"] * tensor.buffer.external
        tensor.buffer = Buffer(tensor.buffer.raw)


def _draw(tensor: Tensor, filler: Tree) -> None:
    """Give a tensor the values of a filler that ONE lacks."""
    values = fillers.plan(tensor, filler["tag"], filler["arg"], f"0/{tensor.name}").make()
    tensor.buffer = Buffer(dtypes.encode(values, tensor.type))


def _operator_parts(operator: Operator, tensors: Mapping[int, Tensor]) -> Iterator[str]:
    yield from _hints(operator)
    inner = [tensors.get(index) for index in operator.intermediates]
    if inner and not any(tensor and tensor.scaling for tensor in inner):
        operator.intermediates = ()
        yield "intermediates without scales"
    table = OPERATORS[operator.type].options_table if operator.type in OPERATORS else None
    if operator.options is None and table and operator.type not in operator_names.BARE_BY_DEFAULT:
        operator.options = Options.of(table)
        yield from [f"that {operator.label} has no options"] * bool(operator.options.fields)
    if (options := operator.options) is None:
        return
    types = [tensors[index].type for index in operator.inputs if index in tensors]
    hybrid = types[:1] == ["FLOAT32"] and not {"INT8", "UINT8", "INT4"}.isdisjoint(types)
    without_effect = {
        "asymmetric_quantize_inputs": not hybrid,
        "pot_scale_int16": "INT16" not in types,
        "quantized_bias_type": "INT16" not in types,
    }
    for name in options.fields.keys() & without_effect:
        if without_effect[name] and getattr(options, name) != options.defaults[name]:
            setattr(options, name, options.defaults[name])
            yield f"{name}, where it has no effect"


def _lower_versions(model: Model) -> Iterator[str]:
    """ONE gives all operators of a kind their highest version, and custom ones none."""
    operators = [operator for graph in model.graphs for operator in graph.operators]
    highest: dict[str, int] = {}
    for operator in (operator for operator in operators if not operator.is_custom):
        highest[operator.label] = max(operator.version, highest.get(operator.label, 0))
    for operator in operators:
        if operator.version != (version := 1 if operator.is_custom else highest[operator.label]):
            yield f"version {operator.version} of {operator.label}, which becomes {version}"
            operator.version = version


def _hints(part: Graph | Tensor | Operator) -> list[str]:
    return [_HINTS[name] for name in _HINTS if part.extra.pop(name, None) is not None]
