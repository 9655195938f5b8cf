"""Prove that a model survives the trip through its recipe, in structure and in behaviour."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from chef import storage
from chef.analysis.structure import tensor_name
from chef.arrays import Array
from chef.errors import ChefError, UnsupportedError, printable
from chef.interpreter.inputs import seeded_inputs
from chef.interpreter.interpreter import Interpreter
from chef.model import Model
from chef.reports.diff import diff
from chef.runtimes.litert import TOLERANCE, Litert, disagreement, must_be_exact
from chef.values.differences import same_bytes, summary

Status = Literal["passed", "failed", "not run"]
_SPELLINGS = {"protobuf text": "model.recipe", "YAML": "model.yaml"}


class Step(NamedTuple):
    name: str
    status: Status
    detail: str


@dataclass
class Verification:
    """True if no step failed. Steps that could not be run say why."""

    file: str | None
    steps: list[Step] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return all(step.status != "failed" for step in self.steps)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        whole = all(step.status == "passed" for step in self.steps)
        verdict = "FAILED" if not self.ok else "ok" if whole else "ok, as far as it was run"
        lines = [f"  {step.name}: {step.status}: {step.detail}" for step in self.steps]
        return "\n".join(map(printable, [f"{self.file or 'model'}: {verdict}", *lines]))

    def to_json(self) -> dict[str, Any]:
        return {"file": self.file, "ok": self.ok, "steps": [s._asdict() for s in self.steps]}


def verify(
    model: Any, *, against: str | Litert | None = None, seed: int = 0, unchanged: bool = False
) -> Verification:
    """Take a Model, or anything that `load` takes, through both spellings and run the results.

    With `against="litert"`, the outputs are also compared with LiteRT's reference kernels.
    `unchanged` promises that a Model is still as it was read from its file.
    """
    if isinstance(against, str) and against != "litert":
        raise ChefError(f"verify compares against litert, not {against!r}")
    with contextlib.ExitStack() as stack:
        if isinstance(against, str):
            against = stack.enter_context(contextlib.closing(Litert()))
        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        original = storage.as_model(model, seed)
        # LiteRT gets the very file where there is one, so that it also judges our reader.
        is_file = (unchanged or original is not model) and original.origin.locate is None
        file = original.origin.file if is_file else None
        trial = _Trial(original, file, folder, seed)
        return Verification(original.origin.file, list(trial.steps(against)))


class _Trial:
    def __init__(self, model: Model, file: str | None, folder: str, seed: int) -> None:
        self._model, self._file, self._folder, self._seed = model, file, folder, seed
        self._rebuilt: dict[str, Model] = {}

    def steps(self, litert: Litert | None) -> Iterator[Step]:
        # A model that its own format cannot hold is bad input, not a failed round trip.
        storage.model_pieces(self._model)
        for spelling, name in _SPELLINGS.items():
            yield self._round_trip(spelling, name)
        inputs, outputs = None, None
        try:
            if not self._model.graphs:
                raise ChefError("the model has no graph")
            inputs = seeded_inputs(self._model.graphs[0], self._seed)
            outputs = Interpreter(self._model).run(inputs)
        except ChefError as error:
            yield Step("interpreter", "not run", _why_not(error))
        else:
            yield self._run_rebuilt(inputs, outputs)
        if litert is not None:
            try:
                if inputs is None:
                    raise ChefError("there are no inputs to give it")
                yield self._against(litert, inputs, outputs)
            except ChefError as error:
                yield Step("LiteRT", "not run", error.cause())

    def _round_trip(self, spelling: str, name: str) -> Step:
        recipe = os.path.join(self._folder, name)
        cooked = f"{recipe}.{self._model.format or 'tflite'}"
        storage.save(self._model, recipe)
        try:
            storage.save(storage.load(recipe, max_bytes=1 << 62), cooked)
            rebuilt = self._rebuilt[spelling] = storage.load(cooked)
        except ChefError as error:
            return Step(spelling, "failed", f"its recipe does not cook: {error.cause()}")
        if found := diff(self._model, rebuilt):
            more = f" (and {len(found) - 1} more)" if len(found) > 1 else ""
            return Step(spelling, "failed", f"the rebuilt model differs: {found[0]}{more}")
        return Step(spelling, "passed", "reversed, cooked and read back; structure and data match")

    def _run_rebuilt(self, inputs: list[Array], expected: list[Array]) -> Step:
        graph = self._model.graphs[0]
        if not self._rebuilt:
            return Step("interpreter", "not run", "no model was rebuilt")
        for spelling, rebuilt in self._rebuilt.items():
            try:
                outputs = Interpreter(rebuilt).run(inputs)
            except ChefError as error:
                return Step("interpreter", "failed", f"after {spelling}: {error.cause()}")
            for index, old, new in zip(graph.outputs, expected, outputs):
                if old.shape != new.shape or not same_bytes(old, new):
                    how = summary(old, new) if old.shape == new.shape else "another shape"
                    detail = f"after {spelling}, output {tensor_name(graph, index)}: {how}"
                    return Step("interpreter", "failed", detail)
        detail = f"original and rebuilt models give the same {len(expected)} output(s)"
        scope = "; only the first graph and those it calls ran" * (len(self._model.graphs) > 1)
        return Step("interpreter", "passed", f"{detail} on inputs of seed {self._seed}{scope}")

    def _against(self, litert: Litert, inputs: list[Array], outputs: list[Array] | None) -> Step:
        model, graph = self._model, self._model.graphs[0]
        file = self._file if self._file and model.format == "tflite" else self._as_tflite(model)
        theirs = litert.run(file, inputs)
        if outputs is None:
            return self._within_litert(litert, inputs, theirs)
        exact = must_be_exact(model)
        for index, ours in zip(graph.outputs, outputs):
            if how := disagreement(graph.tensors[index], ours, theirs, index, exact):
                first = self._first_departure(litert, file, inputs, exact)
                return Step("LiteRT", "failed", f"output {tensor_name(graph, index)}: {how}{first}")
        closeness = "bit for bit" if exact else f"within {TOLERANCE:g} of each output's range"
        return Step("LiteRT", "passed", f"our outputs match its reference kernels {closeness}")

    def _within_litert(self, litert: Litert, inputs: list[Array], theirs: dict[int, Array]) -> Step:
        """Without kernels of our own, LiteRT can still say whether the rebuilt model behaves."""
        if not self._rebuilt:
            raise ChefError("no model was rebuilt")
        graph = self._model.graphs[0]
        again = litert.run(self._as_tflite([*self._rebuilt.values()][-1], "rebuilt"), inputs)
        for index, value in again.items():
            if how := disagreement(graph.tensors[index], value, theirs, index, exact=True):
                name = tensor_name(graph, index)
                return Step("LiteRT", "failed", f"the rebuilt model's output {name}: {how}")
        detail = "it gives the same outputs for the original and the rebuilt model"
        return Step("LiteRT", "passed", f"{detail}; our interpreter was not compared")

    def _first_departure(self, litert: Litert, file: str, inputs: list[Array], exact: bool) -> str:
        graph = self._model.graphs[0]
        try:
            theirs = litert.run(file, inputs, every_tensor=True)
            ours = Interpreter(self._model).run_all(inputs)
        except ChefError:
            return ""
        for position, operator in enumerate(graph.operators):
            for index in (i for i in operator.outputs if i in ours and i in theirs):
                if how := disagreement(graph.tensors[index], ours[index], theirs, index, exact):
                    name = tensor_name(graph, index)
                    return f"; first at operator {position}, {operator.label} -> {name}: {how}"
        return ""

    def _as_tflite(self, model: Model, name: str = "original") -> str:
        path = os.path.join(self._folder, f"{name}.tflite")
        storage.save(model, path)
        return path


def _why_not(error: ChefError) -> str:
    return (
        f"no kernel for {error.cause()}" if isinstance(error, UnsupportedError) else error.cause()
    )
