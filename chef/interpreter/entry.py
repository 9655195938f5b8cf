"""One way into a model: a graph, the names of its inputs and outputs, and what they accept."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from chef.analysis.structure import tensor_name
from chef.arrays import Array
from chef.errors import ChefError, did_you_mean, quoted
from chef.interpreter.program import Program, accepted_shape
from chef.model import Signature, dtypes
from chef.ops.settings import frozen


class Entry:
    """Its errors do not name the file."""

    def __init__(self, program: Program, signature: Signature | None) -> None:
        self.program, self.graph, self._signature = program, program.graph, signature
        self.run = np.errstate(all="ignore")(program.run)
        self._accepted = [
            (tensor.dtype, None if index in program.unranked else accepted_shape(tensor))
            for index in self.graph.inputs
            for tensor in [self.graph.tensors[index]]
        ]

    def arguments(self, inputs: Any) -> list[Array]:
        """The user's list or dictionary as read-only arrays, in graph order."""
        given = inputs if isinstance(inputs, (list, tuple)) else self._in_order(inputs)
        if len(given) != len(self._accepted):
            names = ", ".join(tensor_name(self.graph, index) for index in self.graph.inputs[:20])
            takes = f"{len(self._accepted)} input(s){names and f' ({names})'}"
            raise ChefError(f"the model takes {takes}, but got {len(given)}")
        return list(map(self._checked, range(len(given)), given))

    def _checked(self, position: int, value: Any) -> Array:
        dtype, shape = self._accepted[position]
        if type(value) is not np.ndarray or value.dtype != dtype or dtype.kind == "O":
            value = self._converted(self.graph.inputs[position], value)
        if (
            value.shape != shape
            and shape is not None
            and (
                value.ndim != len(shape)
                or any(s not in (-1, n) for s, n in zip(shape, value.shape))
            )
        ):
            name = tensor_name(self.graph, self.graph.inputs[position])
            hint = " (-1 is any size)" if -1 in shape else ""
            problem = f"must have the shape {list(shape)}{hint}, not {list(value.shape)}"
            raise ChefError(f"input {name} {problem}")
        return frozen(value)

    def _converted(self, index: int, value: Any) -> Array:
        """Python's own numbers and lists take the input's type; an array must have it already."""
        tensor, name = self.graph.tensors[index], tensor_name(self.graph, index)
        if isinstance(value, np.ndarray | np.generic) and tensor.type != "STRING":
            if value.dtype != tensor.dtype:
                raise ChefError(f"input {name} must be {tensor.dtype}, not {value.dtype}")
            return np.asarray(value)
        try:
            return dtypes.convert(value, tensor.type)
        except (ChefError, ValueError, TypeError, OverflowError) as error:
            raise ChefError(f"input {name}: {error}") from None

    def _in_order(self, inputs: Any) -> list[Any]:
        if not isinstance(inputs, Mapping):
            raise ChefError(f"inputs are a list or a dictionary, not {type(inputs).__name__}")
        named = self.named("input")
        for name in inputs:
            if name not in named:
                hint = did_you_mean(str(name), named) or f"; the inputs are {quoted([*named])}"
                raise ChefError(f"no input is named {quoted(name)}{hint}")
        by_index = {named[name]: value for name, value in inputs.items()}
        names = {index: quoted(name) for name, index in named.items()}
        absent = [
            names.get(index) or tensor_name(self.graph, index)
            for index in self.graph.inputs
            if index not in by_index
        ]
        if absent:
            raise ChefError(f"no value is given for input {', '.join(absent)}")
        return [by_index[index] for index in self.graph.inputs]

    def named(self, side: str) -> dict[str, int]:
        """The graph's inputs or outputs by name: the signature's names, or the tensors' own."""
        indices = self.graph.inputs if side == "input" else self.graph.outputs
        pairs = [(self.graph.tensors[index].name, index) for index in indices]
        if self._signature:
            pairs = self._signature.inputs if side == "input" else self._signature.outputs
        named: dict[str, int] = {}
        for name, index in pairs:
            if index not in indices:
                raise ChefError(f"the signature's {quoted(name)} is no {side} of its graph")
            if name is None or named.setdefault(name, index) != index:
                raise ChefError(f"the {side}s have no distinct names: give the inputs as a list")
        return named
