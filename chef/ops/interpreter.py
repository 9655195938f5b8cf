"""Run a model with NumPy."""

from collections.abc import Sequence

import numpy as np

from chef.errors import ChefError, InvalidError, UnsupportedError, quoted
from chef.model import Model, Operator
from chef.model.dtypes import Array
from chef.ops.node import Node, Settings, Spec, ValueNeededError
from chef.ops.registry import Kernel, Rule, rule_for


class Interpreter:
    """Runs a model's first graph: a list of arrays in, a list out, in graph order."""

    def __init__(self, model: Model, threads: int = 1) -> None:
        self._model = model
        self._graph = graph = model.graphs[0]
        self._settings = Settings(threads)
        missing = sorted({op.label for op in graph.operators if rule_for(op) is None})
        if missing:
            raise UnsupportedError(f"no kernel for {', '.join(missing)}")
        self._constants = [tensor.data for tensor in graph.tensors]
        self._kernels: dict[tuple[object, ...], Kernel] = {}

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        graph = self._graph
        if len(inputs) != len(graph.inputs):
            raise ChefError(f"the model takes {len(graph.inputs)} inputs, not {len(inputs)}")
        values: list[Array | None] = [*self._constants, None]
        for index, value in zip(graph.inputs, inputs):
            tensor = graph.tensors[index]
            if value.dtype != tensor.dtype:
                raise ChefError(f"input {quoted(tensor.name)} is {tensor.type}, not {value.dtype}")
            values[index] = value
        for number, operator in enumerate(graph.operators):
            arguments = [values[index] for index in operator.inputs]
            key = (number, *[a is not None and a.shape for a in arguments])
            kernel = self._kernels.get(key) or self._prepare(key, operator, arguments)
            results = kernel(*arguments)
            for index, result in zip(
                operator.outputs, results if isinstance(results, list | tuple) else [results]
            ):
                values[index] = result
        return [np.asarray(values[index]) for index in graph.outputs]

    def _prepare(
        self, key: tuple[object, ...], operator: Operator, arguments: list[Array | None]
    ) -> Kernel:
        rule = rule_for(operator)
        assert rule is not None
        try:
            try:
                return self._kernels.setdefault(key, self._plan(rule, operator, arguments, False))
            except ValueNeededError:
                return self._plan(rule, operator, arguments, True)
        except InvalidError as error:
            raise InvalidError(f"{operator.label}: {error}", error.code) from None

    def _plan(
        self, rule: Rule, operator: Operator, arguments: list[Array | None], with_values: bool
    ) -> Kernel:
        def spec(index: int, value: Array | None) -> Spec | None:
            if value is None:
                return None
            known = with_values or tensors[index].buffer is not None
            load = (lambda: value) if known else None
            return Spec(tensors[index].type, value.shape, tensors[index].quant, load)

        tensors = self._graph.tensors
        inputs = [spec(index, value) for index, value in zip(operator.inputs, arguments)]
        declared = [Spec.of(tensors[index]) for index in operator.outputs]
        node = Node(self._model, self._graph, operator, inputs, declared)
        inferred = rule.output_specs(node)
        node.outputs = [d._replace(shape=i.shape) for d, i in zip(declared, inferred)]
        return rule.prepare(node, self._settings)
