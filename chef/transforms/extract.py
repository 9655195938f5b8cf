"""Cut a part out of a model, as a valid model with nothing unused left in it."""

import functools
from collections.abc import Iterator, Sequence

from chef.analysis.structure import flow_findings
from chef.errors import ChefError, Finding, printable, quoted
from chef.model import Graph, Model, Operator, Origin, Tensor, TensorRef, flex, flow
from chef.model.bulk import bulk_work
from chef.model.editing import Kept, moves_of, require_model, tensor_list, used_tensors
from chef.model.labels import unique_names
from chef.model.references import references, renumber
from chef.model.tables import KINDS
from chef.model.tables.compression import Compression
from chef.model.tables.operator_tables import Origins
from chef.model.tensor import Twins

# What says nothing about particular tensors, operators or buffers, and what can follow them.
_KEPT_METADATA = {"min_runtime_version", "CONVERSION_METADATA", Origins.sources_name, *KINDS}


@bulk_work("the part")
def extract(
    model: Model,
    *,
    inputs: Sequence[TensorRef] = (),
    outputs: Sequence[TensorRef] = (),
    ops: slice | range | None = None,
    graph: int = 0,
) -> Model:
    """The part between the named tensors, or a range of operators, with the graphs that it calls.

    `inputs` and `outputs` default to the graph's own. The findings in the result's `origin` say
    which signatures, metadata and attachments were removed.
    """
    require_model(model, "extract")
    try:
        cutter = Cutter(model, graph)
        if ops is None:
            return cutter.between(tensor_list(inputs), tensor_list(outputs))
        if not isinstance(ops, slice | range):
            raise ChefError(f"ops must be a range or a slice, not {quoted(ops)}")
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
        self._graph = graph = model.graph(number)
        if any(finding.code == "index-out-of-range" for finding in flow_findings(model, number)):
            raise ChefError("it refers to tensors that do not exist; `tflchef check` lists them")
        self._producer = flow.producers(graph)
        self._last_use = {i: at for at, op in enumerate(graph.operators) for i in op.inputs}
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
        used = (i for op in operators for i in flow.sources(self._graph, op) if i not in made)
        return [index for index in dict.fromkeys(used) if not self._stands_alone(index)]

    def between(self, inputs: Sequence[TensorRef], outputs: Sequence[TensorRef]) -> Model:
        graph = self._graph
        starts, results = (
            list(dict.fromkeys(self._model.index(tensor, self._number) for tensor in side))
            for side in (inputs, outputs)
        )
        results, stops = results or graph.outputs, set(starts)
        positions = flow.ancestors(graph, results, stops)
        while effects := self._effects(positions):
            operands = (i for position in effects for i in graph.operators[position].inputs)
            positions.update(effects, flow.ancestors(graph, operands, stops))
        reached = {
            *results,
            *(i for p in positions for i in flow.sources(graph, graph.operators[p])),
        }
        for index in starts:
            if index not in reached:
                raise ChefError(f"the outputs do not depend on {quoted(graph.labels()[index])}")
            if self._producer.get(index) in positions:
                name = quoted(graph.labels()[index])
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
        model, twins = self._model, Twins()
        kept = self._kept(positions, [*inputs, *outputs])
        graphs = [_selected(model.graphs[n], chosen, twins) for n, chosen in kept.items()]
        cut = graphs[0]
        cut.inputs, cut.outputs = list(inputs), list(outputs)
        for index, tensor in zip(kept[self._number].tensors, cut.tensors):
            # A name made from the position in the whole would mean another tensor in the part.
            tensor.name = self._names[index]
        found, part = references(model), model.around(graphs, twins)
        part.origin = Origin()
        notes = [f"removed {what}" for what in self._leave_behind(part)]
        renumber(part, found._replace(fields=references(part).fields), moves_of(model, kept))
        for index in cut.inputs:
            # A constant that the user makes an input must not keep its values.
            cut.tensors[index].buffer = None
        notes += _sift_buffers(part)
        findings = (*(Finding("warning", "removed", note) for note in notes), *part.origin.findings)
        part.origin = Origin(findings=findings)
        return part

    @functools.cached_property
    def _names(self) -> list[str]:
        return unique_names(self._graph.tensors)

    def _kept(self, positions: list[int], ends: list[int]) -> dict[int, Kept]:
        model, source = self._model, self._graph
        kept = {self._number: Kept(used_tensors(source, positions, ends), positions)}
        called = [callee for at in positions for callee in source.operators[at].called_graphs()]
        for number in called:
            if not 0 <= number < len(model.graphs) or number == self._number:
                raise ChefError(f"it calls graph {number}, which cannot come along")
            if number not in kept:
                graph = model.graphs[number]
                whole = range(len(graph.operators))
                kept[number] = Kept(used_tensors(graph, whole, graph.inputs + graph.outputs), whole)
                called += (callee for op in graph.operators for callee in op.called_graphs())
        return kept

    def _leave_behind(self, part: Model) -> Iterator[str]:
        """Take out what does not apply to the part, and name it."""
        cut, signatures, metadata = part.graphs[0], part.signatures, part.metadata
        part.signatures, part.metadata, part.unused_codes = [], [], []
        for signature in signatures:
            ends = [{index for _, index in side} for side in (signature.inputs, signature.outputs)]
            if signature.graph == self._number and ends == [set(cut.inputs), set(cut.outputs)]:
                part.signatures.append(signature)
            else:
                yield f"the signature {quoted(signature.key)}"
        # Custom operators may know appended code by its position.
        opaque = any(op.custom_options for graph in part.graphs for op in graph.operators)
        for entry in metadata:
            kind = KINDS.get(entry.name)
            usable = entry.name in _KEPT_METADATA and (kind is None or kind.of(self._model))
            if usable or (opaque and entry.name == "NPU_BYTE_CODE"):
                part.metadata.append(entry)
            else:
                yield f"the metadata {quoted(entry.name)}"
        appended = [piece for piece in part.appended if opaque and piece.position is not None]
        lost = {
            "the nameless metadata": part.metadata_buffers,
            "the attached files": part.archive,
            "the appended bytes": len(part.appended) > len(appended),
        }
        yield from (what for what, present in lost.items() if present)
        part.metadata_buffers, part.archive, part.appended = [], None, appended
        if not any("external_buffer" in t.extra for graph in part.graphs for t in graph.tensors):
            part.extra = {}


