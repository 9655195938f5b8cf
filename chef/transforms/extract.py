"""Cut a part out of a model, as a valid model with nothing unused left in it."""

import copy
import dataclasses
from collections.abc import Iterable, Sequence

from chef.analysis.inference import indices_fit
from chef.analysis.structure import tensor_name
from chef.errors import ChefError, Finding, printable, quoted
from chef.model import Graph, Model, Operator, Options, Origin, Signature, Tensor

# The only metadata that says nothing about particular tensors, operators or buffers.
_GENERAL_METADATA = ("min_runtime_version", "CONVERSION_METADATA")
_DETAIL_TENSORS = ("scales", "zero_points")


def extract(
    model: Model,
    *,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    ops: slice | range | None = None,
    graph: int = 0,
) -> Model:
    """The part between the named tensors, or a range of operators, with the graphs that it calls.

    `inputs` and `outputs` default to the graph's own. The findings in the result's `origin` say
    which signatures, metadata and attachments were removed.
    """
    try:
        if not 0 <= graph < len(model.graphs):
            raise ChefError(f"there is no graph {graph}: the model has {len(model.graphs)}")
        cutter = Cutter(model, graph)
        if ops is None:
            return cutter.between(*([n] if isinstance(n, str) else n for n in (inputs, outputs)))
        if inputs or outputs:
            raise ChefError("give ops, or inputs and outputs, not both")
        count = len(model.graphs[graph].operators)
        start, stop = ops.start or 0, count if ops.stop is None else ops.stop
        if not 0 <= start < stop <= count or ops.step not in (None, 1):
            raise ChefError(f"{start}:{stop} is not a range within the {count} operator(s)")
        return cutter.operators(range(start, stop))
    except ChefError as error:
        raise ChefError(f"{printable(model.origin.file or 'the model')}: {error}") from None


class Cutter:
    """Surveys a graph once, so that each cut costs only as much as it is large."""

    def __init__(self, model: Model, number: int) -> None:
        self._model, self._number = model, number
        self._graph = graph = model.graphs[number]
        ends = Operator("", graph.outputs, graph.inputs)
        if not all(indices_fit(graph, op) for op in (ends, *graph.operators)):
            raise ChefError("it refers to tensors that do not exist; `tflchef check` lists them")
        numbered = list(enumerate(graph.operators))
        self._producer = {index: position for position, op in numbered for index in op.outputs}
        self._last_use = {index: position for position, op in numbered for index in op.inputs}
        self._last_use |= dict.fromkeys(graph.outputs, len(graph.operators))

    def operators(self, positions: range) -> Model:
        chosen = [self._graph.operators[position] for position in positions]
        results = [
            index
            for operator in chosen
            for index in operator.outputs
            if self._last_use.get(index, positions.stop) >= positions.stop
        ]
        return self.assembled(list(positions), self.needed_by(chosen), results)

    def needed_by(self, operators: Sequence[Operator]) -> list[int]:
        """The tensors that these operators must be given, in order of first use."""
        made = {index for operator in operators for index in operator.outputs}
        used = (i for op in operators for i in op.inputs if i >= 0 and i not in made)
        return [index for index in dict.fromkeys(used) if not self._stands_alone(index)]

    def between(self, input_names: Sequence[str], output_names: Sequence[str]) -> Model:
        graph = self._graph
        starts = list(dict.fromkeys(map(graph.index, input_names)))
        results = list(dict.fromkeys(map(graph.index, output_names))) or graph.outputs
        stops = set(starts)
        positions: set[int] = set()
        reached: set[int] = set()
        waiting = list(results)
        while waiting:
            index = waiting.pop()
            if index < 0 or index in reached:
                continue
            reached.add(index)
            if index not in stops and index in self._producer:
                positions.add(self._producer[index])
                waiting += graph.operators[self._producer[index]].inputs
            if not waiting and (effects := self._effects(positions)):
                positions.update(effects)
                waiting += (i for position in effects for i in graph.operators[position].inputs)
        for index in starts:
            if index not in reached:
                raise ChefError(f"the outputs do not depend on {tensor_name(graph, index)}")
            if self._producer.get(index) in positions:
                name = tensor_name(graph, index)
                raise ChefError(
                    f"{name} cannot be an input: its operator is needed for another output"
                )
        further = [index for index in graph.inputs if index in reached and index not in stops]
        # An operator keeps all its outputs, and those that nothing reads become results.
        kept = sorted(positions)
        spare = [i for p in kept for i in graph.operators[p].outputs if i not in reached]
        return self.assembled(kept, starts + further, results + spare)

    def _effects(self, positions: set[int]) -> list[int]:
        """Operators without outputs that act on the variables or tables which the part uses."""
        tensors, operators = self._graph.tensors, self._graph.operators
        handles = {i for p in positions for i in operators[p].inputs if _is_handle(tensors, i)}
        return [
            position
            for position, op in enumerate(operators if handles else ())
            if position not in positions
            and not op.outputs
            and (not op.inputs or not handles.isdisjoint(op.inputs))
        ]

    def _stands_alone(self, index: int) -> bool:
        tensor = self._graph.tensors[index]
        empty = 0 in (tensor.shape or ()) and index not in self._producer
        return tensor.has_own_values or (empty and index not in self._graph.inputs)

    def assembled(self, positions: list[int], inputs: list[int], outputs: list[int]) -> Model:
        model, source = self._model, self._graph
        whole = Graph(source.tensors, [source.operators[p] for p in positions], inputs, outputs)
        whole.name = source.name
        graphs, numbers = [whole], {self._number: 0}
        for graph in graphs:
            for callee in (c for operator in graph.operators for c in operator.called_graphs()):
                if not 0 <= callee < len(model.graphs) or callee == self._number:
                    raise ChefError(f"it calls graph {callee}, which cannot come along")
                if numbers.setdefault(callee, len(graphs)) == len(graphs):
                    graphs.append(model.graphs[callee])
        compacted = [_compacted(graph, numbers) for graph in graphs]
        part = Model([graph for graph, _ in compacted], model.format, model.version)
        part.description, part.external_data = model.description, model.external_data
        for index in inputs:
            # A constant that the user makes an input must not keep its values.
            part.graphs[0].tensors[compacted[0][1][index]].buffer = None
        removed = self._carry_over(part, whole, compacted[0][1])
        notes = (Finding("warning", "removed", f"removed {what}") for what in removed)
        part.origin = Origin(findings=tuple(notes))
        return part

    def _carry_over(self, part: Model, cut: Graph, renumbered: dict[int, int]) -> list[str]:
        """Keep what still applies to the part, and name the rest."""
        model, removed = self._model, []
        for signature in model.signatures:
            ends = [{index for _, index in side} for side in (signature.inputs, signature.outputs)]
            if signature.graph == self._number and ends == [set(cut.inputs), set(cut.outputs)]:
                inputs, outputs = (
                    [(name, renumbered[index]) for name, index in side]
                    for side in (signature.inputs, signature.outputs)
                )
                part.signatures.append(Signature(signature.key, 0, inputs, outputs))
            else:
                removed.append(f"the signature {quoted(signature.key)}")
        # Custom operators may know a buffer by its index, or appended code by its position.
        opaque = any(op.custom_options for graph in part.graphs for op in graph.operators)
        for entry in model.metadata:
            if entry.name in _GENERAL_METADATA or (opaque and entry.name == "NPU_BYTE_CODE"):
                part.metadata.append(entry)
            else:
                removed.append(f"the metadata {quoted(entry.name)}")
        if opaque:
            part.appended = [p for p in model.appended if p.position is not None]
            part.unreferenced_buffers = dict(model.unreferenced_buffers)
        if any("external_buffer" in t.extra for graph in part.graphs for t in graph.tensors):
            part.extra = dict(model.extra)
        lost = {
            "the nameless metadata": model.metadata_buffers,
            "the attached files": model.archive,
            "the appended bytes": len(model.appended) > len(part.appended),
            "the unreferenced buffers": model.unreferenced_buffers and not opaque,
        }
        return removed + [what for what, present in lost.items() if present]


