"""Complete a recipe's draft with what follows from its operators."""

from collections.abc import Iterator

from chef.analysis.defaults import choose_versions, imply_options
from chef.analysis.inference import complete
from chef.errors import ChefError, Finding, InvalidError, quoted
from chef.limits import MAX_BYTES
from chef.model import Model, Tensor
from chef.ops.node import Node
from chef.ops.operands import Range
from chef.recipe.cooking.reader import Draft


def completed(draft: Draft, float_range: Range = (-1, 1), max_bytes: int = MAX_BYTES) -> Model:
    """Scales are calibrated on inputs whose real values lie within `float_range`."""
    model = draft.model
    unscaled: list[Tensor] = []
    # Called graphs first, since their callers' outputs follow from theirs.
    numbers = reversed(range(len(model.graphs)))
    if problems := [p for number in numbers for p in _infer(draft, number, unscaled)]:
        raise ChefError.of(model.origin.placed(problems))
    choose_versions(
        (graph, graph.operators[position])
        for graph, positions in zip(model.graphs, draft.auto_versions)
        for position in positions
    )
    if unscaled or draft.quantize:
        _give_scales(draft, unscaled, float_range, max_bytes)
    return model


def _give_scales(draft: Draft, unscaled: list[Tensor], float_range: Range, max_bytes: int) -> None:
    from chef.transforms.quantize import fill_scales, quantize_in_place, require_meaning
    from chef.transforms.quantizing.calibration import Calibration

    model, settings = draft.model, Calibration(draft.seed, float_range, max_bytes)
    require_meaning(model)
    if unscaled:
        fill_scales(model, unscaled, settings)
    if draft.quantize:
        quantize_in_place(model, draft.quantize, settings)


def _infer(draft: Draft, number: int, unscaled: list[Tensor]) -> Iterator[Finding]:
    model, graph = draft.model, draft.model.graphs[number]
    gaps = {index: (gap.type, gap.quant) for index, gap in draft.gaps[number].items()}

    def settle(position: int, node: Node) -> None:
        imply_options(node, draft.stated_options[number][position])

    for index, operator, cause in complete(model, graph, gaps, settle, unscaled) if gaps else ():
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
