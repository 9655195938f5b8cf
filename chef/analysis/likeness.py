"""Which operators of a graph no definition can tell apart, so that work on one serves all."""

from collections.abc import Hashable

from chef.model import Graph, Operator, Tensor
from chef.model.alike import operator_key


class Likeness:
    """Like operators have the same options and constants, and operands that are declared alike."""

    def __init__(self, graph: Graph) -> None:
        kinds: dict[Hashable, int] = {}
        self._kinds = [kinds.setdefault(_declared(t), len(kinds)) for t in graph.tensors]
        self._kinds.append(-1)  # for an input that is left out

    def kind(self, index: int) -> int:
        """Equal for tensors that differ in nothing but their names and recorded ranges."""
        return self._kinds[index]

    def set_apart(self, index: int) -> None:
        """For a tensor of which more is known than it declares."""
        self._kinds[index] = len(self._kinds) + index

    def key(self, operator: Operator) -> Hashable:
        """Equal for like operators. Their operands must exist."""
        kind, inputs = self._kinds.__getitem__, operator.inputs
        return operator_key(operator), len(inputs), *map(kind, inputs), *map(kind, operator.outputs)


def _declared(tensor: Tensor) -> Hashable:
    quant = tensor.quant
    if tensor.sparsity or tensor.extra or tensor.is_variable or (quant and quant.details):
        return tensor
    return (
        tensor.type,
        tensor.shape and tuple(tensor.shape),
        tensor.shape_signature and tuple(tensor.shape_signature),
        tensor.has_rank,
        tensor.buffer,
        quant and (quant.scale.tobytes(), quant.zero_point.tobytes(), quant.quantized_dimension),
    )
