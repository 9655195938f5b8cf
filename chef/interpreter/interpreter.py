"""Run a model with NumPy."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, overload

import numpy as np

from chef.analysis.structure import located, missing_kernel, reachable_graphs, refusal, tensor_name
from chef.arrays import Array
from chef.errors import ChefError, did_you_mean, printable, quoted
from chef.interpreter.program import Program, accepted_shape
from chef.kernels.threads import usable_cores
from chef.model import Graph, Model, Signature, dtypes
from chef.ops.node import ARITHMETICS, MAX_BYTES, MAX_ITERATIONS, Runtime, Settings, frozen

Inputs = Sequence[Any] | Mapping[str, Any]

# Copying less than this costs no more than finding out whether it must be copied.
_ALWAYS_COPIED = 1 << 15


def unsupported(model: Model) -> list[str]:
    """Each operator, or operator and type, that has no kernel. No weights are read."""
    missing = (missing_kernel(graph, op) for graph in model.graphs for op in graph.operators)
    return sorted({name for name in missing if name})


class Interpreter:
    """Runs a model's first graph, or the one that the signature with the key `signature` names.

    `threads` defaults to the cores that the process may use. `arithmetic` is "litert" or "tflm".
    `max_bytes` limits the computed tensors held at one time, and `max_iterations` the passes of
    all loops in one run. Variables persist from run to run, until `reset`.
    """

    def __init__(
        self,
        model: Model,
        threads: int | None = None,
        *,
        arithmetic: str = "litert",
        signature: str | None = None,
        max_bytes: int = MAX_BYTES,
        max_iterations: int = MAX_ITERATIONS,
    ) -> None:
        if not isinstance(model, Model):
            raise ChefError(f"Interpreter takes a Model from chef.load, not {type(model).__name__}")
        if arithmetic not in ARITHMETICS:
            raise ChefError(f"arithmetic is {' or '.join(ARITHMETICS)}, not {quoted(arithmetic)}")
        self._model = model
        self._runtime = Runtime()
        settings = Settings(
            usable_cores() if threads is None else _at_least(1, "threads", threads),
            arithmetic,
            _at_least(0, "max_bytes", max_bytes),
            _at_least(0, "max_iterations", max_iterations),
            self._runtime,
        )
        if not model.graphs:
            raise located(model, (), "the model has no graph to run", "no-graph")
        self._signature = None if signature is None else self._find_signature(signature)
        root = self._signature.graph if self._signature else 0
        with np.errstate(all="ignore"):
            self._programs = {
                number: Program(model, number, settings, called=number != root)
                for number in reachable_graphs(model, root)
            }
        self._program = self._programs[root]
        # Leaving the root out spares most interpreters a cycle that would keep weights alive.
        self._runtime.graphs.update(item for item in self._programs.items() if item[0] != root)
        self._refuse_what_cannot_run()
        tensors = [self.graph.tensors[index] for index in self.graph.inputs]
        self._accepted = [(tensor.dtype, accepted_shape(tensor)) for tensor in tensors]

    @property
    def graph(self) -> Graph:
        """The graph that runs."""
        return self._program.graph

    @overload
    def run(self, inputs: Mapping[str, Any]) -> dict[str, Array]: ...
    @overload
    def run(self, inputs: Sequence[Any]) -> list[Array]: ...
    def run(self, inputs: Inputs) -> list[Array] | dict[str, Array]:
        """A list in graph order gives a list; a dictionary by name gives a dictionary."""
        if isinstance(inputs, (list, tuple)):
            return self._results(inputs, self._program.graph.outputs, keep=False)
        named = self._named("output")
        return dict(zip(named, self._results(inputs, named.values(), keep=False)))

    def run_all(self, inputs: Inputs) -> dict[int, Array]:
        """The graph's inputs, its variables and every tensor that it computes, by index."""
        indices = sorted({*self.graph.inputs, *self._program.computed})
        return dict(zip(indices, self._results(inputs, indices, keep=True)))

    def reset(self) -> None:
        """Puts every variable back to its start, so that CALL_ONCE runs again too."""
        self._runtime.resources.clear()
        self._runtime.called_once.clear()
        for program in self._programs.values():
            program.reset()

    def _results(self, inputs: Inputs, wanted: Iterable[int], *, keep: bool) -> list[Array]:
        given = inputs if isinstance(inputs, (list, tuple)) else self._in_order(inputs)
        if len(given) != len(self._accepted):
            names = ", ".join(tensor_name(self.graph, index) for index in self.graph.inputs[:20])
            takes = f"{len(self._accepted)} input(s){names and f' ({names})'}"
            raise self._error(f"the model takes {takes}, but got {len(given)}")
        arguments = list(map(self._checked, range(len(given)), given))
        self._runtime.iterations = 0
        with np.errstate(all="ignore"):
            values = self._program.run(arguments, keep=keep)
        owners: set[int] = set()
        return [_unshared(values[index], owners) for index in wanted]

    def _checked(self, position: int, value: Any) -> Array:
        dtype, shape = self._accepted[position]
        if type(value) is not np.ndarray or value.dtype != dtype or dtype.kind == "O":
            value = self._converted(self.graph.inputs[position], value)
        if value.shape != shape and (
            value.ndim != len(shape) or any(s not in (-1, n) for s, n in zip(shape, value.shape))
        ):
            name = tensor_name(self.graph, self.graph.inputs[position])
            hint = " (-1 is any size)" if -1 in shape else ""
            problem = f"must have the shape {list(shape)}{hint}, not {list(value.shape)}"
            raise self._error(f"input {name} {problem}")
        return frozen(value)

    def _converted(self, index: int, value: Any) -> Array:
        """Python's own numbers and lists take the input's type; an array must have it already."""
        tensor, name = self.graph.tensors[index], tensor_name(self.graph, index)
        if isinstance(value, np.ndarray | np.generic) and tensor.type != "STRING":
            if value.dtype != tensor.dtype:
                raise self._error(f"input {name} must be {tensor.dtype}, not {value.dtype}")
            return np.asarray(value)
        try:
            return dtypes.convert(value, tensor.type)
        except (ChefError, ValueError, TypeError, OverflowError) as error:
            raise self._error(f"input {name}: {error}") from None

    def _in_order(self, inputs: Any) -> list[Any]:
        if not isinstance(inputs, Mapping):
            raise self._error(f"inputs are a list or a dictionary, not {type(inputs).__name__}")
        named = self._named("input")
        for name in inputs:
            if name not in named:
                hint = did_you_mean(str(name), named) or f"; the inputs are {quoted([*named])}"
                raise self._error(f"no input is named {quoted(name)}{hint}")
        by_index = {named[name]: value for name, value in inputs.items()}
        names = {index: quoted(name) for name, index in named.items()}
        absent = [
            names.get(index) or tensor_name(self.graph, index)
            for index in self.graph.inputs
            if index not in by_index
        ]
        if absent:
            raise self._error(f"no value is given for input {', '.join(absent)}")
        return [by_index[index] for index in self.graph.inputs]

    def _named(self, side: str) -> dict[str, int]:
        """The graph's inputs or outputs by name: the signature's names, or the tensors' own."""
        indices = self.graph.inputs if side == "input" else self.graph.outputs
        pairs = [(self.graph.tensors[index].name, index) for index in indices]
        if self._signature:
            pairs = self._signature.inputs if side == "input" else self._signature.outputs
        named: dict[str, int] = {}
        for name, index in pairs:
            if index not in indices:
                raise self._error(f"the signature's {quoted(name)} is no {side} of its graph")
            if name is None or named.setdefault(name, index) != index:
                raise self._error(f"the {side}s have no distinct names: give the inputs as a list")
        return named

    def _find_signature(self, key: str) -> Signature:
        for signature in self._model.signatures:
            if signature.key == key:
                if not 0 <= signature.graph < len(self._model.graphs):
                    problem = f"names graph {signature.graph}, which the model lacks"
                    raise self._error(f"signature {quoted(key)} {problem}")
                return signature
        keys = ", ".join(quoted(signature.key) for signature in self._model.signatures)
        raise self._error(f"no signature is named {quoted(key)}; the model has {keys or 'none'}")

    def _refuse_what_cannot_run(self) -> None:
        reasons = [reason for program in self._programs.values() for reason in program.unsupported]
        for index in self.graph.inputs:
            if self.graph.tensors[index].dtype is None:
                reasons.append(f"an input of type {self.graph.tensors[index].type}")
        if reasons:
            raise refusal(self._model, reasons)
        for program in self._programs.values():
            if program.faults:
                raise program.faults[0]

    def _error(self, message: str) -> ChefError:
        file = self._model.origin.file
        return ChefError(f"{printable(file)}: {message}" if file else message)


def _unshared(value: Array, owners: set[int]) -> Array:
    """The value in memory of its own. Inputs, constants and variables are all read-only."""
    if value.nbytes >= _ALWAYS_COPIED and value.flags.writeable and value.flags.c_contiguous:
        owner = id(value if value.base is None else value.base)
        if owner not in owners:
            owners.add(owner)
            return value
    return value.copy()


def _at_least(least: int, name: str, value: Any) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise ChefError(f"{name} must be a whole number of at least {least}, not {quoted(value)}")
    return int(value)
