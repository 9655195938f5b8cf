"""The model, with the calls that change it and keep every number in it right."""

import copy
import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from chef.errors import ChefError, path_text, quoted
from chef.model import flow
from chef.model.bulk import bulk_work
from chef.model.contents import Appendix, Contents, Metadata, Signature
from chef.model.graph import Graph, Operator, TensorRef
from chef.model.misuse import explained
from chef.model.origin import Tracker
from chef.model.references import references, renumber
from chef.model.tables.table import Moves, Numbers
from chef.model.tensor import Tensor, Twins

Part = Tensor | Operator | Graph


class Kept(NamedTuple):
    """The positions of what stays of a graph, in its new order."""

    tensors: Sequence[int]
    operators: Sequence[int]


class Model(Contents):
    """An editing call that raises ChefError has changed nothing."""

    __slots__ = ()

    def graph(self, number: int = 0) -> Graph:
        if not isinstance(number, int) or not 0 <= number < len(self.graphs):
            count = len(self.graphs)
            raise ChefError(f"there is no graph {quoted(number)}: the model has {count}")
        return self.graphs[number]

    def index(self, tensor: TensorRef, graph: int = 0) -> int:
        """Like `Graph.index`, and also by what the graph's signatures call the tensor."""
        owner = self.graph(graph)
        try:
            return owner.index(tensor)
        except ChefError:
            pairs = (p for s in self.signatures if s.graph == graph for p in s.inputs + s.outputs)
            found = {index for name, index in pairs if name == tensor}
            if len(found) != 1:
                raise
            return owner.index(found.pop())

    def clone(self) -> "Model":
        """An independent copy. Stored bytes are read-only, and so are not copied."""
        twins = Twins()
        with explained(self), bulk_work("the copy"):
            twin = self.around([graph.clone(twins) for graph in self.graphs], twins)
        if isinstance(tracker := self.origin.locate, Tracker):
            twin.origin = self.origin._replace(
                locate=tracker.following(twin.graphs, twin.signatures)
            )
        return twin

    def around(self, graphs: list[Graph], twins: Twins) -> "Model":
        """A copy of all but the graphs, around these."""
        return dataclasses.replace(
            self,
            graphs=graphs,
            signatures=[
                Signature(s.key, s.graph, list(s.inputs), list(s.outputs), dict(s.extra))
                for s in self.signatures
            ],
            metadata=[Metadata(name, twins[buffer]) for name, buffer in self.metadata],
            metadata_buffers=[twins[buffer] for buffer in self.metadata_buffers],
            unreferenced_buffers={i: twins[b] for i, b in self.unreferenced_buffers.items()},
            unused_codes=list(self.unused_codes),
            appended=[Appendix(twins[buffer], position) for buffer, position in self.appended],
            archive=twins[self.archive],
            extra=copy.deepcopy(self.extra),
        )

    def insert(self, part: Part, at: int | None = None, graph: int = 0) -> int:
        """Add a tensor, an operator or a graph, and give its position.

        The numbers in `part` are read as the model stands before the call. By default an operator
        goes before the first that reads its outputs, and anything else goes last.
        """
        if not isinstance(part, Part):
            raise ChefError(f"insert takes a Tensor, an Operator or a Graph, not {quoted(part)}")
        kind = _kind(part)
        parts = getattr(self if isinstance(part, Graph) else self.graph(graph), kind)
        if isinstance(part, Operator):
            part.inputs, part.outputs = (
                [-1 if tensor == -1 else self.index(tensor, graph) for tensor in part.inputs],
                [self.index(tensor, graph) for tensor in part.outputs],
            )
            if at is None:
                reads = (not set(op.inputs).isdisjoint(part.outputs) for op in parts)
                at = next(itertools.compress(itertools.count(), reads), None)
        count = len(parts)
        at = count if at is None else at
        if not isinstance(at, int) or not 0 <= at <= count:
            raise ChefError(f"cannot insert at {quoted(at)}: there are {count} {kind}")
        found, moves = references(self), self._no_moves()
        if at < count:
            numbers = {old: old + (old >= at) for old in range(count)}
            changed: Any = numbers if kind == "graphs" else {graph: numbers}
            moves = moves._replace(**{kind: changed})
        parts.insert(at, part)
        renumber(self, found, moves)
        return at

    def remove(self, *parts: Part | str, graph: int = 0) -> None:
        """Take out tensors, operators and graphs. What the rest still uses is refused.

        `graph` says where to look for a tensor that is given by name. A graph takes its
        signatures with it.
        """
        gone: set[object] = {
            self.graph(graph).tensors[self.index(p, graph)] if isinstance(p, str) else p
            for p in parts
        }
        if gone.difference(self.graphs, *(g.tensors + g.operators for g in self.graphs)):
            raise ChefError("remove takes tensors, operators and graphs that are in the model")
        kept = {
            number: Kept(*(_without(listed, gone) for listed in (g.tensors, g.operators)))
            for number, g in enumerate(self.graphs)
            if g not in gone
        }
        self._require_unused(gone, kept)
        self._keep(kept)

    def replace_uses(
        self,
        old: TensorRef,
        new: TensorRef,
        graph: int = 0,
        only: Iterable[Operator | Graph | Signature] | None = None,
    ) -> None:
        """Make operators, scales, graph outputs and signatures read `new` in place of `old`.

        The operators that `new` itself depends on go on reading `old`. With `only`, just those
        operators change. Operators are sorted as far as that is needed.
        """
        owner, before, after = self.graph(graph), self.index(old, graph), self.index(new, graph)
        upstream = {owner.operators[position] for position in flow.ancestors(owner, [after])}
        chosen = None if only is None else set[object](only)
        fields = [
            field
            for field in references(self).fields
            if (field.role, field.graph) == ("read", graph) and before in field.numbers
            if (field.owner not in upstream if chosen is None else field.owner in chosen)
        ]
        for field in fields:
            field.replace([after if index == before else index for index in field.numbers])
        try:
            self.sort(graph)
        except ChefError:
            for field in fields:
                field.replace(field.numbers)
            raise
        self.refresh()

    def replace_outputs(self, old: TensorRef, new: TensorRef, graph: int = 0) -> None:
        """Make the graph and its signatures give `new` in place of `old`, under the same keys."""
        self.replace_uses(old, new, graph, only=[self.graph(graph), *self.signatures])

    def set_inputs(self, tensors: Iterable[TensorRef], graph: int = 0) -> None:
        """Choose a graph's inputs. Its signatures lose and gain entries to match."""
        self._set_ends("inputs", tensors, graph)

    def set_outputs(self, tensors: Iterable[TensorRef], graph: int = 0) -> None:
        """Choose a graph's outputs. Its signatures lose and gain entries to match."""
        self._set_ends("outputs", tensors, graph)

    def prune(self) -> None:
        """Remove the operators, tensors and graphs that no output or state depends on.

        Graph inputs stay. Beside a custom operator, which may call any graph, all graphs stay.
        """
        kept: dict[int, Kept] = {}
        waiting = [0, *(signature.graph for signature in self.signatures)]
        for number in waiting:
            if number in kept or not 0 <= number < len(self.graphs):
                continue
            graph = self.graphs[number]
            signatures = [s for s in self.signatures if s.graph == number]
            results = [*graph.outputs, *(index for s in signatures for _, index in s.outputs)]
            effects = flow.with_effects(self, graph)
            results += (index for at in effects for index in graph.operators[at].inputs)
            positions = sorted(flow.ancestors(graph, results).union(effects))
            ends = [*graph.inputs, *results, *(index for s in signatures for _, index in s.inputs)]
            kept[number] = Kept(used_tensors(graph, positions, ends), positions)
            operators = [graph.operators[position] for position in positions]
            waiting += (callee for operator in operators for callee in operator.called_graphs())
            if any(operator.is_custom for operator in operators):
                waiting += range(len(self.graphs))
        self._keep(dict(sorted(kept.items())))

    def sort(self, graph: int | None = None) -> None:
        """Order the operators of one graph, or of all, so that each follows what it reads.

        Operators that act on state keep their order among themselves.
        """
        if graph is not None:
            self.graph(graph)
        kept = {}
        for number, g in enumerate(self.graphs):
            stays = graph not in (None, number)
            order = range(len(g.operators)) if stays else flow.run_order(self, number)
            kept[number] = Kept(range(len(g.tensors)), order)
        self._keep(kept)

    def refresh(self) -> None:
        """Bring a memory plan up to date, after shapes or operands have been assigned."""
        renumber(self, references(self), self._no_moves())

    def _no_moves(self) -> Moves:
        return Moves({number: number for number in range(len(self.graphs))})

    def _set_ends(self, side: str, tensors: Iterable[TensorRef], graph: int) -> None:
        owner = self.graph(graph)
        listed = [tensors] if isinstance(tensors, TensorRef) else tensors
        indices = [self.index(tensor, graph) for tensor in listed]
        added = [index for index in dict.fromkeys(indices) if index not in getattr(owner, side)]
        setattr(owner, side, indices)
        labels = owner.labels() if added and self.signatures else []
        for signature in self.signatures:
            if signature.graph == graph:
                pairs = [pair for pair in getattr(signature, side) if pair[1] in indices]
                for index in added:
                    name = labels[index]
                    while any(name == taken for taken, _ in pairs):
                        name += "_"
                    pairs.append((name, index))
                setattr(signature, side, pairs)
        self.refresh()

    def _require_unused(self, gone: set[object], kept: Mapping[int, Kept]) -> None:
        orphans = {}
        for number, (_, positions) in kept.items():
            graph = self.graphs[number]
            made = (index for at in positions for index in graph.operators[at].outputs)
            orphans[number] = flow.producers(graph).keys() - {*made, *graph.inputs}
        for field in references(self).fields:
            if field.owner in gone or field.graph not in kept:
                continue
            graph = self.graphs[field.graph]
            for n in field.numbers:
                if field.role == "call":
                    if 0 <= n < len(self.graphs) and n not in kept:
                        raise ChefError(
                            f"cannot remove graph {n}: {path_text(field.path)} calls it"
                        )
                elif 0 <= n < len(graph.tensors):
                    tensor = graph.tensors[n]
                    orphaned = n in orphans[field.graph] and not tensor.has_own_values
                    if tensor in gone or orphaned:
                        what = "the tensor" if tensor in gone else "the operator that makes"
                        name, where = quoted(graph.labels()[n]), path_text(field.path)
                        raise ChefError(f"cannot remove {what} {name}: {where} uses it")

    def _keep(self, kept: Mapping[int, Kept]) -> None:
        found, moves = references(self), moves_of(self, kept)
        if moves == self._no_moves():
            return
        for number, (tensors, operators) in kept.items():
            graph = self.graphs[number]
            graph.tensors[:] = [graph.tensors[index] for index in tensors]
            graph.operators[:] = [graph.operators[position] for position in operators]
        gone = set(range(len(self.graphs))).difference(kept)
        self.signatures[:] = [s for s in self.signatures if s.graph not in gone]
        self.graphs[:] = [self.graphs[number] for number in kept]
        renumber(self, found, moves)


