"""What a definition gets to see: one operator, with all that is known of its operands."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from chef.arrays import Array, Shape
from chef.errors import InvalidError, UnsupportedError
from chef.model import Graph, Model, Operator, Options, Quantization, Tensor, flex
from chef.model.dtypes import TypeName
from chef.ops.arithmetic import Arithmetic
from chef.ops.settings import Settings
from chef.schema.formats import OPERATORS

_USUAL = Settings()

_Fact = TypeVar("_Fact")


class Spec(NamedTuple):
    """A tensor's type, shape and quantization; and a way to its value, if that is known."""

    type: TypeName
    shape: Shape
    quant: Quantization | None = None
    load: Callable[[], Array | None] | None = None

    @classmethod
    def of(cls, tensor: Tensor) -> "Spec":
        load = None if tensor.buffer is None else lambda: tensor.data
        return cls(tensor.type, tuple(tensor.shape or ()), tensor.quant, load)


class ValueNeededError(UnsupportedError):
    """The definition needs the value of an input that is known only at run time."""

    def __init__(self, position: int) -> None:
        super().__init__(f"its output shape depends on the value of input {position}")
        self.position = position


class Node:
    """One operator in its graph.

    `inputs` has None where an optional input is left out. `outputs` are the output tensors as
    declared; while a recipe is being inferred, one that it does not declare is None. When a
    kernel is prepared, they have the declared type and quantization and the inferred shape.
    """

    __slots__ = (
        *("facts", "graph", "inputs", "model", "operator", "outputs", "settings", "unopposed"),
    )

    def __init__(
        self,
        model: Model,
        graph: Graph,
        operator: Operator,
        inputs: Sequence[Spec | None],
        outputs: Sequence[Spec | None],
        settings: Settings = _USUAL,
    ) -> None:
        self.model = model
        self.graph = graph
        self.operator = operator
        self.inputs = inputs
        self.outputs = outputs
        self.settings = settings
        self.facts: dict[object, Any] | None = None
        # Whether its runtime holds nothing against it, if that has been asked.
        self.unopposed: bool | None = None

    @classmethod
    def declared(cls, model: Model, graph: Graph, operator: Operator) -> "Node":
        """With its operands as the graph declares them. Those that it lacks count as left out."""
        inputs, outputs = (
            [Spec.of(graph.tensors[i]) if 0 <= i < len(graph.tensors) else None for i in side]
            for side in (operator.inputs, operator.outputs)
        )
        return cls(model, graph, operator, inputs, outputs)

    def settled(self) -> "Node":
        """Promises that its inputs and options will not change, so that facts can be kept."""
        self.facts = {}
        return self

    @property
    def arithmetic(self) -> Arithmetic:
        return self.settings.arithmetic

    @property
    def custom_options(self) -> dict[str, Any]:
        """A custom operator's options, which must be a FlexBuffer map."""
        values = flex.read_map(bytes(self.operator.custom_options or b""))
        if values is None:
            raise InvalidError("its custom options are not a FlexBuffer map")
        return values

    @property
    def options(self) -> Any:
        """The operator's options. Absent or foreign ones read as the schema's defaults."""
        operator = self.operator
        table = OPERATORS[str(operator.type)].options_table or ""
        if (options := operator.options) is not None and options.table == table:
            return options
        if (options := operator.second_options) is not None and options.table == table:
            return options
        return Options.of(table)

    @property
    def has_options(self) -> bool:
        """Without them a runtime goes by zeros, which are not always the schema's defaults."""
        options = self.options
        return options is self.operator.options or options is self.operator.second_options

    @property
    def inputs_are_as_declared(self) -> bool:
        tensors, given = self.graph.tensors, zip(self.operator.inputs, self.inputs)
        return all(not spec or spec.shape == (tensors[index].shape or ()) for index, spec in given)

    def input(self, position: int) -> Spec:
        if position >= len(self.inputs) or (spec := self.inputs[position]) is None:
            raise InvalidError(f"input {position} is required", "operand-count")
        return spec

    def optional_input(self, position: int) -> Spec | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def output(self, position: int = 0) -> Spec:
        """An output whose declaration the rule cannot do without."""
        spec = self.outputs[position]
        if spec is None:
            raise UnsupportedError("its output does not follow from its inputs")
        return spec

    def value(self, position: int) -> Array:
        """An input's value. Asking for one that is not constant defers the rule to run time."""
        load = self.input(position).load
        value = None if load is None else load()
        if value is None:
            raise ValueNeededError(position)
        return value


def once_a_node(work_out: Callable[[Node], _Fact]) -> Callable[[Node], _Fact]:
    """For what a shape rule, many checks and a kernel all need. It may not rest on the outputs."""

    @functools.wraps(work_out)
    def recall(node: Node) -> _Fact:
        if node.facts is None:
            return work_out(node)
        fact: _Fact | None = node.facts.get(work_out)
        if fact is None:
            fact = node.facts[work_out] = work_out(node)
        return fact

    return recall
