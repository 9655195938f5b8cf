"""The basic LSTM kernel: one matrix for all gates, which take the input and the last output."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError, UnsupportedError
from chef.kernels.numerics import gate_functions
from chef.kernels.numerics.fixed_point import rounding_right_shift, shift_rescaler
from chef.kernels.weighted import layers, lstm
from chef.kernels.weighted.layers import Builder
from chef.kernels.weighted.matrices import matrix_product
from chef.kernels.weighted.rescaling import Requantization
from chef.ops.definitions._codings import per_tensor
from chef.ops.definitions._sequences import Types, is_variable, typed
from chef.ops.definitions._simple import FLOAT, require_rank, require_shape
from chef.ops.definitions._weighted import require_kernel_types, when_constant
from chef.ops.node import Node, Spec
from chef.ops.specification import coding_text, scale_and_zero_point
from chef.ops.support import Kernel, Objection, misreads, refuses

_OUTPUT, _WEIGHTS, _BIAS, _CELL = 1, 2, 3, 4
BASIC_STATES = _OUTPUT, _CELL
# The integer kernel knows no other scales and zero points.
_ACTIVATIONS, _CELLS = (2.0**-7, 128), (2.0**-11, 0)

_Advance = Callable[[Array, Array], tuple[Array, Array]]
"""From the gates, in the order input, cell, forget, output, and the cell to the output and cell."""


def infer_basic(node: Node) -> list[Spec]:
    """The new output and cell, then the kernel's own two buffers."""
    if len(node.inputs) != 5:
        problem = f"takes 5 inputs with the basic kernel, but has {len(node.inputs)}"
        raise InvalidError(problem, "operand-count")
    x, output, cell = (node.input(position) for position in (0, *BASIC_STATES))
    require_rank(x, 2, 2)
    require_rank(output, 2, 2, "the last output")
    (batch, depth), cells = x.shape, output.shape[1]
    shapes = [(batch, cells), (4 * cells, depth + cells), (4 * cells,), (batch, cells)]
    for position, shape in enumerate(shapes, 1):
        require_shape(node.input(position), shape, f"input {position}")
    return [
        Spec(x.type, output.shape, output.quant),
        Spec(cell.type, cell.shape, cell.quant),
        Spec(x.type, (batch, depth + cells), x.quant),
        Spec(cell.type, (batch, 4 * cells)),
    ]


def _types(node: Node) -> Types:
    if node.input(0).type == "FLOAT32":
        return dict.fromkeys(range(5), FLOAT)
    return {**dict.fromkeys(range(3), ("UINT8",)), _BIAS: ("INT32",), _CELL: ("INT16",)}


def prepare_basic(node: Node) -> Kernel:
    require_kernel_types(node, _types(node))
    in_floats = node.input(0).type == "FLOAT32"
    for problem in () if in_floats else _foreign_codings(node):
        raise UnsupportedError(f"the basic kernel {problem}")
    build, advance = _float_parts() if in_floats else _integer_parts(node)
    layer = when_constant(node, (_WEIGHTS, _BIAS), build)
    lasting = [is_variable(node, position) for position in BASIC_STATES]

    def kernel(*values: Array) -> list[Array]:
        joined = np.concatenate(values[:2], 1)
        gates = layer(values)(joined)
        states = advance(gates.reshape(len(gates), 4, -1).swapaxes(0, 1), values[_CELL])
        kept = [new if lasts else values[p] for new, lasts, p in zip(states, lasting, BASIC_STATES)]
        return [*states, joined, gates, *kept]

    return kernel


def _float_parts() -> tuple[Builder, _Advance]:
    def advance(gates: Array, cell: Array) -> tuple[Array, Array]:
        taken, _, kept, shown = lstm.sigmoid(gates)
        cell = taken * np.tanh(gates[1]) + kept * cell
        return shown * np.tanh(cell), cell

    product = matrix_product(transposed=True)
    return lambda weights, bias: layers.float_layer(product, weights, bias, np.asarray), advance


def _integer_parts(node: Node) -> tuple[Builder, _Advance]:
    multiplier = np.array([4096 * per_tensor(node.input(_BIAS), "bias")[0]])
    # Even the reference kernel leaves this product to ruy, which rounds so on x86.
    rescaling = Requantization(multiplier, 0, (-32768, 32767), np.dtype(np.int16), "twice upward")
    zero_points = _ACTIVATIONS[1], per_tensor(node.input(_WEIGHTS), "weight tensor")[1]
    sigmoid, tanh, _ = (table.take for table in gate_functions.gemmlowp_tables(3))
    high_half = shift_rescaler(15, ties_away=False)

    def advance(gates: Array, cell: Array) -> tuple[Array, Array]:
        taken, _, kept, shown = sigmoid(gates)
        news = rounding_right_shift(high_half(taken * tanh(gates[1])), 4)
        cell = lstm.int16(news + high_half(kept * cell))
        output = rounding_right_shift(high_half(shown * tanh(lstm.int16(cell * 2))), 8)
        return (output.clip(-128, 127) + _ACTIVATIONS[1]).astype(np.uint8), cell.astype(np.int16)

    product = matrix_product(transposed=True)
    return layers.integer_layers(product, rescaling, np.dtype(np.uint8), zero_points), advance


def _foreign_codings(node: Node) -> Iterator[str]:
    specs = node.input(0), node.input(_OUTPUT), node.output(), node.input(_CELL), node.output(1)
    for spec, (scale, zero_point) in zip(specs, (*[_ACTIVATIONS] * 3, _CELLS, _CELLS)):
        found = scale_and_zero_point(spec)
        if found[1] != zero_point or not math.isclose(found[0], scale, rel_tol=0.01):
            wanted = f"the scale 1/{1 / scale:g} and zero point {zero_point} for {spec.type}"
            yield f"assumes {wanted}, not {coding_text(spec)}"
            return


def litert_basic(node: Node) -> Iterator[Objection]:
    yield from typed(node, _types(node))
    for position in BASIC_STATES:
        if node.graph.tensors[node.operator.inputs[position]].buffer is not None:
            yield refuses(node, "operands", f"overwrites input {position}, which is a constant")
    if node.input(0).type == "UINT8":
        yield from (misreads(node, problem) for problem in _foreign_codings(node))
