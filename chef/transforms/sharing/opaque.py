"""Take out of a model everything, constants aside, in which learned values could hide."""

import re
from typing import Any

import numpy as np

from chef.errors import quoted
from chef.model import Buffer, Graph, Metadata, Model, Operator, Options, flex
from chef.model.tables.memory_plan import MemoryPlan
from chef.model.tables.operator_tables import ControlDependencies, ExecutionPlan
from chef.ops.operands import Role
from chef.ops.registry import definition_of
from chef.recipe import custom
from chef.schema.layout import ARRAY, STRING

_STRUCTURAL_METADATA = {kind.name for kind in (ControlDependencies, ExecutionPlan, MemoryPlan)}
_VERSION = re.compile(rb"[\d.]{0,12}\0*")


def strip(model: Model) -> list[str]:
    """Says what went, and which metadata stayed."""
    removed: dict[str, object] = {
        "appended bytes": model.appended,
        "the attached files": model.archive,
        "unreferenced buffers": model.unreferenced_buffers,
        "the nameless metadata": model.metadata_buffers,
    }
    for graph in model.graphs:
        for operator in _decoders(graph):
            removed[f"{operator.label}, whose results are constants now"] = True
            for index in operator.outputs:
                graph.tensors[index].buffer = _PLACEHOLDER
            operator.outputs = []
            model.remove(operator)
        for operator in graph.operators:
            removed |= dict.fromkeys(_strip_operator(operator), True)
        for tensor in graph.tensors:
            tensor.extra.pop("compression_type", None)
            tensor.extra.pop("reads_buffer_zero", None)
            if tensor.buffer and tensor.dtype is None:
                tensor.buffer, removed[f"the data of {tensor.type} tensors"] = None, True
            if quant := tensor.quant:
                if quant.min.size or quant.max.size:
                    quant.min = quant.max = np.empty(0)
                    removed["recorded ranges"] = True
                if quant.details and _strip_options(quant.details):
                    removed["custom quantization"] = True
                tensor.quant = quant if quant.values() else None
            if tensor.sparsity:
                removed["the places of sparse values"] = True
    kept = [entry for entry in model.metadata if _is_structural(entry)]
    removed |= {
        f"the metadata {quoted(e.name)}": True for e in model.metadata if not _is_structural(e)
    }
    model.metadata, model.metadata_buffers = kept, []
    model.appended, model.archive, model.unreferenced_buffers = [], None, {}
    notes = [f"left out {what}" for what, present in removed.items() if present]
    return notes + [f"kept the metadata {quoted(entry.name)}" for entry in kept]


# Marks a tensor as a constant; a filler takes its place.
_PLACEHOLDER = Buffer(b"\0")


def _decoders(graph: Graph) -> list[Operator]:
    """Custom operators that turn coded constants into others. Random input is no such code."""

    def reads_code(operator: Operator) -> bool:
        definition = definition_of(operator)
        return definition is None or all(o.role is Role.SETTING for o in definition.inputs)

    def all_are(indices: list[int], constant: bool) -> bool:
        tensors = [graph.tensors[i] for i in indices if 0 <= i < len(graph.tensors)]
        plain = (bool(t.buffer) == constant and t.dtype is not None for t in tensors)
        return len(tensors) == len(indices) > 0 and all(plain)

    return [
        operator
        for operator in graph.operators
        if operator.is_custom and reads_code(operator)
        if all_are(operator.inputs, constant=True) and all_are(operator.outputs, constant=False)
    ]


def _is_structural(entry: Metadata) -> bool:
    if entry.name == "min_runtime_version":
        return bool(_VERSION.fullmatch(bytes(entry.buffer or b"")))
    return entry.name in _STRUCTURAL_METADATA


def _strip_operator(operator: Operator) -> list[str]:
    definition, changed = definition_of(operator), []
    for options in filter(None, (operator.options, operator.second_options)):
        changed += _strip_options(options)
        for name, value in definition.stand_in_options.items() if definition else ():
            if name in options.fields:
                setattr(options, name, value)
                changed.append(name)
    if operator.custom_options:
        known = definition.custom_options if definition else ()
        given = (flex.read_map(bytes(operator.custom_options)) or {}) if known else {}
        values = {key: value for key, value in given.items() if key in known}
        is_struct = definition and definition.custom_struct_bytes == len(operator.custom_options)
        if not is_struct and (not values or values != given):
            operator.custom_options = Buffer(custom.encode(values)) if known else None
            operator.large_custom_options = False
            changed.append("custom options")
    return [f"the {name} of {operator.label}" for name in changed]


def _strip_options(options: Options) -> list[str]:
    """Numbers and lists of integers set up an operator. Text, bytes and lists of floats go."""
    changed = []
    for name, value in options.values().items():
        field = options.fields[name]
        stand_in: Any = value
        if field.kind == STRING and not name.endswith(("name", "container")):
            stand_in = value and ""
        elif field.kind == ARRAY and field.type == "uint8":
            # Runtimes take these for FlexBuffer maps, and do not ask whether they are there.
            stand_in = None if value is None else custom.encode({})
        elif field.kind == ARRAY and field.type.startswith("float"):
            stand_in = tuple(np.linspace(-1, 1, len(value)).tolist())
        if stand_in is not value and np.size(value):
            setattr(options, name, stand_in)
            changed.append(name)
    return changed
