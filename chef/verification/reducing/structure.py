"""Take away what a fault does not need: operators, outputs, operands, options and labels."""

import functools
import re
from collections.abc import Callable, Iterator

from chef.analysis.defaults import choose_versions, imply_options
from chef.model import Model, Operator, Tensor
from chef.ops.node import Node
from chef.ops.operands import Role
from chef.verification.reducing.draft import Draft, Edit, free_tensors, operand_at
from chef.verification.specimen import Specimen


def fewer_parts(specimen: Specimen) -> Iterator[Edit]:
    """Each of these edits renumbers, so each looks at the whole specimen anew."""
    yield from (_fewer_outputs, _bypassed, _fewer_operands, _frozen_inputs)


def _fewer_outputs(specimen: Specimen) -> Iterator[Specimen]:
    outputs = specimen.model.graph().outputs
    for position in range(len(outputs)) if len(outputs) > 1 else ():
        draft = Draft(specimen)
        draft.model.set_outputs(outputs[:position] + outputs[position + 1 :])
        yield draft.pruned()


def _bypassed(specimen: Specimen) -> Iterator[Specimen]:
    """Without an operator that only lies between two that matter."""
    graph = specimen.model.graph()
    for operator in graph.operators if len(graph.operators) > 1 else ():
        for result in operator.outputs[:1]:
            for source in filter((-1).__ne__, operator.inputs):
                if graph.tensors[source].type == graph.tensors[result].type:
                    draft = Draft(specimen)
                    draft.model.replace_uses(result, source)
                    shorter = draft.pruned()
                    if 0 < len(draft.graph.operators) < len(graph.operators):
                        yield from Draft(shorter).inferred()


def _fewer_operands(specimen: Specimen) -> Iterator[Specimen]:
    for position, operator in enumerate(specimen.model.graph().operators):
        for slot, index in enumerate(operator.inputs):
            operand = operand_at(operator, slot)
            if index < 0 or not operand or not (operand.optional or operand.repeated):
                continue
            draft = Draft(specimen)
            inputs = draft.graph.operators[position].inputs
            inputs[slot : slot + 1] = [] if operand.repeated else [-1]
            yield from Draft(draft.pruned()).inferred()


def _frozen_inputs(specimen: Specimen) -> Iterator[Specimen]:
    """Cutting made inputs of the weights and shapes that other operators computed."""
    graph, free = specimen.model.graph(), free_tensors(specimen)
    for index, values in zip(graph.inputs, specimen.inputs) if len(graph.inputs) > 1 else ():
        operand = free[index]
        if operand and operand.role is not Role.DATA and values.size:
            draft = Draft(specimen)
            draft.model.set_inputs([other for other in graph.inputs if other != index])
            draft.graph.tensors[index].data = values
            yield draft.done()


def usual_options(specimen: Specimen) -> Iterator[Edit]:
    for position, operator in enumerate(specimen.model.graph().operators):
        for name in operator.options.values() if operator.options else ():
            yield functools.partial(_with_default, position, name)


def _with_default(position: int, name: str, specimen: Specimen) -> Iterator[Specimen]:
    draft = Draft(specimen)
    options = draft.graph.operators[position].options
    assert options is not None
    value, default = getattr(options, name), options.defaults[name]
    # The schema's 0 is seldom a valid size or factor, where a 1 would be.
    is_least = type(value) in (int, float) and value == 1 and default == 0
    if name not in options.graph_fields and not is_least and repr(value) != repr(default):
        setattr(options, name, default)
        yield from draft.inferred()


def plain_labels(_specimen: Specimen) -> Iterator[Edit]:
    changes = (_without_notes, _with_fixed_shapes, _with_implied_settings, _with_short_names)
    # All at once is the usual case, and each trial may have to wait for a hang.
    for chosen in (changes, *((change,) for change in changes)):
        yield functools.partial(_changed, chosen)


def _changed(changes: tuple[Callable[[Model], None], ...], specimen: Specimen) -> list[Specimen]:
    draft = Draft(specimen)
    for change in changes:
        change(draft.model)
    return [draft.done()]


def _without_notes(model: Model) -> None:
    model.description, model.archive = None, None
    model.signatures, model.metadata, model.metadata_buffers = [], [], []
    model.unused_codes, model.graph().name = [], "main"
    for tensor in model.graph().tensors:
        tensor.has_rank = tensor.has_rank and not tensor.shape
        if (quant := tensor.quant) is not None:
            quant.min = quant.max = quant.min[:0]
            tensor.quant = quant if quant.scale.size or quant.details else None


def _with_fixed_shapes(model: Model) -> None:
    for tensor in model.graph().tensors:
        tensor.shape_signature = None


def _with_implied_settings(model: Model) -> None:
    graph = model.graph()
    for operator in graph.operators:
        imply_options(Node.declared(model, graph, operator), ())
    choose_versions((graph, operator) for operator in graph.operators if not operator.is_custom)


def _with_short_names(model: Model) -> None:
    graph = model.graph()
    words = {
        index: _word(operator, slot, graph.tensors[index])
        for operator in reversed(graph.operators)
        for slot, index in enumerate(operator.inputs)
        if index >= 0
    }
    words |= dict.fromkeys(graph.outputs, "out") | dict.fromkeys(graph.inputs, "x")
    counts: dict[str, int] = {}
    for index in dict.fromkeys([*graph.inputs, *graph.outputs, *range(len(graph.tensors))]):
        word = words.get(index, "t")
        counts[word] = counts.get(word, 0) + 1
        graph.tensors[index].name = word if counts[word] == 1 else f"{word}{counts[word]}"


def _word(operator: Operator, slot: int, tensor: Tensor) -> str:
    operand = operand_at(operator, slot)
    if not tensor.has_own_values:
        return "t"
    return re.sub(r"\W+", "_", operand.name) if operand and operand.role is not Role.DATA else "c"
