"""What a runtime is: something that loads a model and then answers calls."""

import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from chef import files
from chef.arrays import Array, Shape
from chef.errors import ChefError
from chef.model import Graph, Model, Tensor
from chef.runtimes.agreement import EXACT, Tolerance
from chef.schema import formats

FaultKind = Literal["refused", "crashed", "hung", "failed"]
"""It "failed" if it ended well, but left no outputs that could be compared."""


class RuntimeFaultError(ChefError):
    """A runtime gave no result for a model. `said` is its own account of why."""

    def __init__(self, kind: FaultKind, message: str, said: str = "") -> None:
        super().__init__(f"{message}: {said}" if said else message)
        self.kind, self.headline, self.said = kind, message, said

    def __reduce__(self) -> tuple[type, tuple[str, str, str]]:
        return type(self), (self.kind, self.headline, self.said)


class StartError(ChefError):
    """The runtime does not start. That is no model's fault, and ends the whole job."""


class Call(NamedTuple):
    """One step: a graph's inputs, in its order.

    `shapes` are those expected of the outputs, for runtimes that give bare bytes.
    """

    inputs: Sequence[Array]
    graph: int = 0
    shapes: Sequence[Shape] | None = None


Session = Callable[[Call], list[Array]]
"""A loaded model. It gives a graph's outputs in order, and keeps its state between calls."""


@dataclass
class Job:
    """A model for a runtime to load, as its bytes or its file's path.

    `label` is CASE/SAMPLE in a test, and `scratch` a folder that is removed afterwards.
    """

    source: bytes | str
    label: str
    scratch: str

    @functools.cached_property
    def content(self) -> bytes:
        return self.source if isinstance(self.source, bytes) else bytes(files.read(self.source))

    @functools.cached_property
    def path(self) -> str:
        if isinstance(self.source, str):
            return self.source
        path = os.path.join(self.scratch, f"model.{self.model.format}")
        with open(path, "wb") as file:
            file.write(self.source)
        return path

    @functools.cached_property
    def model(self) -> Model:
        from chef.binary.reader import read_model

        data = files.read(self.source) if isinstance(self.source, str) else memoryview(self.source)
        format = formats.identify(data)
        assert format is not None
        return read_model(data, format, True)

    def output_tensors(self, call: Call) -> list[Tensor]:
        graph = self.model.graphs[call.graph]
        return [graph.tensors[index] for index in graph.outputs]

    def output_shapes(self, call: Call) -> Sequence[Shape]:
        if call.shapes is None:
            return [tensor.shape or () for tensor in self.output_tensors(call)]
        return call.shapes


class Runtime:
    """One way to run models. An instance is pickled, and loads models in a child process."""

    # As the user writes it, and as messages call it.
    name: str
    title: str
    # Whose results to expect; None leaves that to the model's format.
    arithmetic: str | None = None
    # What it may differ by, even where the arithmetic is defined to the bit.
    slack: Tolerance = EXACT
    # The only format that it reads, if it does not read both.
    format: str | None = None
    # The package to install, and the modules that every child needs.
    package: str | None = None
    modules: tuple[str, ...] = ()
    # Whether it can enter any graph, and whether one call's state lasts until the next.
    runs_any_graph = False
    keeps_state = True
    # False for a recording, which has answers for one model only, and for no part of it.
    runs_models = True
    # False where it may drive one device, so that only the user can ask for several at a time.
    runs_in_parallel = True

    def shows(self, graph: Graph, index: int) -> bool:
        """Whether it can give an inner tensor, once that is made an output."""
        return True

    def input_files(self, graph: Graph) -> list[str]:
        """The inputs that a recording was made with, if it holds them all."""
        return []

    def start(self) -> None:
        """Called once in each new process. An error here is the user's, and no model's."""

    def load(self, job: Job) -> Session:
        """Here and in the session, any exception but RuntimeFaultError refuses the model."""
        raise NotImplementedError


def ending(status: int) -> str:
    """How a process ended, from its status as `subprocess` gives it."""
    import signal

    if status >= 0:
        return f"status {status}"
    return signal.strsignal(-status) or f"signal {-status}"
