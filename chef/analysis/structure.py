"""What must hold of a model's graphs before any operator's own rule is asked."""

from chef.errors import ChefError, Finding, InvalidError, Path, UnsupportedError, quoted
from chef.model import Graph, Model, Operator
from chef.ops.node import Node
from chef.ops.registry import rule_for

MAX_CALL_DEPTH = 64


def located(model: Model, path: Path, message: str, code: str = "invalid-operator") -> ChefError:
    findings = model.origin.placed([Finding("error", code, message, path)])
    error = InvalidError(str(findings[0]), code)
    error.findings = tuple(findings)
    return error


def refusal(model: Model, reasons: list[str]) -> UnsupportedError:
    """One error for all that cannot run."""
    distinct = list(dict.fromkeys(reasons))
    findings = model.origin.placed(Finding("error", "unsupported", r) for r in distinct)
    whole = Finding("error", "unsupported", f"cannot run {'; '.join(distinct)}")
    return UnsupportedError(str(model.origin.placed([whole])[0]), findings)


def missing_kernel(graph: Graph, operator: Operator) -> str | None:
    """The operator's name, with its main input's type if only that lacks a kernel."""
    rule = rule_for(operator)
    if rule is None:
        return f"operator {operator.type}" if isinstance(operator.type, int) else operator.label
    for index in operator.inputs[rule.main_input : rule.main_input + 1] if rule.types else ():
        if 0 <= index < len(graph.tensors) and graph.tensors[index].type not in rule.types:
            return f"{operator.label} on {graph.tensors[index].type}"
    return None


def reachable_graphs(model: Model, root: int) -> list[int]:
    """The graph and all that it calls, each with its tensor indices checked."""
    heights: dict[int, int] = {}

    def visit(number: int, callers: tuple[int, ...]) -> None:
        graph, height = model.graphs[number], 0
        _require_indices(model, number)
        for position, operator in enumerate(graph.operators):
            rule = rule_for(operator)
            if rule is None or rule.calls is None:
                continue
            path = ("graphs", number, "operators", position)
            for callee in rule.calls(Node(model, graph, operator, (), ())):
                said = f"{operator.label}: calls graph {callee}"
                if not 0 <= callee < len(model.graphs):
                    raise located(model, path, f"{said}, but there are {len(model.graphs)}")
                if callee == number or callee in callers:
                    raise located(model, path, f"{said}, which leads back here: recursion")
                if len(callers) + heights.get(callee, 0) >= MAX_CALL_DEPTH:
                    raise located(model, path, f"{said}, nesting over {MAX_CALL_DEPTH} calls")
                if callee not in heights:
                    visit(callee, (*callers, number))
                height = max(height, heights[callee] + 1)
        heights[number] = height

    visit(root, ())
    return sorted(heights)


def _require_indices(model: Model, number: int) -> None:
    graph = model.graphs[number]
    count = len(graph.tensors)

    def require(indices: list[int], lowest: int, path: Path, owner: str) -> None:
        for index in indices:
            if not lowest <= index < count:
                problem = f"{owner}: refers to tensor {index}, but the graph has {count}"
                raise located(model, ("graphs", number, *path), problem, "index-out-of-range")

    require(graph.inputs, 0, ("inputs",), "a graph input")
    require(graph.outputs, 0, ("outputs",), "a graph output")
    for position, operator in enumerate(graph.operators):
        require(operator.inputs, -1, ("operators", position), operator.label)
        require(operator.outputs, 0, ("operators", position), operator.label)


def tensor_name(graph: Graph, index: int) -> str:
    name = graph.tensors[index].name
    return quoted(name) if name else f"number {index}"
