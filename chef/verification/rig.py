"""The two sides of a comparison, our interpreter and a runtime, and the terms between them."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np

from chef.arrays import Array
from chef.fixtures.steps import STEPS, entries, has_state
from chef.interpreter.interpreter import Interpreter
from chef.limits import MAX_BYTES, MAX_ITERATIONS
from chef.model import Model, Tensor
from chef.ops.arithmetic import Arithmetic
from chef.ops.node import Node
from chef.ops.registry import definition_of
from chef.runtimes.agreement import Tolerance
from chef.runtimes.catalog import Choice, opened
from chef.runtimes.isolation import Isolated
from chef.runtimes.protocol import Call

Tensors = dict[int, Array]
"""Values by the numbers of their tensors, after one call."""


@dataclass(frozen=True)
class Reference:
    """How our interpreter runs a model. Each method starts from the model's initial state."""

    arithmetic: Arithmetic | str | None = None
    seed: int = 0
    max_bytes: int = MAX_BYTES
    max_iterations: int = MAX_ITERATIONS
    threads: int | None = None

    def outputs(self, model: Model, calls: Sequence[Call]) -> list[list[Array]]:
        return [ours.run(inputs, key) for ours, inputs, key in self._steps(model, calls)]

    def tensors(self, model: Model, calls: Sequence[Call]) -> list[Tensors]:
        """The inputs, all that is computed, and the outputs, even those that are constants."""
        runs = [ours.run_all(inputs, key) for ours, inputs, key in self._steps(model, calls)]
        for call, values in zip(calls, runs):
            graph = model.graphs[call.graph]
            for index in set(graph.outputs) - values.keys():
                values[index] = dense_values(graph.tensors[index])
        return runs

    def interpreter(self, model: Model, graph: int = 0) -> Interpreter:
        return Interpreter(model, signature=entries(model)[graph], **vars(self))

    def _steps(
        self, model: Model, calls: Sequence[Call]
    ) -> Iterator[tuple[Interpreter, list[Array], str | None]]:
        keys, ours = entries(model), self.interpreter(model, min(call.graph for call in calls))
        return ((ours, list(call.inputs), keys[call.graph]) for call in calls)


@dataclass(frozen=True)
class Terms:
    """The user's own tolerances. Each replaces the default for its kind of value."""

    steps: int | None = None
    atol: float | None = None
    rtol: float | None = None

    def __post_init__(self) -> None:
        self.applied(Tolerance())  # refuses nonsense before any work is done

    def __bool__(self) -> bool:
        return (self.steps, self.atol, self.rtol) != (None, None, None)

    def applied(self, default: Tolerance) -> Tolerance:
        if self.atol is not None or self.rtol is not None:
            default = Tolerance(default.steps, self.atol or 0.0, self.rtol or 0.0)
        return default if self.steps is None else dataclasses.replace(default, steps=self.steps)


class Choices(TypedDict, total=False):
    """The keywords that say how our interpreter runs, and which tolerances hold."""

    seed: int
    arithmetic: str | None
    max_bytes: int
    max_iterations: int
    steps: int | None
    atol: float | None
    rtol: float | None


def reference_and_terms(
    steps: int | None = None, atol: float | None = None, rtol: float | None = None, **ours: Any
) -> tuple[Reference, Terms]:
    """From Choices."""
    return Reference(**ours), Terms(steps, atol, rtol)


@dataclass(frozen=True)
class Rig:
    """`timeout` replaces the runtime's own time limit."""

    runtime: Isolated
    reference: Reference
    terms: Terms = dataclasses.field(default_factory=Terms)
    timeout: float | None = None

    @property
    def slack(self) -> Tolerance:
        return self.runtime.runtime.slack

    def run(
        self,
        model: Model | bytes | str,
        calls: Sequence[Call],
        like: Sequence[Sequence[Array]] | None,
        **choices: Any,
    ) -> list[list[Array]]:
        """The runtime's outputs. `like` are ours, whose shapes give meaning to bare bytes."""
        shaped = [
            call._replace(shapes=[value.shape for value in outputs])
            for call, outputs in zip(calls, like or ())
        ]
        return self.runtime.run(model, shaped or calls, timeout=self.timeout, **choices)

    def steps_for(self, model: Model) -> int:
        runtime = self.runtime.runtime
        return STEPS if runtime.keeps_state and runtime.runs_models and has_state(model) else 1


@contextlib.contextmanager
def rigged(
    choice: Choice, reference: Reference, terms: Terms, timeout: float | None
) -> Iterator[Rig]:
    """The arithmetic defaults to the runtime's. One that is open already keeps its time limit."""
    with opened(choice, timeout) as runtime:
        runtime.warm_up()
        arithmetic = reference.arithmetic or runtime.runtime.arithmetic
        limit = timeout or (runtime.timeout if runtime is choice else None)
        yield Rig(runtime, dataclasses.replace(reference, arithmetic=arithmetic), terms, limit)


def dense_values(constant: Tensor) -> Array:
    shape, stored = constant.shape or (), constant.data
    if stored is None:
        return np.zeros(shape, constant.dtype)
    return constant.sparsity.densify(stored, shape) if constant.sparsity else stored


def has_chance(model: Model) -> bool:
    """Whether each run of a runtime gives other values."""
    return any(
        definition.unrepeatable(Node.declared(model, graph, operator))
        for graph in model.graphs
        for operator in graph.operators
        if (definition := definition_of(operator)) and definition.unrepeatable
    )
