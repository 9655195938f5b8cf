"""The errors with which the interpreter refuses a model."""

from collections.abc import Sequence

from chef.errors import ChefError, Finding, InvalidError, LimitError, Path, UnsupportedError
from chef.model import Graph, Model, Operator
from chef.ops.definition import Definition, no_kernel


def invalid(model: Model, findings: Sequence[Finding]) -> ChefError:
    placed = model.origin.placed(findings)
    kind = LimitError if placed[0].code in ("too-large", "iteration-limit") else InvalidError
    error = kind(str(ChefError.of(placed)), placed[0].code)
    error.findings = tuple(placed)
    return error


def located(model: Model, path: Path, message: str, code: str = "invalid-operator") -> ChefError:
    return invalid(model, [Finding("error", code, message, path)])


def refusal(model: Model, reasons: list[str]) -> UnsupportedError:
    """One error for all that cannot run."""
    distinct = list(dict.fromkeys(reasons))
    findings = model.origin.placed(Finding("error", "unsupported", r) for r in distinct)
    whole = Finding("error", "unsupported", f"cannot run {'; '.join(distinct)}")
    return UnsupportedError(str(model.origin.placed([whole])[0]), findings)


def missing_kernel(graph: Graph, operator: Operator, definition: Definition | None) -> str | None:
    """The operator's name, with its main input's type if only that lacks a kernel."""
    if definition is None or definition.prepare is no_kernel:
        return f"operator {operator.type}" if isinstance(operator.type, int) else operator.label
    for index in operator.inputs[definition.main_input :][:1] if definition.types else ():
        if index >= 0 and graph.tensors[index].type not in definition.types:
            return f"{operator.label} on {graph.tensors[index].type}"
    return None
