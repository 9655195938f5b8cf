"""What differs between two models, lined up so that one edit reads as one difference.

Layout is no difference: the format, where data is stored, which buffers are shared, and
operator codes that nothing uses.
"""

import collections
import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from chef.errors import printable, quoted
from chef.model import Graph, Model, Operator, Quantization, Tensor
from chef.model.alike import operator_key, quantization_key
from chef.model.bulk import bulk_work
from chef.model.misuse import explained
from chef.storage import as_model
from chef.values.differences import changes, data_change, shown

_Keys = tuple[Callable[[int], Hashable], Callable[[int], Hashable]]
_TENSOR_FIELDS = (
    *("name", "type", "shape", "shape_signature"),
    *("quant", "sparsity", "is_variable", "has_rank"),
)
_SIDES = ("inputs", "outputs", "intermediates")
_OPERANDS_OF = attrgetter(*_SIDES)
_OPERATOR_FIELDS = ("type", "custom_code", "version", "options", "second_options", "custom_options")


class Difference(NamedTuple):
    kind: Literal["added", "removed", "changed"]
    # The tensor, operator, graph or other part, as people would name it.
    subject: str
    # The differing field of a changed part.
    field: str
    detail: str

    def __str__(self) -> str:
        sign = {"added": "+", "removed": "-", "changed": "~"}[self.kind]
        parts = filter(None, [f"{sign} {self.subject}", self.field, self.detail])
        return printable(": ".join(parts))


def diff(a: Any, b: Any) -> list[Difference]:
    """The differences between two Models, or anything that `load` takes; none if they match."""
    a, b = as_model(a), as_model(b)
    with bulk_work("the comparison"), explained(a, b):
        found: list[Difference] = []
        pairings: list[_GraphDiff] = []
        for number, (old, new) in enumerate(zip(a.graphs, b.graphs)):
            several = max(len(a.graphs), len(b.graphs)) > 1
            pairings.append(_GraphDiff(old, new, f"graph {number} " if several else ""))
            found += pairings[-1].differences()
        for kind, model, other in (("removed", a, b), ("added", b, a)):
            for number in range(len(other.graphs), len(model.graphs)):
                detail = f"{len(model.graphs[number].operators)} operator(s)"
                found.append(Difference(kind, f"graph {number}", "", detail))  # type: ignore[arg-type]
        # Each format has a usual version of its own.
        versions = (a.format == "circle") == (b.format == "circle")

        def renamed(number: int, index: int) -> str:
            """What the second model calls a tensor of the first."""
            if number < len(pairings) and index in pairings[number].tensors:
                return _name(b, number, pairings[number].tensors[index])
            return _name(a, number, index)

        old_parts = _model_parts(a, versions, renamed)
        new_parts = _model_parts(b, versions, functools.partial(_name, b))
        return found + _changed("model", changes(old_parts, new_parts))


def _model_parts(model: Model, version: bool, name: Callable[[int, int], str]) -> dict[str, Any]:
    parts = {
        "version": model.version if version else None,
        "description": model.description,
        "archive": model.archive,
        **model.extra,
    }
    for i, signature in enumerate(model.signatures):
        parts[f"signatures[{i}]"] = {
            "key": signature.key,
            "graph": signature.graph,
            "inputs": [(key, name(signature.graph, index)) for key, index in signature.inputs],
            "outputs": [(key, name(signature.graph, index)) for key, index in signature.outputs],
            **signature.extra,
        }
    seen: collections.Counter[str | None] = collections.Counter()
    for entry in model.metadata:
        seen[entry.name] += 1
        again = f" ({seen[entry.name]})" if seen[entry.name] > 1 else ""
        parts[f"metadata {quoted(entry.name)}{again}"] = entry.buffer or b""
    parts |= {f"metadata_buffer[{i}]": b or b"" for i, b in enumerate(model.metadata_buffers)}
    parts |= {f"buffer {i}": buffer for i, buffer in model.unreferenced_buffers.items()}
    return parts | {f"appended[{i}]": part.buffer for i, part in enumerate(model.appended)}


def _name(model: Model, number: int, index: int) -> str:
    return model.graphs[number].label(index) if number < len(model.graphs) else f"#{index}"


def _changed(subject: str, found: Iterable[tuple[str, str]]) -> list[Difference]:
    return [Difference("changed", subject, field, detail) for field, detail in found]


def _paired(old_count: int, new_count: int, passes: Iterable[_Keys]) -> dict[int, int]:
    """Pair what has equal keys, in order; each pass takes what the earlier ones left."""
    pairs: dict[int, int] = {}
    for old_key, new_key in passes:
        if len(pairs) == min(old_count, new_count):
            break
        taken = set(pairs.values())
        waiting: dict[Hashable, collections.deque[int]] = collections.defaultdict(collections.deque)
        for j in range(new_count):
            if j not in taken:
                waiting[new_key(j)].append(j)
        for i in range(old_count if waiting else 0):
            if i not in pairs and (queue := waiting.get(old_key(i))):
                pairs[i] = queue.popleft()
    return dict(sorted(pairs.items()))


