"""The operator versions that LiteRT's converter writes for pools and pads."""

from chef.model import Graph, Operator
from chef.model.dtypes import TypeName

_BY_INTEGER_TYPE: dict[TypeName, int] = {"INT8": 2, "INT16": 3}
_BY_PAD_TYPE: dict[TypeName, int] = {"BOOL": 5, "FLOAT8_E4M3FN": 6, "FLOAT8_E5M2": 6}
_CONSTANT_PADS = ("PAD", "PADV2")
_KNOWN = (*_CONSTANT_PADS, "MIRROR_PAD", "MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D")


def required_version(operator: Operator, graph: Graph) -> int | None:
    """The lowest version that admits the operator's input; None where that is not known."""
    position = operator.inputs[0] if operator.inputs else -1
    if operator.type not in _KNOWN or not 0 <= position < len(graph.tensors):
        return None
    if operator.type == "L2_POOL_2D":
        return 1
    data = graph.tensors[position]
    if operator.type in _CONSTANT_PADS:
        if data.type in _BY_PAD_TYPE:
            return _BY_PAD_TYPE[data.type]
        if len(data.shape or ()) > 4:
            return 4
    return _BY_INTEGER_TYPE.get(data.type, 1)
