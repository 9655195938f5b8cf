"""The graphs of a model, and all that its file holds beside them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from chef.model.graph import Graph, OperatorCode
from chef.model.origin import Origin
from chef.model.tensor import Buffer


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


@dataclass(slots=True, eq=False)
class Contents:
    """All that a model holds; `Model` adds the editing calls.

    `format` is "tflite" or "circle", or None for a recipe that suits either.
    """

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

    def reachable(self, graphs: Iterable[int]) -> list[int]:
        """Those of the graphs that exist, and all that they call in turn; each once."""
        found: dict[int, None] = {}
        waiting = list(graphs)
        for number in waiting:
            if 0 <= number < len(self.graphs) and number not in found:
                found[number] = None
                waiting += (n for op in self.graphs[number].operators for n in op.called_graphs())
        return list(found)
