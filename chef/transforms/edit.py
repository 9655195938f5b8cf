"""The everyday changes to a finished model, each of which leaves it whole."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from chef.analysis.structure import order_findings
from chef.analysis.validator import findings_of
from chef.arrays import Shape
from chef.errors import ChefError, Finding, printable, quoted
from chef.limits import MAX_BYTES
from chef.model import Model, Origin, TensorRef
from chef.model.bulk import bulk_work
from chef.model.editing import require_model, tensor_list
from chef.model.tables.table import store, stored
from chef.ops.settings import Settings
from chef.ops.versions import oldest_runtime
from chef.transforms.ends import redescribe, strip_conversions
from chef.transforms.resizing.inputs import with_batch, with_shapes

_LARGEST_SIZE = 2**31 - 1
_OLDEST_RUNTIME = "min_runtime_version"


@bulk_work("the edit")
def edit(
    model: Model,
    *,
    batch: int | None = None,
    shape: Mapping[Any, Sequence[int]] | None = None,
    rename: Mapping[Any, str] | None = None,
    add_output: TensorRef | Iterable[TensorRef] = (),
    strip_quantize: bool = False,
    prune: bool = False,
    graph: int | None = None,
    max_bytes: int = MAX_BYTES,
) -> Model:
    """A changed copy, with its signatures, metadata and attached files kept right.

    `shape` maps inputs to their new sizes, and `rename` tensors to their new names. Tensors are
    given as the model has them before the edit. They are looked for in `graph`; by default in the
    first graph, and then in the others. `batch` and `strip_quantize` apply to `graph`; by default
    to the first and to those of all signatures. `max_bytes` limits a repeated constant, and the
    trial of an operator. Warnings are the `origin.findings` of the result.
    """
    require_model(model, "edit")
    for name, given in (("shape", shape), ("rename", rename)):
        if not isinstance(given or {}, Mapping):
            raise ChefError(f"{name} must be a dict with tensors as keys, not {quoted(given)}")
    try:
        editor = _Editor(model, graph, Settings(max_bytes=max_bytes))
        editor.rename(rename or {})
        editor.add_outputs(tensor_list(add_output))
        editor.resize(shape or {}, None if batch is None else _sizes([batch], "batch")[0])
        if strip_quantize:
            editor.strip()
        return editor.finished(prune)
    except ChefError as error:
        if error.findings:
            raise
        raise ChefError(f"{printable(model.origin.file or 'the model')}: {error}") from None


class _Editor:
    """Until `resize`, the copy has its tensors in the places where the original has them."""

    def __init__(self, original: Model, graph: int | None, limits: Settings) -> None:
        original.graph(graph or 0)
        self._limits = limits
        self._original, self._model = original, original.clone()
        count, signed = len(original.graphs), (s.graph for s in original.signatures)
        self._entries = (
            [n for n in dict.fromkeys([0, *signed]) if 0 <= n < count] if graph is None else [graph]
        )
        self._searched = range(count) if graph is None else [graph]
        self._notes: list[str] = []
        if errors := [f for number in range(count) for f in order_findings(original, number)]:
            raise ChefError.of(original.origin.placed(errors))

    def rename(self, names: Mapping[Any, str]) -> None:
        places = {self._find(old): (old, new) for old, new in names.items()}
        if len(places) < len(names):
            raise ChefError("one tensor is renamed twice")
        for (number, index), (old, new) in places.items():
            if not isinstance(new, str) or not new:
                raise ChefError(f"the new name of {quoted(old)} must be text that is not empty")
            self._model.graphs[number].tensors[index].name = new
            for signature in (s for s in self._model.signatures if s.graph == number):
                for pairs in (signature.inputs, signature.outputs):
                    pairs[:] = [(new, index) if pair == (old, index) else pair for pair in pairs]
        for (number, _), (_, new) in places.items():
            sides = [
                side
                for s in self._model.signatures
                if s.graph == number
                for side in (s.inputs, s.outputs)
            ]
            lists = [
                [t.name for t in self._model.graphs[number].tensors],
                *([n for n, _ in side] for side in sides),
            ]
            if any(listed.count(new) > 1 for listed in lists):
                raise ChefError(f"another tensor is named {quoted(new)} already")

    def add_outputs(self, tensors: Iterable[TensorRef]) -> None:
        for number, index in map(self._find, tensors):
            graph = self._model.graphs[number]
            name = quoted(graph.label(index))
            if any(number in op.called_graphs() for g in self._model.graphs for op in g.operators):
                raise ChefError(f"{name} is in graph {number}, whose caller fixes its outputs")
            if index in graph.outputs:
                self._notes.append(f"{name} is an output already")
            else:
                self._model.set_outputs([*graph.outputs, index], number)

    def resize(self, shapes: Mapping[Any, Sequence[int]], batch: int | None) -> None:
        by_graph: dict[int, dict[int, Shape]] = {}
        for tensor, sizes in shapes.items():
            number, index = self._find(tensor)
            graph = self._original.graphs[number]
            if index not in graph.inputs:
                inputs = ", ".join(quoted(graph.label(i)) for i in graph.inputs[:20])
                raise ChefError(f"{quoted(graph.label(index))} is no input; those are {inputs}")
            shape = _sizes(sizes, "a size")
            old = tuple(graph.tensors[index].shape or ())
            if batch and shape[:1] not in (old[:1], (1,), (batch,)):
                name = quoted(graph.label(index))
                raise ChefError(f"the shape {list(shape)} of {name} has no batch of {batch}")
            by_graph.setdefault(number, {})[graph.inputs.index(index)] = shape
        for number, chosen in by_graph.items():
            self._model = with_shapes(self._model, number, chosen, self._limits)
        for number in self._entries if batch else ():
            self._model = with_batch(self._model, number, batch or 1, self._limits)
        if shapes or batch:
            self._require_no_new_faults()

    def strip(self) -> None:
        if not sum(strip_conversions(self._model, number) for number in self._entries):
            self._notes.append("no input or output is converted, so there is nothing to strip")

    def finished(self, prune: bool) -> Model:
        model = self._model
        self._notes += redescribe(model, self._original)
        if prune:
            model.prune()
            model.unused_codes = []
        needed, was = oldest_runtime(model), oldest_runtime(self._original)
        if needed and needed != was and stored(model, _OLDEST_RUNTIME) is not None:
            store(model, _OLDEST_RUNTIME, needed.encode().ljust(16, b"\0"))
        notes = (Finding("warning", "edit", note) for note in self._notes)
        added = (f for f in model.origin.findings if f not in self._original.origin.findings)
        model.origin = Origin(findings=(*notes, *added))
        return model

    def _find(self, tensor: TensorRef) -> tuple[int, int]:
        errors = []
        for number in self._searched:
            try:
                return number, self._original.index(tensor, number)
            except ChefError as error:
                errors.append(error)
                # A number or a repeated name means the first graph's.
                if (
                    isinstance(tensor, int)
                    or str(tensor).startswith("#")
                    or any(other.name == tensor for other in self._original.graphs[number].tensors)
                ):
                    raise
        raise errors[0]

    def _require_no_new_faults(self) -> None:
        if faults := _errors(self._model):
            known = {finding.code for finding in _errors(self._original)}
            if new := [finding for finding in faults if finding.code not in known]:
                raise ChefError.of(new)


def _errors(model: Model) -> list[Finding]:
    return [finding for finding in findings_of(model) if finding.severity == "error"]


def _sizes(values: Any, what: str) -> Shape:
    try:
        sizes = tuple(map(operator.index, values))
    except TypeError:
        sizes = (0,)
    if not all(0 < size <= _LARGEST_SIZE for size in sizes):
        raise ChefError(
            f"{what} must be a whole number from 1 to {_LARGEST_SIZE:,}: {quoted(values)}"
        )
    return sizes
