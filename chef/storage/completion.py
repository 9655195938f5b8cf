"""Complete a recipe's draft with what follows from its operators."""

from collections.abc import Iterator

from chef.analysis.defaults import choose_versions, imply_options
from chef.analysis.inference import complete
from chef.errors import ChefError, Finding, InvalidError, quoted
from chef.model import Model
from chef.ops.node import Node
from chef.recipe.cooking.reader import Draft


def completed(draft: Draft) -> Model:
    model = draft.model
    # Called graphs first, since their callers' outputs follow from theirs.
    problems = [p for number in reversed(range(len(model.graphs))) for p in _infer(draft, number)]
    if problems:
        raise ChefError.of(model.origin.placed(problems))
    choose_versions(
        (graph, graph.operators[position])
        for graph, positions in zip(model.graphs, draft.auto_versions)
        for position in positions
    )
    return model


def _infer(draft: Draft, number: int) -> Iterator[Finding]:
    model, graph = draft.model, draft.model.graphs[number]
    gaps = {index: (gap.type, gap.quant) for index, gap in draft.gaps[number].items()}

    def settle(position: int, node: Node) -> None:
        imply_options(node, draft.stated_options[number][position])

    for index, operator, cause in complete(model, graph, gaps, settle) if gaps else ():
        name = quoted(graph.tensors[index].name)
        if operator is None:
            problem = f"{name} is no operation's output, so its shape must be declared"
        elif isinstance(cause, InvalidError):
            problem = f"cannot infer {name}: {operator.label}: {cause}"
        else:
            problem = (
                f"cannot infer {name} from {operator.label}: {cause}; "
                f"declare the operand {name} with its type and shape"
            )
        yield Finding("error", "cannot-infer", problem, ("graphs", number, "tensors", index))
    for position in draft.auto_versions[number]:
        if gaps.keys().isdisjoint(graph.operators[position].outputs):
            settle(position, Node.declared(model, graph, graph.operators[position]))
