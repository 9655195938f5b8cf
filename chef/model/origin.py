"""Where a model and its parts came from, so that findings can point there."""

import copy
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from chef.errors import Finding, Path, Place
from chef.model.graph import Graph

Locate = Callable[[Path], Place | None]


class Origin(NamedTuple):
    """Where a model came from, so that findings can point there."""

    file: str | None = None
    # For a recipe: the place in its text of a path into the model.
    locate: Locate | None = None
    # What the recipe's text showed and the model no longer does.
    findings: tuple[Finding, ...] = ()
    # The other files that were read: weights and fillers, or the bundle that held the model.
    companions: tuple[str, ...] = ()

    @property
    def model_file(self) -> str | None:
        """The file whose very bytes are the model, if there is one."""
        return self.file if self.locate is None and not self.companions else None

    def placed(self, findings: Iterable[Finding]) -> list[Finding]:
        return [
            f._replace(file=self.file, place=f.place or (self.locate and self.locate(f.path)))
            for f in findings
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return Origin, (self.file, None, self.findings, self.companions)


class Tracker:
    """Locates the parts of a model by what they are, however they have moved since it was read.

    It watches the model's own lists, which the editing calls change in place.
    """

    def __init__(self, locate: Locate, graphs: list[Graph], signatures: Sequence[object]) -> None:
        self._locate = locate
        self._lists: dict[str | int, Sequence[Any]] = {"graphs": graphs, "signatures": signatures}
        self._first_positions: dict[object, int] = {}
        for parts in self._watched():
            self._first_positions.update(zip(parts, itertools.count()))

    def __call__(self, path: Path) -> Place | None:
        try:
            match path:
                case ("graphs", int(n), "tensors" | "operators" as kind, int(position), *rest):
                    graph = self._lists["graphs"][n]
                    part = getattr(graph, kind)[position]
                    first = self._first_positions
                    path = ("graphs", first[graph], kind, first[part], *rest)
                case (kind, int(position), *rest) if kind in self._lists:
                    path = (kind, self._first_positions[self._lists[kind][position]], *rest)
        except LookupError:
            return None
        return self._locate(path)

    def following(self, graphs: list[Graph], signatures: Sequence[object]) -> "Tracker":
        """The same for a copy of the model."""
        twin, first = copy.copy(self), self._first_positions
        twin._lists = {"graphs": graphs, "signatures": signatures}
        twin._first_positions = {
            new: first[old]
            for olds, news in zip(self._watched(), twin._watched())
            for old, new in zip(olds, news)
            if old in first
        }
        return twin

    def _watched(self) -> list[Sequence[object]]:
        inner = (parts for g in self._lists["graphs"] for parts in (g.tensors, g.operators))
        return [*self._lists.values(), *inner]
