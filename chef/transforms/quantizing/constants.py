"""Weights, biases and other constants in their stored types."""

import contextlib
import dataclasses
from collections.abc import Iterator

import numpy as np

from chef.analysis.operator_faults import loading_faults
from chef.analysis.validator import SHAPE_FREE_CODES
from chef.arrays import Array
from chef.errors import InvalidError, UnsupportedError
from chef.model import Graph, Model, Operator, Quantization, Tensor
from chef.ops.arithmetic import Arithmetic
from chef.ops.definition import KERNEL_ERRORS, Definition
from chef.ops.node import Node, Spec
from chef.ops.operands import Role
from chef.ops.settings import Settings
from chef.transforms.quantizing.schemes import (
    MASK,
    Scheme,
    blaming,
    coding_for,
    coding_of,
    span_of,
    stated_zero_point,
)
from chef.values.real_units import limits_of, to_stored


def is_float_constant(tensor: Tensor) -> bool:
    return tensor.type == "FLOAT32" and tensor.buffer is not None and tensor.sparsity is None


def stated_coding(tensor: Tensor, type: str, symmetric: bool = False) -> Quantization | None:
    """What the tensor says of itself: a scale, or else a min and a max."""
    quant = tensor.quant and tensor.quant.clone()
    if quant is not None and quant.scale.size:
        if not quant.zero_point.size:
            quant.zero_point = np.zeros(quant.scale.size, np.int64)
        return quant
    if quant is not None and quant.min.size == quant.max.size == 1:
        coding = coding_for(span_of(np.concatenate([quant.min, quant.max])), type, symmetric)
        quant.scale, quant.zero_point = coding.scale, coding.zero_point
        return quant
    return None


