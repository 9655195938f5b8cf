"""Complete a recipe's draft with what follows from its operators."""

from chef.analysis.inference import complete
from chef.errors import ChefError, Finding, InvalidError, quoted
from chef.model import Model
from chef.recipe.cooking.reader import Draft


def completed(draft: Draft) -> Model:
    model = draft.model
    problems = []
    # Called graphs first, since their callers' outputs follow from theirs.
    for number in reversed(range(len(model.graphs))):
        graph = model.graphs[number]
        gaps = {index: (gap.type, gap.quant) for index, gap in draft.gaps[number].items()}
        for index, operator, cause in complete(model, graph, gaps) if gaps else ():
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
            path = ("graphs", number, "tensors", index)
            problems.append(Finding("error", "cannot-infer", problem, path))
    if problems:
        raise ChefError.of(model.origin.placed(problems))
    return model