def _is_handle(tensors: list[Tensor], index: int) -> bool:
    return index >= 0 and tensors[index].type == "RESOURCE"


def _compacted(graph: Graph, graph_numbers: dict[int, int]) -> tuple[Graph, dict[int, int]]:
    """A copy with only the tensors in use, and their new numbers."""
    used = {*graph.inputs, *graph.outputs}
    for operator in graph.operators:
        used.update(operator.inputs, operator.outputs, operator.intermediates)
    used = {index for index in used if 0 <= index < len(graph.tensors)}
    used.update([i for index in used for i in _detail_tensors(graph, index).values()])
    numbers = {old: new for new, old in enumerate(sorted(used))}

    def renumbered(indices: Iterable[int]) -> list[int]:
        return [numbers.get(index, -1) for index in indices]

    tensors = []
    for index in numbers:
        tensors.append(tensor := copy.copy(graph.tensors[index]))
        tensor.extra = {k: v for k, v in tensor.extra.items() if k != "reads_buffer_zero"}
        tensor.quant = copy.copy(tensor.quant)
        if tensor.quant and (details := tensor.quant.details):
            moved = {name: numbers[i] for name, i in _detail_tensors(graph, index).items()}
            tensor.quant.details = Options.adopt(details.table, details.values() | moved)
    operators = [
        dataclasses.replace(
            operator,
            inputs=renumbered(operator.inputs),
            outputs=renumbered(operator.outputs),
            intermediates=tuple(renumbered(operator.intermediates)),
            options=_recalled(operator.options, graph_numbers),
            second_options=_recalled(operator.second_options, graph_numbers),
            extra={k: v for k, v in operator.extra.items() if k != "debug_metadata_index"},
        )
        for operator in graph.operators
    ]
    ends = renumbered(graph.inputs), renumbered(graph.outputs)
    return Graph(tensors, operators, *ends, graph.name), numbers


def _detail_tensors(graph: Graph, index: int) -> dict[str, int]:
    """The tensors that hold a blockwise-quantized tensor's scales and zero points."""
    quant = graph.tensors[index].quant
    values = quant.details.values() if quant and quant.details else {}
    return {n: values[n] for n in _DETAIL_TENSORS if 0 <= values.get(n, -1) < len(graph.tensors)}


def _recalled(options: Options | None, numbers: dict[int, int]) -> Options | None:
    if options is None:
        return None
    values = options.values()
    for name in options.graph_fields:
        old = values[name]
        values[name] = tuple(numbers[n] for n in old) if isinstance(old, tuple) else numbers[old]
    return Options.adopt(options.table, values)
