"""LSTM and UNIDIRECTIONAL_SEQUENCE_LSTM."""

import math
from collections.abc import Callable, Sequence
from random import Random
from typing import Any, NamedTuple

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError, UnsupportedError
from chef.kernels.weighted import layers, lstm
from chef.kernels.weighted.products import matrix_product
from chef.kernels.weighted.rescaling import Requantization
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._codings import per_tensor
from chef.ops.definitions._sequences import (
    batch_size,
    real_matrix,
    real_values,
    require_state,
    require_variables,
    time_axis,
    unrolled,
)
from chef.ops.definitions._simple import require, require_rank, require_shape
from chef.ops.definitions._weighted import (
    Layout,
    Parts,
    require_kernel_types,
    when_constant,
)
from chef.ops.drawing import Drawn, Flow, Learned, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import (
    BIAS,
    INPUT,
    Operand,
    Role,
    learned,
)
from chef.ops.support import Kernel, Support
from chef.ops.versioning import first


class _GateInputs(NamedTuple):
    """Positions among the operator's inputs."""

    from_input: int
    from_output: int
    peephole: int
    bias: int
    norm: int


# The cell gate has no peephole: its position lies past the last input.
_INPUT, _FORGET, _CELL, _OUTPUT = _GATES = [
    _GateInputs(1 + n, 5 + n, peephole, 12 + n, 20 + n)
    for n, peephole in enumerate((9, 10, 24, 11))
]
_PROJECTION, _PROJECTION_BIAS = 16, 17
_OUTPUT_STATE, _CELL_STATE = _STATES = (18, 19)
_WEIGHTS = [position for position in range(1, 25) if position not in _STATES]

_Build = Callable[[dict[int, Any]], lstm.Step]


def _present(node: Node) -> list[_GateInputs]:
    return _GATES if node.optional_input(_INPUT.from_input) else _GATES[1:]


def _infer(node: Node) -> list[Spec]:
    options = node.options.values()
    if options.get("kernel_type", "FULL") != "FULL" or options.get("diagonal_recurrent_tensors"):
        raise UnsupportedError("only the full kernel with whole recurrent matrices is supported")
    if len(node.inputs) not in (20, 24):
        raise InvalidError(f"takes 20 or 24 inputs, but has {len(node.inputs)}", "operand-count")
    x, batch, recurrent = node.input(0), batch_size(node), node.input(_OUTPUT.from_output)
    require_rank(recurrent, 2, 2, f"input {_OUTPUT.from_output}")
    cells, outputs = recurrent.shape
    shapes: dict[int, Sequence[int]] = {}
    # Peepholes, like normalization, are in every gate or in none.
    peepholes = any(node.optional_input(gate.peephole) for gate in _present(node))
    normalized = any(node.optional_input(gate.norm) for gate in _present(node))
    for gate in _present(node):
        shapes |= {gate.from_input: (cells, x.shape[-1]), gate.from_output: (cells, outputs)}
        shapes[gate.bias] = (cells,)
        if normalized:
            shapes[gate.norm] = (cells,)
        if peepholes and gate is not _CELL:
            shapes[gate.peephole] = (cells,)
    if node.optional_input(_PROJECTION):
        shapes[_PROJECTION] = (outputs, cells)
        if node.optional_input(_PROJECTION_BIAS):
            shapes[_PROJECTION_BIAS] = (outputs,)
    else:
        require(cells == outputs, f"{cells} cells need a projection to give {outputs} outputs")
    for position, shape in shapes.items():
        require_shape(node.input(position), shape, f"input {position}")
    require_state(node, _OUTPUT_STATE, batch * outputs, "the output state")
    require_state(node, _CELL_STATE, batch * cells, "the cell state")
    return [Spec(x.type, (*x.shape[:-1], outputs))]


def _prepare(node: Node) -> Kernel:
    require_variables(node, _STATES)
    build = _float(node) if node.input(0).type == "FLOAT32" else _integer(node)
    step = when_constant(node, _WEIGHTS, lambda *values: build(dict(zip(_WEIGHTS, values))))
    axis = time_axis(node)
    return lambda *values: unrolled(step(values), values[0], axis, [values[p] for p in _STATES])


def _gates(node: Node, make: Callable[[_GateInputs], lstm.Gate]) -> lstm.Gates:
    first = make(_INPUT) if _INPUT in _present(node) else None
    return lstm.Gates(first, make(_FORGET), make(_CELL), make(_OUTPUT))


