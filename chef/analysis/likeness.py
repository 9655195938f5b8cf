"""Which operators of a graph no definition can tell apart, so that work on one serves all."""

import marshal
from collections.abc import Hashable

from chef.model import Graph, Operator, Tensor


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
        if operator.intermediates or operator.second_options or operator.extra:
            return operator
        options, kind = operator.options, self._kinds.__getitem__
        try:
            # As bytes, since 0.0 equals -0.0.
            stated = options and (options.table, marshal.dumps(options.__dict__, 2))
        except ValueError:
            return operator
        operands = len(operator.inputs), *map(kind, operator.inputs), *map(kind, operator.outputs)
        code = operator.type, operator.version, operator.custom_code, operator.custom_options
        return code, stated, operands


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
