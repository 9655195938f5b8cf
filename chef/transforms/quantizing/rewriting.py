"""Give a float graph integer activations, with conversions around what has to stay float."""

from collections.abc import Mapping

import numpy as np

from chef.errors import quoted
from chef.interpreter.inputs import value_ranges
from chef.model import Graph, Model, Operator, Quantization, Tensor
from chef.ops.arithmetic import arithmetic_for
from chef.ops.definition import Definition
from chef.ops.definitions.quantize import DEQUANTIZE, QUANTIZE
from chef.ops.operands import Range, Role
from chef.ops.registry import definition_of
from chef.transforms.quantizing.calibration import Calibration
from chef.transforms.quantizing.codings import Codings, Pool
from chef.transforms.quantizing.constants import Constants, is_float_constant, stated_coding
from chef.transforms.quantizing.schemes import MASK, Scheme, has_integer_form, span_of


class IntegerGraph:
    """Making one changes the types and gives the inputs their codings; `finish` does the rest.

    Tensors keep their numbers. New operators are appended, so the model must then be sorted.
    Operators in `floats` stay as they are; those without an integer form are added to it, each
    with the reason.
    """

    def __init__(
        self,
        model: Model,
        graph: Graph,
        scheme: Scheme,
        settings: Calibration,
        floats: dict[Operator, str],
    ) -> None:
        assert scheme.activations is not None
        self._model, self._graph = model, graph
        self._scheme, self._type = scheme, scheme.activations
        self._arithmetic = arithmetic_for(settings.arithmetic, model.format)
        self._codings = Codings(graph, settings.seed)
        # For each added tensor, the one whose values it has.
        self._origins: dict[int, int] = {}
        ranges = dict(zip(graph.inputs, value_ranges(graph, settings.float_range, model)))
        operators = list(graph.operators)
        self._integer: dict[Operator, Definition] = {}
        for operator in operators:
            definition = definition_of(operator)
            if operator in floats or not _reads_floats(graph, operator, definition):
                continue
            if obstacle := self._obstacle(operator, definition):
                floats[operator] = obstacle
            elif definition:
                self._integer[operator] = definition
        operands = (index for op in self._integer for index in (*op.inputs, *op.outputs))
        for index in dict.fromkeys([*graph.inputs, *graph.outputs, *operands]):
            if index >= 0 and _is_float_activation(tensor := graph.tensors[index]):
                stated = stated_coding(tensor, self._type)
                self._codings.pools[index] = Pool(index, stated, index in ranges)
                tensor.type = self._type
        in_floats: dict[int, int] = {}
        for operator in operators:
            if operator in self._integer:
                self._tie(operator, self._integer[operator])
            else:
                self._keep_float(operator, in_floats)
        self._codings.choose_for_inputs(ranges)

    @property
    def needs_spans(self) -> bool:
        return not self._codings.are_chosen

    def finish(self, spans: Mapping[int, Range]) -> dict[Operator, str]:
        """Gives the operators that the runtime refuses as they now are, with its reasons."""
        copies = {new: spans[old] for new, old in self._origins.items() if old in spans}
        self._codings.choose_the_rest({**spans, **copies})
        constants = Constants(self._model, self._graph, self._scheme, self._arithmetic)
        refused = {}
        for operator, definition in self._integer.items():
            shared = self._shared(operator, definition)
            coding = self._codings.pools[shared[0]].fixed if shared else None
            if reason := constants.store(operator, definition, coding):
                refused[operator] = reason
        constants.finish()
        return refused

    def _obstacle(self, operator: Operator, definition: Definition | None) -> str | None:
        if definition is None or not has_integer_form(definition, self._type, self._arithmetic):
            return f"it has no {self._type} form that can be calibrated"
        for position, index in enumerate(operator.inputs):
            if index < 0 or (operand := definition.operand(position)) is None:
                continue
            tensor = self._graph.tensors[index]
            learned = operand.channel_axis or operand.role is Role.BIAS
            if tensor.is_variable or tensor.sparsity:
                return f"{quoted(tensor.name)} is {'sparse' if tensor.sparsity else 'a variable'}"
            if learned and tensor.buffer is None:
                return f"{quoted(tensor.name)} is no constant"
        return None

    def _shared(self, operator: Operator, definition: Definition) -> list[int]:
        """The quantized outputs and computed inputs that must have one coding."""
        if not (definition.quantizing and definition.quantizing.shared):
            return []
        return [i for i in (*operator.outputs, *operator.inputs) if i in self._codings.pools]

    def _tie(self, operator: Operator, definition: Definition) -> None:
        pools, rule = self._codings.pools, definition.quantizing
        outputs = [index for index in operator.outputs if index in pools]
        if outputs and rule and self._type in rule.fixed and pools[outputs[0]].is_free:
            pools[outputs[0]].fixed = Quantization(*rule.fixed[self._type])
        if not self._shared(operator, definition):
            return
        sources = {at: index for at, index in enumerate(operator.inputs) if index in pools}
        leader = next((pools[index] for index in outputs if not pools[index].is_free), None)
        alike = [pools[index] for index in sources.values()]
        if len(set(alike)) > 1 and not all(pool.is_like(leader or alike[0]) for pool in alike):
            # A coding that is settled already may not cover the other inputs' values.
            for position, index in sources.items():
                if not pools[index].is_free and not (leader and leader.is_like(pools[index])):
                    operator.inputs[position] = self._converted(index, QUANTIZE, self._type)
        tied = [index for index in operator.inputs if index in pools]
        stated = leader and any(pools[i].fixed and not leader.is_like(pools[i]) for i in tied)
        if not stated:  # else the user has asked for two codings, and check will say so
            self._codings.merge([*outputs, *tied])
        constants = (self._graph.tensors[index] for index in operator.inputs if index >= 0)
        pools[[*outputs, *tied][0]].spans += (
            span_of(np.asarray(tensor.data), MASK)
            for tensor in constants
            if is_float_constant(tensor)
        )

    def _keep_float(self, operator: Operator, in_floats: dict[int, int]) -> None:
        for position, index in enumerate(operator.inputs):
            if index in self._codings.pools:
                if index not in in_floats:
                    in_floats[index] = self._converted(index, DEQUANTIZE, "FLOAT32")
                operator.inputs[position] = in_floats[index]
        for position, index in enumerate(operator.outputs):
            if index in self._codings.pools:
                operator.outputs[position] = in_floats[index] = added_like(
                    self._graph, index, "FLOAT32"
                )
                self._graph.operators.append(Operator(QUANTIZE.name, [in_floats[index]], [index]))

    def _converted(self, index: int, conversion: Definition, type: str) -> int:
        result = added_like(self._graph, index, type)
        self._graph.operators.append(Operator(conversion.name, [index], [result]))
        if type == self._type:
            self._origins[result] = index
            self._codings.pools[result] = Pool(result)
        return result


def added_like(graph: Graph, index: int, type: str) -> int:
    """A new tensor for the same values in another form."""
    like, result = graph.tensors[index], len(graph.tensors)
    name = like.name and f"{like.name}/{'float' if type == 'FLOAT32' else result}"
    graph.tensors.append(Tensor(name, type, like.shape, shape_signature=like.shape_signature))
    return result


def _reads_floats(graph: Graph, operator: Operator, definition: Definition | None) -> bool:
    """A conversion that the model has already is no computation, and a setting is no data."""
    if definition is QUANTIZE:
        return False
    inputs = [graph.tensors[index] for index in operator.inputs if index >= 0]
    if definition and definition.quantizing:
        return graph.tensors[operator.inputs[definition.main_input]].type == "FLOAT32"
    operands = [*inputs, *(graph.tensors[index] for index in operator.outputs)]
    has_floats = any(tensor.type == "FLOAT32" for tensor in inputs)
    return has_floats and any(map(_is_float_activation, operands))


def _is_float_activation(tensor: Tensor) -> bool:
    return tensor.type == "FLOAT32" and not tensor.has_own_values