def _float(node: Node) -> _Build:
    floats = [*_STATES, _PROJECTION_BIAS, *(p for gate in _GATES for p in (gate.bias, gate.norm))]
    require_kernel_types(node, dict.fromkeys(floats, ("FLOAT32",)))
    options = node.options
    matrices = {p: real_matrix(node, p) for p in (*range(1, 9), _PROJECTION) if node.inputs[p]}
    activate = layers.vector_activation(options.fused_activation_function)

    def build(values: dict[int, Any]) -> lstm.Step:
        def gate(at: _GateInputs) -> lstm.Gate:
            peephole = node.optional_input(at.peephole)
            return lstm.float_gate(
                matrices[at.from_input](values[at.from_input], None),
                matrices[at.from_output](values[at.from_output], None),
                None if peephole is None else real_values(peephole, values[at.peephole]),
                values[at.norm],
                values[at.bias],
            )

        project: layers.Layer = np.asarray
        if _PROJECTION in matrices:
            layer = matrices[_PROJECTION](values[_PROJECTION], values[_PROJECTION_BIAS])
            project = _then_clipped(layer, options.proj_clip)
        return lstm.float_step(_gates(node, gate), activate, project, options.cell_clip)

    return build


def _integer(node: Node) -> _Build:
    _require_integer_form(node)
    codings = {p: _coding(spec, f"input {p}") for p, spec in enumerate(node.inputs) if spec}
    scales = {position: scale for position, (scale, _) in codings.items()}
    cell_exponent = round(math.log2(scales[_CELL_STATE]))
    if abs(math.log2(scales[_CELL_STATE]) - cell_exponent) > 1e-3 or not -15 <= cell_exponent <= -9:
        raise UnsupportedError("its cell's scale is no power of two from 2**-15 to 2**-9")
    normalized, projected = (node.optional_input(p) for p in (_FORGET.norm, _PROJECTION))
    gate_scales = {
        gate: _intermediate(node, _GATES.index(gate))[0] if normalized else np.float32(2**-12)
        for gate in _present(node)
    }
    hidden_scale, hidden_zero = _intermediate(node, 4)
    # LiteRT subtracts this zero point where a projection follows, and adds it elsewhere.
    hidden_offset = -hidden_zero if projected else hidden_zero
    hidden = float(np.float32(2**-30 / float(hidden_scale))), hidden_offset
    cell_clip = int(np.clip(np.float32(node.options.cell_clip) / scales[_CELL_STATE], 0, 32767))
    output_scale = _coding(node.output(), "output")[0]
    output_clip = int(np.clip(np.float32(node.options.proj_clip) / output_scale, 0, 127))

    def build(values: dict[int, Any]) -> lstm.Step:
        def product(
            source: tuple[Any, int], weights: int, bias: Any, target: tuple[Any, int], type: Any
        ) -> layers.Layer:
            multiplier = np.array([scales[weights] * source[0] / target[0]], np.float64)
            bounds = np.iinfo(type).min, np.iinfo(type).max
            return layers.integer_layer(
                matrix_product(transposed=True),
                values[weights],
                bias,
                Requantization(multiplier, target[1], bounds, np.dtype(type)),
                input_dtype=np.dtype(np.int8),
                zero_points=(source[1], 0),
            )

        def gate(at: _GateInputs) -> lstm.Gate:
            target, bias, peephole, norm = (gate_scales[at], 0), values[at.bias], None, None
            if values[at.peephole] is not None:
                multiplier = scales[at.peephole] * np.float32(2.0**cell_exponent) / target[0]
                peephole = lstm.Scaled(values[at.peephole], float(multiplier))
            if normalized:
                norm = lstm.Scaled(values[at.norm], float(scales[at.norm]))
            return lstm.integer_gate(
                product(codings[0], at.from_input, None if norm else bias, target, np.int16),
                product(codings[_OUTPUT_STATE], at.from_output, None, target, np.int32),
                peephole,
                norm,
                bias,
            )

        project: layers.Layer = np.asarray
        if projected:
            source, bias = (hidden_scale, hidden_offset), values[_PROJECTION_BIAS]
            layer = product(source, _PROJECTION, bias, codings[_OUTPUT_STATE], np.int8)
            project = _then_clipped(layer, output_clip)
        return lstm.integer_step(_gates(node, gate), cell_exponent, hidden, project, cell_clip)

    return build


