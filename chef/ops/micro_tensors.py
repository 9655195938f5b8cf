"""How TFLite Micro reads a tensor, whichever operator it belongs to."""

import math

import numpy as np

from chef.errors import UnsupportedError, quoted
from chef.model import Model, Tensor
from chef.ops.node import Node, Spec
from chef.ops.specification import scale_and_zero_point
from chef.ops.support import Kernel, Prepare

UNSIZED_TYPES = ("STRING", "VARIANT")
"""It plans memory for no model that holds one of these."""


def misreading(model: Model, tensor: Tensor) -> tuple[str, str] | None:
    """The field that it passes over, and a message that follows the tensor's name."""
    quant = tensor.quant
    if quant and quant.scale.size and not quant.zero_point.size and quant.details is None:
        return "quant", "has no zero point, so TFLite Micro ignores its scale; 0 would fit"
    if tensor.buffer and (model.external_data or tensor.buffer.external):
        problem = "is stored after the FlatBuffer, where TFLite Micro does not look"
        return "buffer", f"{problem}; cook it without ext_offset"
    if tensor.is_variable and tensor.buffer:
        start = scale_and_zero_point(Spec.of(tensor))[1] if tensor.type == "INT8" else 0
        if (tensor.buffer.raw != start % 256).any():
            problem = "is a variable with data, which TFLite Micro ignores; leave out one of them"
            return "is_variable", problem
    return None


def as_micro_reads(node: Node, prepare: Prepare) -> Kernel:
    """Refuses operands that it misreads. One value that is declared a scalar stays a scalar."""
    graph, operator = node.graph, node.operator
    for index in (*operator.inputs, *operator.outputs):
        if index >= 0 and (misread := misreading(node.model, graph.tensors[index])):
            raise UnsupportedError(f"tensor {quoted(graph.label(index))} {misread[1]}")
    kernel = prepare(node)
    if len(operator.outputs) == 1 and not graph.tensors[operator.outputs[0]].shape:
        shape = node.output().shape
        if shape and math.prod(shape) == 1 and node.inputs_are_as_declared:
            return lambda *values: np.reshape(kernel(*values), ())
    return kernel
