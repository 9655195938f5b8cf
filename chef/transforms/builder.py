"""Write a graph operator by operator, with each result's type and shape inferred at once."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from chef.analysis.inference import GraphShapes
from chef.errors import ChefError, InvalidError, quoted
from chef.model import (
    Buffer,
    Graph,
    Model,
    Operator,
    Options,
    Quantization,
    Tensor,
    TensorRef,
    dtypes,
)
from chef.model.editing import require_model
from chef.ops.node import Spec
from chef.ops.versions import required_version
from chef.recipe import custom, operator_names
from chef.recipe.options import with_recipe_defaults
from chef.schema.formats import CUSTOM, OPERATORS

Operand = TensorRef | np.ndarray[Any, Any] | np.generic | None
"""A tensor of the graph, a NumPy value that becomes a constant, or None for an input left out."""

Result = Tensor | str | None
"""An output: a tensor that declares it, a name for one that is inferred, or None for any name."""


class Builder:
    """Adds to a graph of `model`, or of a new model. Calls give `Tensor`s, which no edit outdates.

    A graph number just past the last starts a new graph.
    """

    def __init__(self, model: Model | None = None, graph: int = 0) -> None:
        self.model = Model() if model is None else model
        require_model(self.model, "Builder")
        if graph == len(self.model.graphs):
            self.model.insert(Graph(name=f"sub_{graph}" if graph else "main"))
        self.graph = self.model.graph(graph)
        self._positions: dict[Tensor, int] = {}
        self._names = {tensor.name for tensor in self.graph.tensors}
        self._shapes = GraphShapes(self.model, self.graph)
        # What each position held when inference last saw it.
        self._seen: dict[int, tuple[object, ...]] = {}

    @property
    def number(self) -> int:
        """The graph's number, as the options of a calling operator want it."""
        return self.model.graphs.index(self.graph)

    def add(self, tensor: Tensor) -> Tensor:
        """Add a tensor as it is, such as a variable."""
        self._positions[tensor] = self.model.insert(tensor, graph=self.number)
        self._names.add(tensor.name)
        return tensor

    def input(
        self, name: str, type: str, shape: Sequence[int], quant: Quantization | None = None
    ) -> Tensor:
        """A new graph input. A size of -1 is dynamic."""
        if not isinstance(shape, Iterable) or not all(isinstance(n, Integral) for n in shape):
            raise ChefError(f"the shape of {quoted(name)} must be a list of whole numbers")
        sizes = tuple(map(int, shape))
        tensor = Tensor(name, type, tuple(1 if size == -1 else size for size in sizes), quant)
        tensor.shape_signature = sizes if -1 in sizes else None
        self.model.set_inputs([*self.graph.inputs, self._index(self.add(tensor))], self.number)
        return tensor

    def constant(
        self,
        values: Any,
        name: str | None = None,
        *,
        type: str | None = None,
        quant: Quantization | None = None,
    ) -> Tensor:
        """By default it has the type of the array."""
        type = type or dtypes.type_of(np.asarray(values).dtype)
        tensor = Tensor(name or self._free_name("constant"), type, quant=quant)
        tensor.data = values
        return self.add(tensor)

    def output(self, *tensors: TensorRef) -> None:
        """Make tensors outputs of the graph."""
        self.model.set_outputs([*self.graph.outputs, *map(self._index, tensors)], self.number)

    def call(self, type: str, /, *inputs: Operand, output: Result = None, **options: Any) -> Tensor:
        """Add an operator with one output, and give that."""
        return self.operator(type, inputs, [output], options)[0]

    def operator(
        self,
        type: str,
        inputs: Sequence[Operand],
        outputs: Sequence[Result] | int = 1,
        options: Options | Mapping[str, Any] | None = None,
        *,
        custom_code: str | None = None,
        version: int | None = None,
        infer: bool = True,
    ) -> list[Tensor]:
        """Add an operator at the end, and give its outputs. If it is refused, nothing is added.

        Options that a mapping leaves out have a recipe's defaults. An output that is declared
        without a shape gets one, unless `infer` is false. The version is by default the lowest
        that admits the operands.
        """
        operator = new_operator(type, options, custom_code)
        results = [None] * outputs if isinstance(outputs, int) else outputs
        tensors = self.graph.tensors
        count = len(tensors)
        try:
            operator.inputs = [self._operand(operand) for operand in inputs]
            operator.outputs = [self._result(result, operator) for result in results]
            if infer and any(tensors[index].shape is None for index in operator.outputs):
                self._infer(operator, [isinstance(result, Tensor) for result in results])
        except ChefError as error:
            self._names.difference_update(tensor.name for tensor in tensors[count:])
            self.model.remove(*tensors[count:])
            raise ChefError(f"{operator.label}: {error}") from None
        operator.version = version or required_version(operator, self.graph) or 1
        self.model.insert(operator, len(self.graph.operators), self.number)
        return [tensors[index] for index in operator.outputs]

    def _operand(self, operand: Operand) -> int:
        if isinstance(operand, np.ndarray | np.generic):
            operand = self.constant(operand)
        elif not isinstance(operand, TensorRef | None):
            raise ChefError(f"an input is a tensor, a NumPy value or None, not {quoted(operand)}")
        return -1 if operand is None else self._index(operand)

    def _result(self, result: Result, operator: Operator) -> int:
        if not isinstance(result, Tensor):
            result = Tensor(result or self._free_name(operator.label.lower()))
        known = result.name in self._names and (
            result in self._positions or result in self.graph.tensors
        )
        return self._index(result if known else self.add(result))

    def _infer(self, operator: Operator, declared: list[bool]) -> None:
        shapes, tensors = self._shapes, self.graph.tensors
        shapes.specs += [None] * (len(tensors) - len(shapes.specs))
        for index in (*operator.inputs, *operator.outputs):
            if index >= 0 and self._seen.get(index) != _state(tensor := tensors[index]):
                dynamic = -1 in (tensor.shape_signature or ())
                shapes.learn(index, Spec.of(tensor), tensor.shape_signature if dynamic else None)
        for index, stated in zip(operator.outputs, declared):
            if not stated:
                shapes.specs[index] = None
        try:
            results = shapes.outputs(operator)
        except InvalidError:
            raise
        except ChefError as error:
            raise ChefError(f"{error}; give its output as a Tensor with a type and shape") from None
        for index, stated, (spec, signature) in zip(operator.outputs, declared, results):
            tensor = tensors[index]
            if tensor.shape is None:
                if not stated:
                    tensor.type, tensor.quant = spec.type, copy.deepcopy(spec.quant)
                tensor.shape, tensor.shape_signature = tuple(spec.shape), signature
                shapes.learn(index, spec._replace(type=tensor.type, quant=tensor.quant), signature)
                self._seen[index] = _state(tensor)

    def _index(self, tensor: TensorRef) -> int:
        if not isinstance(tensor, Tensor):
            return self.model.index(tensor, self.number)
        index = self._positions.get(tensor, 0)
        if self.graph.tensors[index : index + 1] != [tensor]:
            index = self._positions[tensor] = self.graph.index(tensor)
        return index

    def _free_name(self, stem: str) -> str:
        name = f"{stem}_{len(self.graph.tensors)}"
        while name in self._names:
            name += "_"
        return name


def _state(tensor: Tensor) -> tuple[object, ...]:
    return tensor, tensor.type, tensor.shape, tensor.shape_signature, tensor.quant, tensor.buffer


def new_operator(
    name: str, options: Options | Mapping[str, Any] | None, custom_code: str | None
) -> Operator:
    """An operator without operands. Options that a mapping leaves out have a recipe's defaults."""
    type = operator_names.operator_type(name)
    if type is None:
        raise ChefError(operator_names.unknown_operator(name))
    operator = Operator(type, custom_code=custom_code)
    table = OPERATORS[type].options_table if isinstance(type, str) else None
    if isinstance(options, Options):
        operator.options = options
    elif type == CUSTOM:
        try:
            operator.custom_options = Buffer(custom.encode(dict(options))) if options else None
        except ValueError as error:
            raise ChefError(f"{operator.label}: {error}") from None
    elif table and (options or type not in operator_names.BARE_BY_DEFAULT):
        operator.options = with_recipe_defaults(table, options or {})
    elif options:
        raise ChefError(f"{type} takes no options")
    return operator