def _require_integer_form(node: Node) -> None:
    if len(node.operator.intermediates) != 5:
        raise UnsupportedError("only the integer form with five intermediate tensors is supported")
    types = {_PROJECTION: "INT8", _PROJECTION_BIAS: "INT32"}
    types |= zip(_STATES, ("INT8", "INT16"))
    for gate in _GATES:
        types |= zip(gate, ("INT8", "INT8", "INT16", "INT32", "INT16"))
    require_kernel_types(node, {position: (type,) for position, type in types.items()})


def _coding(spec: Spec, role: str) -> tuple[np.float32, int]:
    """LiteRT works these multipliers out in float32. A bias's scale plays no part."""
    scale, zero_point = (1.0, 0) if spec.type == "INT32" else per_tensor(spec, role)
    return np.float32(scale), zero_point


def _intermediate(node: Node, number: int) -> tuple[np.float32, int]:
    index = node.operator.intermediates[number]
    require(0 <= index < len(node.graph.tensors), f"its intermediate {number} is no tensor")
    # Only the quantization counts: converters give these tensors any type.
    return _coding(Spec("INT16", (), node.graph.tensors[index].quant), f"intermediate {number}")


def _then_clipped(layer: layers.Layer, limit: float) -> layers.Layer:
    def project(hidden: Array) -> Array:
        return lstm.clipped(layer(hidden), limit)

    return project


def _prepare_micro_integer(_node: Node) -> Kernel:
    raise UnsupportedError("its integer form has only LiteRT's arithmetic")


def _version(node: Node) -> int:
    options, types = node.options.values(), Parts(node, Layout(weights=_FORGET.from_input)).types
    hybrid, asymmetric = types == "FLOAT32 INT8", options["asymmetric_quantize_inputs"]
    if "kernel_type" in options:
        basic = options["kernel_type"] == "BASIC"
        return first((basic, 2), (types == "INT16 INT8", 5), (hybrid, 3 + asymmetric))
    diagonal = options["diagonal_recurrent_tensors"]
    return first((types == "INT16 INT8", 5), (diagonal, 4), (hybrid, 2 + asymmetric))


def _draw(dice: Random, x: Flow, options: dict[str, Any]) -> Drawn:
    cells, batch = dice.randint(1, 5), x.shape[1 if options.get("time_major") else 0]
    inputs: list[Flow | Learned | None] = [x, *[None] * 23]
    for gate in _GATES:
        inputs[gate.from_input] = Learned((cells, x.shape[-1]))
        inputs[gate.from_output], inputs[gate.bias] = Learned((cells, cells)), Learned((cells,))
    inputs[_OUTPUT_STATE], inputs[_CELL_STATE] = Flow((batch, cells)), Flow((batch, cells))
    return Drawn(inputs, {"fused_activation_function": "TANH", **options})


def _multiply_adds(node: Node) -> int:
    matrices = filter(None, map(node.optional_input, (*range(1, 9), _PROJECTION)))
    return math.prod(node.input(0).shape[:-1]) * sum(math.prod(spec.shape) for spec in matrices)


_NAMES = ("input", "forget", "cell", "output")
# The basic kernel takes five inputs of its own, so the definition requires no more.
_OPERANDS = (
    INPUT,
    *(learned(f"{gate} gate's weights", optional=gate == "input") for gate in _NAMES),
    *(learned(f"{gate} gate's recurrent weights", optional=True) for gate in _NAMES),
    *(learned(f"{gate} gate's peephole", optional=True) for gate in _NAMES if gate != "cell"),
    *(BIAS._replace(name=f"{gate} gate's bias") for gate in _NAMES),
    learned("projection", optional=True),
    BIAS._replace(name="projection's bias"),
    *(Operand(f"{name} state", Role.STATE, optional=True) for name in ("output", "cell")),
    *(learned(f"{gate} gate's normalization", optional=True) for gate in _NAMES),
)

DEFINITIONS = [
    Definition(
        name,
        _infer,
        _prepare,
        ("FLOAT32", "INT8"),
        _OPERANDS,
        outputs=(1, 4),
        version=_version,
        draw=draw,
        micro=micro,
        multiply_adds=_multiply_adds,
        scratch=64,
    )
    for name, draw, micro in (
        ("LSTM", ranked(2, 2)(lambda dice, x: _draw(dice, x, {})), None),
        (
            "UNIDIRECTIONAL_SEQUENCE_LSTM",
            ranked(3, 3)(lambda dice, x: _draw(dice, x, drawing.flags(dice, "time_major"))),
            Support(kernels={"INT8": _prepare_micro_integer}),
        ),
    )
]
