"""Custom operators that come with TFLite Micro."""

import math
from collections.abc import Iterator

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError, UnsupportedError
from chef.model import decompression
from chef.model.dtypes import bytes_of
from chef.ops.definition import ANY_TYPE, Definition
from chef.ops.definitions._demands import constant_input
from chef.ops.definitions._simple import (
    FLOAT,
    INDICES,
    dtype,
    require,
    require_rank,
    require_shape,
    require_type,
)
from chef.ops.node import Node, Spec
from chef.ops.operands import Operand, Role
from chef.ops.settings import frozen
from chef.ops.specification import KEPT, scale_and_zero_point
from chef.ops.support import Kernel, Objection, Support

_DECODED = (*FLOAT, "INT8", "INT16", *INDICES, "BOOL")
# Each constant's tables follow a header. Its first byte is the method.
_HEADER_BYTES = 16
_TABLE, _HUFFMAN, _PRUNED = range(3)
# Without options, TFLite Micro lets a buffer of these lengths through on every run.
_UNSTRIDED_LENGTHS = (5, 13, 25)


def _infer_decode(node: Node) -> list[Spec]:
    if len(node.inputs) != 2 * len(node.outputs):
        problem = f"takes two inputs for each of {len(node.outputs)} output(s)"
        raise InvalidError(f"{problem}, but has {len(node.inputs)}", "operand-count")
    for position in range(len(node.inputs)):
        node.input(position)
    outputs = [node.output(position) for position in range(len(node.outputs))]
    for output in outputs:
        require_type(output, _DECODED, "each output")
    return [output._replace(load=None) for output in outputs]


def _decoded(codes: Array, described: Array, output: Spec) -> Array:
    header, rest = described[:_HEADER_BYTES].tolist(), described[_HEADER_BYTES:]
    require(len(header) == _HEADER_BYTES, f"its tables need a header of {_HEADER_BYTES} bytes")
    method, version, _, _, method_version, settings, length, *_ = header
    if (version, method_version) != (1, 1) or method > _PRUNED:
        raise UnsupportedError(f"no kernel for method {method}, version {version}.{method_version}")

    shape, quant = output.shape, output.quant
    values = decompression.whole_values(rest, dtype(output))
    if method == _PRUNED:
        return decompression.pruned(codes, values, shape, quant)
    if method == _TABLE:
        tables = values[: length * max(quant.scale.size if quant else 0, 1)]
        return decompression.looked_up(codes, settings & 7, tables, shape, quant)
    require_type(
        output, ("INT8", "INT16") if settings & 1 else ("INT8",), "a Huffman code's output"
    )
    entries = decompression.whole_values(rest, np.dtype("<u4" if settings & 1 else "<u2"))
    found = decompression.huffman(codes, entries, (settings >> 4) + 1, math.prod(shape))
    return found.astype(dtype(output)).reshape(shape)


def _prepare_decode(node: Node) -> Kernel:
    outputs = [node.output(position) for position in range(len(node.outputs))]
    return lambda *inputs: [
        _decoded(bytes_of(codes), bytes_of(described), output)
        for codes, described, output in zip(inputs[::2], inputs[1::2], outputs)
    ]


def _constant_inputs(node: Node) -> Iterator[Objection]:
    for position in range(len(node.inputs)):
        yield from constant_input(position, f"input {position}")(node)


def _infer_buffer(node: Node) -> Spec:
    output = node.output()
    require_rank(output, 4, 4, "the output")
    require_shape(node.input(0), (1, 1, *output.shape[2:]), "the input")
    require_shape(output, (1, max(output.shape[1], 1), *output.shape[2:]), "the output")
    return Spec(node.input(0).type, output.shape, node.input(0).quant)


def _prepare_buffer(node: Node) -> Kernel:
    output, state = node.output(), node.settings.shared.state
    cycles = node.custom_options.get("cycles_max", 0) if node.operator.custom_options else 0
    if cycles != 1 and (cycles or output.shape[1] not in _UNSTRIDED_LENGTHS):
        raise UnsupportedError("no kernel for a buffer that ends runs early; cycles_max 1 fits")
    node.settings.require_memory(2 * math.prod(output.shape))
    place = ("buffer", node.model.graphs.index(node.graph), node.operator.outputs[0])
    start = np.full(output.shape, scale_and_zero_point(output)[1]).astype(np.int8)

    def shift(x: Array) -> Array:
        state[place] = latest = frozen(np.concatenate([state.get(place, start)[:, 1:], x], 1))
        return latest

    return shift


DEFINITIONS = [
    Definition(
        "TFLM_DECODE",
        _infer_decode,
        _prepare_decode,
        ANY_TYPE,
        (Operand("codes and tables", Role.SETTING, repeated=True),),
        outputs=(1, None),
        litert=None,
        micro=Support(checks=(_constant_inputs,)),
        circle=None,
        scratch=48,
        exact=True,
    ),
    Definition(
        "CIRCULAR_BUFFER",
        _infer_buffer,
        _prepare_buffer,
        ("INT8",),
        quantizing=KEPT,
        litert=None,
        micro=Support(),
        circle=None,
        custom_options=("cycles_max",),
        stateful=True,
    ),
]
