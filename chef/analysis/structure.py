"""What must hold of a model's graphs before any operator's own definition is asked."""

from collections.abc import Iterable

from chef.errors import Finding, Path, Severity, quoted
from chef.model import Graph, Model, Operator, Tensor
from chef.ops.registry import Lookup, definition_of

MAX_CALL_DEPTH = 64


def tensor_name(graph: Graph, index: int) -> str:
    return quoted(graph.label(index))


def indices_fit(graph: Graph, operator: Operator) -> bool:
    count = len(graph.tensors)
    return (
        min(operator.inputs, default=0) >= -1
        and min(operator.outputs, default=0) >= 0
        and max([-1, *operator.inputs, *operator.outputs]) < count
    )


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
        self._producers: dict[int, int] = {}
        for position, operator in enumerate(graph.operators):
            for index in operator.outputs:
                self._producers.setdefault(index, position)

    def run(self) -> list[Finding]:
        graph = self._graph
        for slot, index in self._existing((), "inputs", graph.inputs):
            if graph.tensors[index].buffer:
                problem = "is a constant, but also a graph input"
                self._add("warning", "constant-input", ("inputs", slot), index, problem)
        for position, operator in enumerate(graph.operators):
            self._operands(position, operator)
        for slot, index in self._existing((), "outputs", graph.outputs):
            self._require_source(index, ("outputs", slot), len(graph.operators))
        return self._findings

    def _existing(
        self, owner: Path, side: str, indices: Iterable[int], optional: bool = False
    ) -> list[tuple[int, int]]:
        """The indices that name a tensor, by slot; the others are reported."""
        count, found = len(self._graph.tensors), []
        for slot, index in enumerate(indices):
            if 0 <= index < count:
                found.append((slot, index))
            elif index != -1 or not optional:
                problem = f"there is no tensor {index}: the graph has {count}"
                path = ("graphs", self._number, *owner, side, slot)
                self._findings.append(Finding("error", "index-out-of-range", problem, path))
        return found

    def _operands(self, position: int, operator: Operator) -> None:
        path, producers = ("operators", position), self._producers
        for slot, index in self._existing(path, "inputs", operator.inputs, optional=True):
            if producers.get(index, position) >= position:
                self._require_source(index, (*path, "inputs", slot), position)
        for slot, index in self._existing(path, "outputs", operator.outputs):
            if producers[index] != position or (slot and index in operator.outputs[:slot]):
                # A variable is there to be written again.
                if not self._graph.tensors[index].is_variable:
                    problem = f"is already the output of operator {producers[index]}"
                    self._add("error", "produced-twice", (*path, "outputs", slot), index, problem)
            elif index in self._given or self._graph.tensors[index].buffer:
                role = "a graph input" if index in self._given else "a constant"
                problem = f"is {role}, but {operator.label} writes to it"
                self._add("warning", "produced-twice", (*path, "outputs", slot), index, problem)
        if operator.intermediates:
            self._existing(path, "intermediates", operator.intermediates, optional=True)

    def _require_source(self, index: int, path: Path, position: int) -> None:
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
