"""What `compare` finds: a row for each operator, and the first that departs."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from chef.arrays import Array
from chef.errors import printable
from chef.model import Graph, Tensor
from chef.runtimes.agreement import MASKED, distances, json_value, value_range
from chef.values.differences import same_bytes
from chef.values.real_units import coding_of, to_real
from chef.verification.layers import Inspection
from chef.verification.rig import Tensors


class Errors(NamedTuple):
    """Distances in real units, each the largest over the values and the steps."""

    total: float
    inherited: float
    own: float
    # The root mean square of its own errors, as a share of the output's range.
    own_share: float
    # Its own error in steps, where both sides have the same scale.
    own_steps: int | None


class Layer(NamedTuple):
    """There are no `errors` for an operator whose result the other side does not show."""

    operator: int
    type: str
    output: str
    errors: Errors | None
    departs: bool

    def to_json(self) -> dict[str, Any]:
        errors = zip(Errors._fields, self.errors or [None] * len(Errors._fields))
        said = {name: value for name, value in self._asdict().items() if name != "errors"}
        return said | {name: json_value(value) for name, value in errors}


@dataclass
class Comparison:
    """True if nothing departs. `together` are the operators that fail only as a group."""

    operators: list[Layer]
    first: int | None = None
    together: Sequence[int] = ()
    # How it fails: "failed", "crashed", "hung", "refused", or "misread" if `check` knew it.
    kind: str | None = None
    detail: str = ""
    signature: str | None = None

    def __bool__(self) -> bool:
        return self.kind is None

    def __str__(self) -> str:
        measured = any(layer.errors for layer in self.operators)
        return "\n".join(map(printable, [*(self._table() if measured else ()), *self._verdict()]))

    def to_json(self) -> dict[str, Any]:
        return {
            "first": self.first,
            "ok": bool(self),
            "kind": self.kind,
            "detail": self.detail,
            "together": list(self.together),
            "signature": self.signature,
            "operators": [layer.to_json() for layer in self.operators],
        }

    def _table(self) -> list[str]:
        rows = [["#", "operator", "output", "error", "inherited", "own", "own rms", ""]]
        for position, type, output, errors, departs in self.operators:
            figures = ["-"] * 4
            if errors:
                figures = [*(f"{value:.3g}" for value in errors[:3]), f"{errors.own_share:.2%}"]
            steps = errors.own_steps if errors else None
            notes = [f"{steps:,} step{'s' * (steps != 1)}"] if steps else []
            notes += ["<- departs"] * departs
            rows.append([str(position), type, output, *figures, " ".join(notes)])
        widths = [max(len(printable(cell)) for cell in column) for column in zip(*rows)]
        return [
            "  ".join(
                f"{printable(cell):{side}{width}}"
                for cell, side, width in zip(row, "><<>>>><", widths)
            ).rstrip()
            for row in rows
        ]

    def _verdict(self) -> list[str]:
        where = f"signature {self.signature!r}: " if self.signature else ""
        if self:
            seen = sum(layer.errors is not None for layer in self.operators)
            count = len(self.operators)
            extent = f", of the {seen} of {count} that could be seen" * (seen < count)
            return [f"{where}no operator departs{extent}"]
        if self.first is None:
            return [f"{where}no single operator is to blame", self.detail]
        others = " and ".join(self._named(at) for at in self.together if at != self.first)
        company = f", only together with {others}" if others else ""
        return [f"{where}the first to depart is {self._named(self.first)}{company}", self.detail]

    def _named(self, position: int) -> str:
        return f"operator {position} ({self.operators[position].type})"


def real(values: Array, tensor: Tensor) -> Array:
    coding = coding_of(tensor)
    with np.errstate(over="ignore"):
        return to_real(values, coding) if coding and values.dtype.kind in "iu" else values


def measured(inspection: Inspection, theirs: Sequence[Tensors] | None = None) -> dict[int, Errors]:
    """By tensor. `theirs` are real values, to go by in place of the inspection's stored ones."""
    graph, errors = inspection.model.graph(), dict[int, Errors]()
    for step, (ours, own) in enumerate(zip(inspection.ours, inspection.own)):
        for index, value in (theirs or inspection.theirs)[step].items():
            if index in ours and index in own:
                found = _errors(graph.tensors[index], ours[index], own[index], value, not theirs)
                if index not in errors or found.own > errors[index].own:
                    errors[index] = found
    return errors


def layers(graph: Graph, errors: dict[int, Errors], departing: Collection[int]) -> list[Layer]:
    """Of an operator's outputs, the one with the largest error of its own speaks for it."""
    labels, rows = graph.labels(), []
    for position, operator in enumerate(graph.operators):
        seen = [index for index in operator.outputs if index in errors]
        worst = max(seen, key=lambda index: errors[index].own, default=None)
        shown = [worst] if worst is not None else operator.outputs[:1]
        output = "".join(labels[index] for index in shown if 0 <= index < len(labels))
        found = None if worst is None else errors[worst]
        rows.append(Layer(position, operator.label, output, found, position in departing))
    return rows


def _errors(tensor: Tensor, ours: Array, own: Array, theirs: Array, stored: bool) -> Errors:
    if not ours.shape == own.shape == theirs.shape or (stored and own.dtype != theirs.dtype):
        return Errors(math.inf, 0, math.inf, math.inf, None)
    steps = 0 if stored and coding_of(tensor) else None
    if same_bytes(ours, own) and same_bytes(own, theirs):
        return Errors(0.0, 0.0, 0.0, 0.0, steps)
    if steps is not None:
        steps = int(distances(own.ravel(), theirs.ravel()).max(initial=0))
    ours, own, theirs = (real(values, tensor).ravel() for values in (ours, own, theirs))
    total, inherited, gaps = (_gaps(a, b) for a, b in ((ours, theirs), (ours, own), (own, theirs)))
    if own.dtype == theirs.dtype == np.float32:
        ordinary = ~((own < MASKED) & (theirs < MASKED))
        own, theirs, gaps, total = (values[ordinary] for values in (own, theirs, gaps, total))
    with np.errstate(over="ignore"):
        rms = math.sqrt(np.square(gaps).mean()) if gaps.size else 0.0
    span = 1.0 if own.dtype.kind in "bOSU" else max(map(value_range, (own, theirs)))
    largest = [float(values.max(initial=0)) for values in (total, inherited, gaps)]
    return Errors(largest[0], largest[1], largest[2], rms / (span or 1), steps)


def _gaps(a: Array, b: Array) -> Array:
    if a.dtype != b.dtype and "O" not in (a.dtype.kind, b.dtype.kind):
        a, b = a.astype(np.float64), b.astype(np.float64)
    return distances(a, b).astype(np.float64)