def require_model(given: object, call: str) -> Model:
    if not isinstance(given, Model):
        raise ChefError(f"{call} takes a Model, as `load` gives it, not {type(given).__name__}")
    return given


def tensor_list(given: TensorRef | Iterable[TensorRef] | None) -> list[Any]:
    """A caller's one tensor, or several."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [] if given is None else [given]
    return list(given)


def used_tensors(graph: Graph, positions: Iterable[int], ends: Iterable[int]) -> list[int]:
    """The tensors that these operators and these further ones need, in order."""
    operators = (graph.operators[position] for position in positions)
    operands = (i for op in operators for i in (*op.inputs, *op.outputs, *op.intermediates))
    return sorted(flow.with_scales(graph, [*ends, *operands]))


def moves_of(model: Contents, kept: Mapping[int, Kept]) -> Moves:
    """How numbers change if just this stays of the model, with the graphs in this order."""

    def numbers(olds: Iterable[int]) -> Numbers:
        return dict(zip(olds, itertools.count()))

    def changed(kind: str) -> dict[int, Numbers]:
        return {
            number: numbers(olds)
            for number, part in kept.items()
            if len(olds := getattr(part, kind)) != len(getattr(model.graphs[number], kind))
            or list(olds) != sorted(olds)
        }

    return Moves(numbers(kept), changed("tensors"), changed("operators"))


def _kind(part: Part) -> str:
    if isinstance(part, Graph):
        return "graphs"
    return "tensors" if isinstance(part, Tensor) else "operators"


def _without(parts: Sequence[object], gone: set[object]) -> list[int]:
    return [position for position, part in enumerate(parts) if part not in gone]
