"""Operators, graphs and the model that holds them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from chef.errors import ChefError, Finding, Path, Place, did_you_mean, quoted
from chef.model.options import Options
from chef.model.tensor import Buffer, Tensor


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
    def label(self) -> str:
        """What people call it: its type, or a custom operator's own name."""
        return (self.type == "CUSTOM" and self.custom_code) or str(self.type)

    def called_graphs(self) -> list[int]:
        called: list[int] = []
        for options in filter(None, (self.options, self.second_options)):
            for name in options.graph_fields:
                value = getattr(options, name)
                called += value if isinstance(value, tuple) else [value]
        return called


@dataclass(slots=True, eq=False)
class Graph:
    tensors: list[Tensor] = field(default_factory=list)
    operators: list[Operator] = field(default_factory=list)
    inputs: list[int] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    name: str | None = None
    extra: dict[str, Any] = field(default_factory=dict)

    def index(self, name: str) -> int:
        """The position of the one tensor with this name."""
        found = [i for i, tensor in enumerate(self.tensors) if tensor.name == name]
        if len(found) > 1:
            raise ChefError(f"{len(found)} tensors are named {quoted(name)}: numbers {found[:9]}")
        if not found:
            hint = did_you_mean(name, (tensor.name or "" for tensor in self.tensors))
            raise ChefError(f"no tensor is named {quoted(name)}{hint}")
        return found[0]

    def tensor(self, name: str) -> Tensor:
        return self.tensors[self.index(name)]


@dataclass(slots=True, eq=False)
class Signature:
    """A named entry point. Inputs and outputs pair a public name with a tensor's position."""

    key: str | None = None
    graph: int = 0
    inputs: list[tuple[str | None, int]] = field(default_factory=list)
    outputs: list[tuple[str | None, int]] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)


class Metadata(NamedTuple):
    name: str | None
    buffer: Buffer | None


class Appendix(NamedTuple):
    """Bytes after the FlatBuffer, such as NPU code.

    `position` is where pointers in the model expect them in the file, if there may be any.
    """

    buffer: Buffer
    position: int | None = None


class Origin(NamedTuple):
    """Where a model came from, so that findings can point there."""

    file: str | None = None
    # For a recipe: the place in its text of a path into the model.
    locate: Callable[[Path], Place | None] | None = None
    # What the recipe's text showed and the model no longer does.
    findings: tuple[Finding, ...] = ()
    # The other files that were read: weights and fillers.
    companions: tuple[str, ...] = ()

    def placed(self, findings: Iterable[Finding]) -> list[Finding]:
        return [
            f._replace(file=self.file, place=f.place or (self.locate and self.locate(f.path)))
            for f in findings
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return Origin, (self.file, None, self.findings, self.companions)


@dataclass(slots=True, eq=False)
class Model:
    """`format` is "tflite" or "circle", or None for a recipe that suits either."""

    graphs: list[Graph] = field(default_factory=list)
    format: str | None = None
    version: int = 3
    description: str | None = None
    signatures: list[Signature] = field(default_factory=list)
    metadata: list[Metadata] = field(default_factory=list)
    metadata_buffers: list[Buffer | None] = field(default_factory=list)
    # Data that nothing in the graphs points to, by its index: opaque bytes may know that.
    unreferenced_buffers: dict[int, Buffer] = field(default_factory=dict)
    unused_codes: list[OperatorCode] = field(default_factory=list)
    # Constants are stored after the FlatBuffer.
    external_data: bool = False
    appended: list[Appendix] = field(default_factory=list)
    # A zip archive at the very end, held as a zip file of its own.
    archive: Buffer | None = None
    extra: dict[str, Any] = field(default_factory=dict)
    origin: Origin = field(default_factory=Origin, repr=False)
