"""What an operator's rule gets to see: one operator, with all that is known of its operands."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from chef.arrays import Array
from chef.errors import InvalidError, UnsupportedError
from chef.model import Graph, Model, Operator, Options, Quantization, Tensor
from chef.model.dtypes import TypeName
from chef.schema.formats import OPERATORS


class Spec(NamedTuple):
    """A tensor's type, shape and quantization; and a way to its value, if that is known."""

    type: TypeName
    shape: tuple[int, ...]
    quant: Quantization | None = None
    load: Callable[[], Array | None] | None = None

    @classmethod
    def of(cls, tensor: Tensor) -> "Spec":
        load = None if tensor.buffer is None else lambda: tensor.data
        return cls(tensor.type, tuple(tensor.shape or ()), tensor.quant, load)


ARITHMETICS = ("litert", "tflm")
MAX_BYTES = 4 << 30
MAX_ITERATIONS = 1_000_000


class Runtime:
    """What the graphs of one interpreter share: a way to call each other, and their variables."""

    def __init__(self) -> None:
        self.graphs: dict[int, Callable[[Sequence[Array]], list[Array]]] = {}
        self.handles: dict[tuple[str, str], int] = {}
        self.resources: dict[int, Array] = {}
        self.called_once: set[int] = set()
        # Of all the loops of the current run.
        self.iterations = 0


class Settings(NamedTuple):
    """How the interpreter was asked to run."""

    threads: int = 1
    arithmetic: str = "litert"
    max_bytes: int = MAX_BYTES
    max_iterations: int = MAX_ITERATIONS
    runtime: Runtime | None = None

    @property
    def shared(self) -> Runtime:
        if self.runtime is None:
            raise UnsupportedError("it runs only within an interpreter")
        return self.runtime


def require_memory(needed: int, settings: Settings) -> None:
    if needed > settings.max_bytes:
        problem = f"needs {needed:,} bytes, over the limit of {settings.max_bytes:,} (max_bytes)"
        raise InvalidError(problem, "too-large")


def frozen(values: Array) -> Array:
    """A view that no kernel can write to, and that is copied before a caller gets it."""
    view = values.view()
    view.setflags(write=False)
    return view


class ValueNeededError(UnsupportedError):
    """The rule needs the value of an input that is known only at run time."""

    def __init__(self, position: int) -> None:
        super().__init__(f"its output shape depends on the value of input {position}")
        self.position = position


class Node:
    """One operator in its graph.

    `inputs` has None where an optional input is left out. `outputs` are the output tensors as
    declared; while a recipe is being inferred, one that it does not declare is None. When a
    kernel is prepared, they have the declared type and quantization and the inferred shape.
    """

    __slots__ = ("graph", "inputs", "model", "operator", "outputs")

    def __init__(
        self,
        model: Model,
        graph: Graph,
        operator: Operator,
        inputs: Sequence[Spec | None],
        outputs: Sequence[Spec | None],
    ) -> None:
        self.model = model
        self.graph = graph
        self.operator = operator
        self.inputs = inputs
        self.outputs = outputs

    @property
    def options(self) -> Any:
        """The operator's options. Absent or foreign ones read as the schema's defaults."""
        table = OPERATORS[str(self.operator.type)].options_table or ""
        for options in (self.operator.options, self.operator.second_options):
            if options is not None and options.table == table:
                return options
        return Options.of(table)

    def input(self, position: int) -> Spec:
        spec = self.optional_input(position)
        if spec is None:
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