class _GraphDiff:
    def __init__(self, old: Graph, new: Graph, prefix: str) -> None:
        self.old, self.new, self._prefix = old, new, prefix
        self._labels = functools.cache(Graph.labels)

        def both(key: Callable[[Tensor], Hashable]) -> _Keys:
            return lambda i: key(old.tensors[i]), lambda j: key(new.tensors[j])

        def form(tensor: Tensor) -> Hashable:
            return tensor.type, tuple(tensor.shape or ()), bool(tensor.buffer)

        tensor_passes = [both(lambda t: (t.name, form(t))), both(lambda t: t.name), both(form)]
        self.tensors = _paired(len(old.tensors), len(new.tensors), tensor_passes)

        self._old_numbers = {j: i for i, j in self.tensors.items()}

        def by(side: str, label: bool) -> _Keys:
            def key(operator: Operator, indices: Iterable[Any]) -> Hashable:
                return label and operator.label, tuple(indices)

            return (
                lambda i: key(op := old.operators[i], map(self._moved, getattr(op, side))),
                lambda j: key(op := new.operators[j], getattr(op, side)),
            )

        passes = [by("outputs", True), by("inputs", True), by("outputs", False)]
        self._operators = _paired(len(old.operators), len(new.operators), passes)
        self._removed = [i for i in range(len(old.operators)) if i not in self._operators]
        self._added = sorted(set(range(len(new.operators))) - set(self._operators.values()))
        self._old_bypass = _bypasses(old, self._removed)
        self._new_bypass = _bypasses(new, self._added)

    def differences(self) -> Iterator[Difference]:
        old, new = self.old, self.new
        yield from self._unpaired("removed", old, self._removed, set(self.tensors))
        yield from self._unpaired("added", new, self._added, set(self.tensors.values()))
        for i, j in self._operators.items():
            if found := list(self._operator_changes(old.operators[i], new.operators[j])):
                yield from _changed(self._operator_subject(new, j), found)
        for i, j in self.tensors.items():
            if found := list(_tensor_changes(old.tensors[i], new.tensors[j])):
                yield from _changed(f"{self._prefix}tensor {quoted(self._name(old, i))}", found)
        found = [*changes({"name": old.name, **old.extra}, {"name": new.name, **new.extra})]
        found += self._wiring("inputs", old.inputs, new.inputs)
        found += self._wiring("outputs", old.outputs, new.outputs)
        for what, pairs in (("tensors", self.tensors), ("operators", self._operators)):
            if any(first > second for first, second in itertools.pairwise(pairs.values())):
                found.append((what, "in another order"))
        yield from _changed(self._prefix.strip() or "graph", found)

    def _name(self, graph: Graph, index: int) -> str:
        labels = self._labels(graph)
        return labels[index] if 0 <= index < len(labels) else f"#{index}"

    def _moved(self, index: int) -> int | None:
        """The new number of an old tensor; an index of no tensor stays as it is."""
        return self.tensors.get(index) if 0 <= index < len(self.old.tensors) else index

    def _unpaired(
        self,
        kind: Literal["added", "removed"],
        graph: Graph,
        operators: list[int],
        paired: set[int],
    ) -> Iterator[Difference]:
        """An operator's line covers the tensors that come and go with it."""
        for position in operators:
            operator = graph.operators[position]
            paired.update(operator.inputs, operator.outputs)
            inputs = ", ".join(quoted(self._name(graph, index)) for index in operator.inputs)
            yield Difference(kind, self._operator_subject(graph, position), "", f"reads {inputs}")
        for index, tensor in enumerate(graph.tensors):
            if index not in paired:
                subject = f"{self._prefix}tensor {quoted(self._name(graph, index))}"
                yield Difference(kind, subject, "", f"{tensor.type} {shown(tensor.shape)}")

    def _operator_subject(self, graph: Graph, position: int) -> str:
        operator = graph.operators[position]
        output = "".join(f" -> {quoted(self._name(graph, i))}" for i in operator.outputs[:1])
        return f"{self._prefix}operator {position} {operator.label}{output}"

    def _operator_changes(self, a: Operator, b: Operator) -> Iterator[tuple[str, str]]:
        if operator_key(a) != operator_key(b):
            yield from _field_changes(a, b, _OPERATOR_FIELDS)
        for side, old, new in zip(_SIDES, _OPERANDS_OF(a), _OPERANDS_OF(b)):
            if (old or new) and [*map(self._moved, old)] != new:
                yield from self._wiring(side, old, new)

    def _wiring(self, side: str, old: Sequence[int], new: Sequence[int]) -> list[tuple[str, str]]:
        """Rewiring around an added or removed operator is part of that one difference."""

        def same(i: int, j: int) -> bool:
            moved, before, after = self._moved(i), self._old_bypass, self._new_bypass
            return (
                moved == j
                or self._moved(before.get(i, i)) == after.get(j, j)
                or (moved in after and after[moved] == after.get(j, j))
                or before.get(self._old_numbers.get(j, -1), -1) == before.get(i, i) != -1
            )

        if len(old) == len(new) and all(map(same, old, new)):
            return []
        before, after = (
            [self._name(g, i) for i in s] for g, s in ((self.old, old), (self.new, new))
        )
        return [(side, f"{shown(before)} -> {shown(after)}")]


def _bypasses(graph: Graph, positions: list[int]) -> dict[int, int]:
    """For the outputs of these operators: the tensor that would be there without them."""
    sources: dict[int, int] = {}
    for operator in (graph.operators[position] for position in positions):
        for index in operator.outputs if operator.inputs else ():
            sources[index] = sources.get(operator.inputs[0], operator.inputs[0])
    return sources


def _field_changes(a: Any, b: Any, names: Sequence[str]) -> Iterator[tuple[str, str]]:
    for name in names:
        old, new = getattr(a, name), getattr(b, name)
        if old is not new and not _plainly_equal(old, new):
            yield from changes(old, new, name)
    if a.extra or b.extra:
        yield from changes(a.extra, b.extra)


def _plainly_equal(old: Any, new: Any) -> bool:
    if type(old) is type(new) is Quantization:
        return quantization_key(old) == quantization_key(new)
    return type(old) in (str, tuple) and bool(old == new)


def _tensor_changes(a: Tensor, b: Tensor) -> Iterator[tuple[str, str]]:
    yield from _field_changes(a, b, _TENSOR_FIELDS)
    if change := data_change(a, b):
        yield "data", change
