"""What must hold of a model's graphs before any operator's own definition is asked."""

import functools
from collections.abc import Iterable

from chef.errors import Finding, Path, Severity, quoted
from chef.model import Graph, Model, Operator, Tensor
from chef.ops.registry import Lookup, definition_of

MAX_CALL_DEPTH = 64


def tensor_name(graph: Graph, index: int) -> str:
    return quoted(graph.label(index))


def indices_fit(graph: Graph, operator: Operator) -> bool:
    count = len(graph.tensors)
    for index in operator.inputs:
        if not -1 <= index < count:
            return False
    for index in operator.outputs:  # noqa: SIM110 (a generator takes three times as long)
        if not 0 <= index < count:
            return False
    return True


def unranked_inputs(model: Model, number: int) -> set[int]:
    """The inputs of a graph whose empty shape says nothing, and does not mean a scalar."""
    graph = model.graphs[number]
    inputs = ((i, graph.tensors[i]) for i in graph.inputs if 0 <= i < len(graph.tensors))
    bare = {index for index, tensor in inputs if not tensor.shape and not tensor.has_rank}
    # Files that are older than `has_rank` mark no tensor with it, and only call graphs blindly.
    return bare if bare and (number or any(t.has_rank for t in graph.tensors)) else set()


def flow_findings(model: Model, number: int, lookup: Lookup = definition_of) -> list[Finding]:
    """Every operand exists, has one source, and has it in time."""
    return _Flow(model.graphs[number], number, lookup).run()


def order_findings(model: Model, number: int) -> list[Finding]:
    """The faults of flow that keep anyone from going through a graph operator by operator."""
    findings = flow_findings(model, number)
    return [f for f in findings if f.code in ("index-out-of-range", "out-of-order")]


def call_findings(model: Model, roots: Iterable[int]) -> tuple[list[int], list[Finding]]:
    """The graphs that these lead to, themselves included; and the calls that cannot be made."""
    calls = _Calls(model)
    for root in roots:
        if root not in calls.heights:
            calls.visit(root, ())
    return sorted(calls.heights), calls.findings


class _Calls:
    def __init__(self, model: Model) -> None:
        self._graphs = model.graphs
        # For each graph, the longest chain of calls that starts there.
        self.heights: dict[int, int] = {}
        self.findings: list[Finding] = []

    def visit(self, number: int, callers: tuple[int, ...]) -> None:
        height, heights, count = 0, self.heights, len(self._graphs)
        for position, operator in enumerate(self._graphs[number].operators):
            for callee in operator.called_graphs():
                code = "invalid-operator"
                if not 0 <= callee < count:
                    code, fault = "index-out-of-range", f"but there are {count}"
                elif callee == number or callee in callers:
                    fault = "which leads back here: recursion"
                elif len(callers) + heights.get(callee, 0) >= MAX_CALL_DEPTH:
                    fault = f"nesting over {MAX_CALL_DEPTH} calls"
                else:
                    if callee not in heights:
                        self.visit(callee, (*callers, number))
                    height = max(height, heights[callee] + 1)
                    continue
                path = ("graphs", number, "operators", position)
                message = f"{operator.label}: calls graph {callee}, {fault}"
                self.findings.append(Finding("error", code, message, path))
        heights[number] = height


class _Flow:
    def __init__(self, graph: Graph, number: int, lookup: Lookup) -> None:
        self._graph, self._number, self._lookup = graph, number, lookup
        self._findings: list[Finding] = []
        self._given = set(graph.inputs)

    @functools.cached_property
    def _producers(self) -> dict[int, int]:
        """For each tensor, the first operator that writes it."""
        backwards = reversed([*enumerate(self._graph.operators)])
        return {index: position for position, op in backwards for index in op.outputs}

    def run(self) -> list[Finding]:
        graph = self._graph
        for slot, index in enumerate(graph.inputs):
            if self._exists(index, ("inputs", slot)) and graph.tensors[index].buffer:
                problem = "is a constant, but also a graph input"
                self._add("warning", "constant-input", ("inputs", slot), index, problem)
        ready = self._operands()
        for slot, index in enumerate(graph.outputs):
            if index not in ready:
                self._require_source(index, ("outputs", slot), len(graph.operators))
        return self._findings

    def _exists(self, index: int, path: Path) -> bool:
        count = len(self._graph.tensors)
        if 0 <= index < count:
            return True
        problem = f"there is no tensor {index}: the graph has {count}"
        path = ("graphs", self._number, *path)
        self._findings.append(Finding("error", "index-out-of-range", problem, path))
        return False

    def _operands(self) -> set[int]:
        """Gives the tensors that have values in the end."""
        tensors = self._graph.tensors
        ready = {i for i, tensor in enumerate(tensors) if tensor.buffer or i in self._given}
        waiting = set(range(len(tensors))) - ready
        for position, operator in enumerate(self._graph.operators):
            if not ready.issuperset(operator.inputs):
                for slot, index in enumerate(operator.inputs):
                    if index != -1 and index not in ready:
                        self._require_source(
                            index, ("operators", position, "inputs", slot), position
                        )
            for slot, index in enumerate(operator.outputs):
                if index in waiting:
                    waiting.remove(index)
                    ready.add(index)
                else:
                    self._overwritten(position, slot)
            for slot, index in enumerate(operator.intermediates) if operator.intermediates else ():
                if index != -1:
                    self._exists(index, ("operators", position, "intermediates", slot))
        return ready

    def _overwritten(self, position: int, slot: int) -> None:
        operator, path = self._graph.operators[position], ("operators", position, "outputs", slot)
        if not self._exists(index := operator.outputs[slot], path):
            return
        if self._producers[index] == position and index not in operator.outputs[:slot]:
            role = "a graph input" if index in self._given else "a constant"
            problem = f"is {role}, but {operator.label} writes to it"
            self._add("warning", "produced-twice", path, index, problem)
        elif not self._graph.tensors[index].is_variable:  # which is there to be written again
            problem = f"is already the output of operator {self._producers[index]}"
            self._add("error", "produced-twice", path, index, problem)

    def _require_source(self, index: int, path: Path, position: int) -> None:
        if not self._exists(index, path):
            return
        producer, tensor = self._producers.get(index, -1), self._graph.tensors[index]
        if 0 <= producer < position or index in self._given or tensor.has_own_values:
            return
        if producer >= 0:
            problem = f"is used before operator {producer} makes it"
            self._add("error", "out-of-order", path, index, problem)
        elif not _needs_no_values(tensor) and not self._is_scratch(position):
            problem = "is not a graph input, a constant or any operator's output"
            self._add("error", "unproduced", path, index, problem)

    def _is_scratch(self, position: int) -> bool:
        """Compiled code, as an unknown custom operator, takes working memory among its inputs."""
        readers = self._graph.operators[position : position + 1]
        return any(reader.is_custom and self._lookup(reader) is None for reader in readers)

    def _add(self, severity: Severity, code: str, path: Path, index: int, problem: str) -> None:
        message = f"tensor {tensor_name(self._graph, index)} {problem}"
        self._findings.append(Finding(severity, code, message, ("graphs", self._number, *path)))


def _needs_no_values(tensor: Tensor) -> bool:
    """An empty tensor, a sparse one of nothing but zeros, or a handle."""
    return (
        0 in (tensor.shape or ()) or bool(tensor.sparsity) or tensor.type in ("RESOURCE", "VARIANT")
    )
