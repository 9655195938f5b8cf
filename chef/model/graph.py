"""Operators, and the graphs that they form."""

import copy
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, NamedTuple

from chef.errors import ChefError, quoted
from chef.model import labels
from chef.model.options import Options
from chef.model.tensor import Buffer, Tensor, Twins
from chef.schema.formats import CUSTOM

TensorRef = Tensor | str | int
"""A tensor, its name or label, or its position."""


class OperatorCode(NamedTuple):
    type: str | int
    version: int = 1
    custom_code: str | None = None


@dataclass(slots=True, eq=False)
class Operator:
    """`type` is the schema's name, such as MAX_POOL_2D, or a number that it does not know.

    Inputs and outputs are positions in the graph's tensors; -1 leaves an input out.
    """

    type: str | int
    inputs: list[int] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    options: Options | None = None
    version: int = 1
    custom_code: str | None = None
    custom_options: Buffer | None = None
    intermediates: tuple[int, ...] = ()
    # Set only when the file fills both of the schema's options unions.
    second_options: Options | None = None
    # The custom options are stored after the FlatBuffer.
    large_custom_options: bool = False
    extra: dict[str, Any] = field(default_factory=dict)

    @property
    def code(self) -> OperatorCode:
        return OperatorCode(self.type, self.version, self.custom_code)

    @property
    def is_custom(self) -> bool:
        return self.type == CUSTOM

    @property
    def label(self) -> str:
        """What people call it: its type, or a custom operator's own name."""
        return (self.is_custom and self.custom_code) or str(self.type)

    def called_graphs(self) -> list[int]:
        called: list[int] = []
        for options in (self.options, self.second_options):
            if options is not None and options.graph_fields:
                for name in options.graph_fields:
                    value = getattr(options, name)
                    called += value if isinstance(value, tuple) else [value]
        return called

    def clone(self, twins: Twins | None = None) -> "Operator":
        custom = self.custom_options
        return Operator(
            self.type,
            list(self.inputs),
            list(self.outputs),
            self.options and self.options.clone(),
            self.version,
            self.custom_code,
            None if custom is None else (Twins() if twins is None else twins)[custom],
            tuple(self.intermediates),
            self.second_options and self.second_options.clone(),
            self.large_custom_options,
            copy.deepcopy(self.extra) if self.extra else {},
        )


@dataclass(slots=True, eq=False)
class Graph:
    tensors: list[Tensor] = field(default_factory=list)
    operators: list[Operator] = field(default_factory=list)
    inputs: list[int] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    name: str | None = None
    extra: dict[str, Any] = field(default_factory=dict)

    def index(self, tensor: TensorRef) -> int:
        """The position of a tensor, given as itself, by name, by label, or as 17 or "#17"."""
        if isinstance(tensor, Tensor):
            try:
                return self.tensors.index(tensor)
            except ValueError:
                raise ChefError(f"the tensor {quoted(tensor.name)} is not in this graph") from None
        if isinstance(tensor, str):
            return labels.find(self.tensors, tensor)
        if not isinstance(tensor, Integral) or not 0 <= int(tensor) < len(self.tensors):
            shown = tensor if isinstance(tensor, Integral) else quoted(tensor)
            raise ChefError(f"there is no tensor {shown}: the graph has {len(self.tensors)}")
        return int(tensor)

    def tensor(self, tensor: TensorRef) -> Tensor:
        return self.tensors[self.index(tensor)]

    def labels(self) -> list[str]:
        """What recipes and reports call each tensor. No two are equal, and `index` takes them."""
        return labels.labels_of(self.tensors)

    def label(self, index: int) -> str:
        """One tensor's label without a look at the others: "#17" if it has no name."""
        name = self.tensors[index].name if 0 <= index < len(self.tensors) else None
        return labels.shortened(name) if name else f"#{index}"

    def producer(self, tensor: TensorRef) -> Operator | None:
        """The operator that writes a tensor; None for an input or a constant."""
        index = self.index(tensor)
        return next((op for op in self.operators if index in op.outputs), None)

    def consumers(self, tensor: TensorRef) -> list[Operator]:
        """The operators that read a tensor, in order."""
        index = self.index(tensor)
        return [op for op in self.operators if index in op.inputs]

    def clone(self, twins: Twins | None = None) -> "Graph":
        """An independent copy. Stored bytes are read-only, and so are not copied."""
        twins = Twins() if twins is None else twins
        return Graph(
            [tensor.clone(twins) for tensor in self.tensors],
            [operator.clone(twins) for operator in self.operators],
            list(self.inputs),
            list(self.outputs),
            self.name,
            copy.deepcopy(self.extra),
        )