class Constants:
    """Gives operators stored forms of their constants. One that serves in several is copied."""

    def __init__(self, model: Model, graph: Graph, scheme: Scheme, arithmetic: Arithmetic) -> None:
        self._model, self._graph, self._scheme = model, graph, scheme
        self._settings = Settings(arithmetic)
        self._uses: list[tuple[Operator, int, Tensor]] = []

    def store(
        self, operator: Operator, definition: Definition, shared: Quantization | None
    ) -> str | None:
        """Gives the runtime's reason, if it refuses the operator even so.

        The operator's other operands have their codings; `shared` is the one they all have.
        """
        node = Node.declared(self._model, self._graph, operator)
        node.settings = self._settings
        if definition.updates:
            return self._store_matrices(node, definition)
        found: dict[Role | None, int] = {}
        for position, index in enumerate(operator.inputs):
            operand = definition.operand(position)
            if index < 0 or operand is None or not is_float_constant(self._graph.tensors[index]):
                continue
            if operand.channel_axis or operand.role is Role.BIAS:
                found[operand.role] = position
            elif type := self._scheme.activations:
                tensor, symmetric = self._graph.tensors[index], bool(definition.multiply_adds)
                if operand.role is Role.WEIGHT and type == "INT16":
                    type, symmetric = self._scheme.weights, True
                quant = stated_coding(tensor, type, symmetric) or shared
                quant = quant or _own_coding(tensor, type, None, symmetric)
                self._use(node, position, self._stored(tensor, type, quant))
        if Role.WEIGHT in found:
            return self._store_layer(node, definition, found[Role.WEIGHT], found.get(Role.BIAS))
        # Its weights may have been integers from the start.
        stored = (s.quant for s, o in zip(node.inputs, definition.inputs) if s and o.channel_axis)
        if Role.BIAS in found and (weights := next(stored, None)) and weights.scale.size:
            self._store_bias(node, definition, found[Role.BIAS], weights)
        return refusal(node, definition)

    def finish(self) -> None:
        """A constant changes in place for its first form, unless something still needs floats."""
        graph = self._graph
        changed = {(operator, position) for operator, position, _ in self._uses}
        taken = {*graph.inputs, *graph.outputs}
        for operator in graph.operators:
            taken.update(i for at, i in enumerate(operator.inputs) if (operator, at) not in changed)
        forms: dict[object, int] = {}
        for operator, position, stored in self._uses:
            index, quant = operator.inputs[position], stored.quant
            assert quant is not None
            vectors = quant.scale.tobytes(), quant.zero_point.tobytes()
            form = index, stored.type, quant.quantized_dimension, *vectors
            if form not in forms and index in taken:
                stored.name = stored.name and f"{stored.name}/{len(graph.tensors)}"
                forms[form] = len(graph.tensors)
                graph.tensors.append(stored)
            elif form not in forms:
                tensor = graph.tensors[index]
                tensor.type, tensor.quant, tensor.buffer = stored.type, stored.quant, stored.buffer
                forms[form] = index
                taken.add(index)
            operator.inputs[position] = forms[form]

    def _store_layer(
        self, node: Node, definition: Definition, at: int, bias_at: int | None
    ) -> str | None:
        """In the first form that the runtime takes: not every layer has int4 weights, say."""
        tensors, operands = self._graph.tensors, node.operator.inputs
        weights, operand = tensors[operands[at]], definition.inputs[at]
        assert operand.channel_axis is not None
        x = tensors[operands[definition.main_input]].scaling if self._scheme.activations else None
        bias = tensors[operands[bias_at]] if x and bias_at is not None else None
        uses, reason = len(self._uses), None
        for type, per_channel in self._weight_forms():
            del self._uses[uses:]
            quant = stated_coding(weights, type, symmetric=True)
            if quant is None:
                axis = operand.channel_axis(node) if per_channel else None
                quant = _own_coding(weights, type, axis, symmetric=True)
                if x and bias:
                    quant.scale = self._roomy(quant.scale, _values(bias), float(x.scale[0]))
            self._use(node, at, self._stored(weights, type, quant))
            if bias_at is not None:
                self._store_bias(node, definition, bias_at, quant)
            if not (reason := refusal(node, definition)):
                return None
        if not self._scheme.activations:
            del self._uses[uses:]
        return reason

    def _store_matrices(self, node: Node, definition: Definition) -> str | None:
        """A recurrent layer has several, each with one scale."""
        uses, type = len(self._uses), self._scheme.weights
        for position, (index, operand) in enumerate(zip(node.operator.inputs, definition.inputs)):
            tensor = self._graph.tensors[index]
            is_matrix = index >= 0 and operand.role is Role.WEIGHT and len(tensor.shape or ()) == 2
            if is_matrix and is_float_constant(tensor):
                quant = stated_coding(tensor, type, True) or _own_coding(tensor, type, None, True)
                self._use(node, position, self._stored(tensor, type, quant))
        if reason := refusal(node, definition):
            del self._uses[uses:]
        return reason

    def _store_bias(
        self, node: Node, definition: Definition, at: int, weights: Quantization
    ) -> None:
        x, bias = node.input(definition.main_input), self._graph.tensors[node.operator.inputs[at]]
        if self._scheme.activations and x.quant:
            product = coding_of(x.quant.scale[0] * weights.scale)
            coding = bias.scaling and stated_coding(bias, self._scheme.bias)
            self._use(node, at, self._stored(bias, self._scheme.bias, coding or product))

    def _weight_forms(self) -> Iterator[tuple[str, bool]]:
        scheme = self._scheme
        for type in dict.fromkeys([scheme.weights, scheme.weights.replace("4", "8")]):
            yield from ((type, each) for each in dict.fromkeys([scheme.per_channel, False]))

    def _roomy(self, scales: Array, bias: Array, input_scale: float) -> Array:
        """Tiny weights would give the bias a scale at which it overflows."""
        needed = _magnitudes(bias.reshape(-1)) / (input_scale * 2**29 or 1)
        least = needed if needed.size == scales.size else needed.max(initial=0)
        return np.asarray(np.maximum(scales, least))

    def _stored(self, tensor: Tensor, type: str, quant: Quantization) -> Tensor:
        result = Tensor(tensor.name, type, quant=quant.clone())
        with blaming(self._model, self._graph, tensor):
            result.data = to_stored(_values(tensor), quant, type)
        return result

    def _use(self, node: Node, position: int, stored: Tensor) -> None:
        self._uses.append((node.operator, position, stored))
        node.inputs = [*node.inputs[:position], Spec.of(stored), *node.inputs[position + 1 :]]


def refusal(node: Node, definition: Definition) -> str | None:
    """Why the node's runtime will not run it, if it will not."""
    try:
        with contextlib.suppress(UnsupportedError):
            definition.output_specs(node)
        operator = dataclasses.replace(node.operator, version=definition.version(node))
        objections = (
            *definition.objections(node),
            *loading_faults(operator, definition, node.arithmetic),
        )
        return next((o.message for o in objections if o.severity == "error"), None)
    except KERNEL_ERRORS as error:
        # Quantizing changes no shape, and a dynamic one is only a placeholder.
        about_shapes = isinstance(error, InvalidError) and error.code not in SHAPE_FREE_CODES
        return None if about_shapes else str(error)


def _own_coding(tensor: Tensor, type: str, axis: int | None, symmetric: bool) -> Quantization:
    """Symmetric signed values leave their type's lowest one unused."""
    values, zero_point = _values(tensor), stated_zero_point(tensor)
    if axis is None or zero_point or not values.size:
        return coding_for(span_of(values), type, symmetric, zero_point)
    axis %= values.ndim
    others = tuple(other for other in range(values.ndim) if other != axis)
    peaks = _magnitudes(values).max(axis=others)
    scales = np.where(peaks > 0, peaks, peaks.max() or 1) / np.float32(limits_of(type)[1])
    return coding_of(scales, axis=axis)


def _magnitudes(values: Array) -> Array:
    """Zero for what will saturate whatever its scale, and for NaN."""
    magnitudes = np.abs(values)
    return np.where(magnitudes < MASK, magnitudes, np.float32(0))


def _values(tensor: Tensor) -> Array:
    values = tensor.data
    assert values is not None
    return values
