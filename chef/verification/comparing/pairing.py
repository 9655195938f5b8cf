"""Which tensor of one model stands for which of another, such as its quantized form."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from chef.errors import ChefError
from chef.model import Graph, Operator, flow
from chef.ops.definitions.quantize import DEQUANTIZE, QUANTIZE
from chef.verification.rig import Tensors


def paired_inputs(first: Graph, second: Graph) -> list[int]:
    """For each input of the second graph, the position of the first's: by name, else in order."""
    ours, theirs = ([graph.tensors[i].name for i in graph.inputs] for graph in (first, second))
    if len(ours) != len(theirs):
        raise ChefError(f"one model takes {len(ours)} input(s), and the other {len(theirs)}")
    by_name = len(set(ours)) == len(ours) and set(ours) == set(theirs)
    return [*map(ours.index, theirs)] if by_name else list(range(len(ours)))


def counterparts(first: Graph, second: Graph, ours: Tensors, theirs: Tensors) -> dict[int, int]:
    """For the first graph's computed tensors, the second's that have the same shape and place.

    That is the one of the same name; else what a like operator makes of the same inputs.
    """
    origin_in_first, origin_in_second = _origins(first), _origins(second)
    named = _unique_names(first, flow.producers(first))
    unique = _unique_names(second, flow.producers(second))
    readers: defaultdict[int, list[Operator]] = defaultdict(list)
    for operator in first.operators:
        for index in operator.inputs if not _converts(operator) else ():
            readers[origin_in_first.get(index, index)].append(operator)
    # From the second graph to the first, looking through conversions on both sides.
    back = {i: first.inputs[at] for i, at in zip(second.inputs, paired_inputs(first, second))}
    pairs: dict[int, int] = {}

    def pair(mine: int, other: int) -> bool:
        fits = mine in ours and other in theirs and ours[mine].shape == theirs[other].shape
        if not fits or mine in pairs:
            return False
        pairs[mine] = other
        back.setdefault(origin_in_second.get(other, other), origin_in_first.get(mine, mine))
        return True

    for operator in second.operators:
        origins = (origin_in_second.get(index, index) for index in operator.inputs)
        sources = [] if _converts(operator) else [back[i] for i in origins if i in back]
        alike = [other for source in sources[:1] for other in readers[source]]
        alike.sort(
            key=lambda other: (
                other.label != operator.label,
                not {origin_in_first.get(index, index) for index in other.inputs} >= set(sources),
            )
        )
        for slot, index in enumerate(operator.outputs):
            name = second.tensors[index].name
            choices = [named[name]] if name in named and name in unique else []
            choices += (i for other in alike for i in other.outputs[slot : slot + 1])
            any(pair(choice, index) for choice in choices)
    taken = set(pairs.values())
    for mine, other in zip(first.outputs, second.outputs):
        if other not in taken and len(first.outputs) == len(second.outputs):
            pair(mine, other)
    return pairs


def _converts(operator: Operator) -> bool:
    return operator.type in (QUANTIZE.name, DEQUANTIZE.name)


def _origins(graph: Graph) -> dict[int, int]:
    """For each tensor that is only another in a new coding, that other."""
    origins: dict[int, int] = {}
    for operator in filter(_converts, graph.operators):
        origins[operator.outputs[0]] = origins.get(operator.inputs[0], operator.inputs[0])
    return origins


def _unique_names(graph: Graph, indices: Iterable[int]) -> dict[str | None, int]:
    names = {index: graph.tensors[index].name for index in indices}
    counts = Counter(names.values())
    return {name: index for index, name in names.items() if name and counts[name] == 1}
