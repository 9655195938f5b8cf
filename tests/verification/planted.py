"""LiteRT with one fault planted in it. Each FAULT is a function that `python:` can name."""

import ctypes
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import chef
from tests.support import litert_interpreter

CONV, DEPTHWISE = "CONV_2D", "DEPTHWISE_CONV_2D"


class Fault(NamedTuple):
    """`hits` says which operators it affects, and `size` how many are needed to show it."""

    hits: Callable[[chef.Graph, chef.Operator], bool]
    spoil: Callable[[chef.Graph, chef.Operator], object]
    size: int = 1

    def positions(self, graph):
        return [at for at, operator in enumerate(graph.operators) if self.hits(graph, operator)]

    def __call__(self, content):
        model = chef.load(content)
        graph = model.graphs[0]
        for position in self.positions(graph):
            self.spoil(graph, graph.operators[position])
        return litert(chef.to_bytes(model))


def litert(content):
    interpreter = litert_interpreter(content)

    def step(inputs):
        for detail, value in zip(interpreter.get_input_details(), inputs):
            interpreter.set_tensor(detail["index"], value)
        interpreter.invoke()
        return [interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()]

    return step


def _shape(graph, operator):
    return graph.tensors[operator.inputs[0]].shape


def _changing(slot, change):
    def spoil(graph, operator):
        tensor = graph.tensors[operator.inputs[slot]] if operator.inputs[slot] >= 0 else None
        if tensor and tensor.data is not None:
            tensor.data = change(tensor.data)

    return spoil


def _fused_with(graph, operator, earlier):
    """A runtime can fuse two operators only if nothing else needs the tensor between them."""
    return any(
        getattr(graph.producer(index), "type", None) == earlier
        and index not in graph.outputs
        and len(graph.consumers(index)) == 1
        for index in operator.inputs
        if index >= 0
    )


def _swap_last_channels(weights):
    return weights[..., [*range(weights.shape[-1] - 2), -1, -2]]


def _subtract(graph, operator):
    activation = operator.options.fused_activation_function
    operator.type, operator.version = "SUB", 1
    operator.options = chef.Options.of("SubOptions", fused_activation_function=activation)


pool_takes_maximum = Fault(
    lambda graph, op: op.type == "AVERAGE_POOL_2D",
    lambda graph, op: setattr(op, "type", "MAX_POOL_2D"),
)
depthwise_drops_bias = Fault(lambda graph, op: op.type == DEPTHWISE, _changing(2, np.zeros_like))
softmax_halves_beta = Fault(
    lambda graph, op: op.type == "SOFTMAX",
    lambda graph, op: setattr(op.options, "beta", op.options.beta / 2),
)
stride_flips_filter = Fault(
    lambda graph, op: op.type in (CONV, DEPTHWISE) and op.options.stride_w == 2,
    _changing(1, lambda weights: weights[:, :, ::-1]),
)
relu6_has_no_ceiling = Fault(
    lambda graph, op: (
        op.type == CONV
        and op.options.fused_activation_function == "RELU6"
        and graph.tensors[op.outputs[0]].type == "FLOAT32"
    ),
    lambda graph, op: setattr(op.options, "fused_activation_function", "RELU"),
)
many_channels_swap = Fault(
    lambda graph, op: op.type == CONV and _shape(graph, op)[3] >= 32,
    _changing(1, _swap_last_channels),
)
width_of_four_flips = Fault(
    lambda graph, op: (
        op.type in (CONV, DEPTHWISE)
        and _shape(graph, op)[2] % 4 == 0
        and _shape(graph, op)[3] % 16 == 0
        and graph.tensors[op.inputs[1]].shape[1] > 1
    ),
    _changing(1, lambda weights: weights[:, ::-1]),
)
fused_add_subtracts = Fault(
    lambda graph, op: op.type == "ADD" and _fused_with(graph, op, CONV), _subtract, 2
)
fused_pointwise_drops_bias = Fault(
    lambda graph, op: op.type == CONV and _fused_with(graph, op, DEPTHWISE),
    _changing(2, np.zeros_like),
    2,
)
crashes_on_wide_output = Fault(
    lambda graph, op: op.type == CONV and graph.tensors[op.outputs[0]].shape[3] == 64,
    lambda graph, op: ctypes.string_at(0),
)
hangs_on_stride = Fault(
    lambda graph, op: (
        op.type in (CONV, DEPTHWISE) and op.options.stride_h == 2 and _shape(graph, op)[3] > 8
    ),
    lambda graph, op: time.sleep(1000),
)

FAULTS = {name: fault for name, fault in globals().items() if isinstance(fault, Fault)}
