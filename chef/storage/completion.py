"""Complete a recipe's draft, or bring an edited model's shapes up to date."""

import copy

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


def infer_shapes(model: Model, graph: int = 0) -> None:
    """Infer again the shape of every operator output in a graph, from its inputs and constants.

    If an operator has no rule or no longer fits, nothing is changed and ChefError names it.
    """
    if not 0 <= graph < len(model.graphs):
        raise ChefError(f"there is no graph {graph}: the model has {len(model.graphs)}")
    original = model.graphs[graph]
    trial = copy.copy(original)
    trial.tensors = [copy.copy(tensor) for tensor in original.tensors]
    for tensor in trial.tensors:
        tensor.shape = None if tensor.shape is None else tuple(tensor.shape)
    count = len(trial.tensors)
    gaps = {i: (False, False) for op in trial.operators for i in op.outputs if 0 <= i < count}
    problems = [
        Finding(
            "error",
            "cannot-infer",
            f"{operator.label}: {cause}",
            ("graphs", graph, "operators", trial.operators.index(operator)),
        )
        for _, operator, cause in complete(model, trial, gaps)
        if operator is not None
    ]
    if problems:
        raise ChefError.of(model.origin.placed(problems))
    for tensor, updated in zip(original.tensors, trial.tensors):
        tensor.shape, tensor.shape_signature = updated.shape, updated.shape_signature