def _is_handle(tensors: list[Tensor], index: int) -> bool:
    return index >= 0 and tensors[index].type == "RESOURCE"


def _selected(graph: Graph, kept: Kept, twins: Twins) -> Graph:
    """A copy of what is kept, still with the numbers of the whole."""
    tensors = [graph.tensors[index] for index in kept.tensors]
    operators = [graph.operators[position] for position in kept.operators]
    part = Graph(tensors, operators, graph.inputs, graph.outputs, graph.name).clone(twins)
    for tensor in part.tensors:
        tensor.extra.pop("reads_buffer_zero", None)
    for operator in part.operators:
        operator.extra.pop("debug_metadata_index", None)
    return part


def _sift_buffers(part: Model) -> Iterator[str]:
    """Of the buffers that no tensor holds, keep those whose number the part may know."""
    compression = Compression.of(part)
    needed = compression.buffers() if compression else set()
    others = part.unreferenced_buffers.keys() - needed
    options = (op.custom_options for graph in part.graphs for op in graph.operators)
    maps = [flex.read_map(bytes(raw)) for raw in options if raw] if others else []
    known = others if None in maps else others.intersection(flex.integers_in(maps))
    if known:
        listed = ", ".join(map(str, sorted(known)))
        yield f"kept the unreferenced buffer(s) {listed}, which a custom operator may read"
    if others - known:
        yield "removed the unreferenced buffers"
    part.unreferenced_buffers = {
        index: buffer
        for index, buffer in part.unreferenced_buffers.items()
        if index in needed or index in known
    }
