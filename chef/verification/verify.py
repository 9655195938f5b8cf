"""Prove that a model survives the trip through its recipe, in structure and in behaviour."""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from chef import storage
from chef.analysis.structure import tensor_name
from chef.analysis.validator import findings_of
from chef.arrays import Array
from chef.errors import ChefError, Finding, UnsupportedError, printable
from chef.interpreter.inputs import seeded_inputs
from chef.interpreter.interpreter import Interpreter
from chef.limits import MAX_BYTES
from chef.model import Model
from chef.ops.node import MAX_ITERATIONS
from chef.reports.diff import diff
from chef.runtimes.agreement import EXACT, Tolerance, mismatch, tolerances
from chef.runtimes.catalog import opened
from chef.runtimes.isolation import Isolated
from chef.runtimes.protocol import Call

Status = Literal["passed", "failed", "not run"]
_SPELLINGS = {"protobuf text": "model.recipe", "YAML": "model.yaml"}
_LIMIT_CODES = ("too-large", "iteration-limit")


class Step(NamedTuple):
    name: str
    status: Status
    detail: str


@dataclass
class Verification:
    """True if no step failed, and those that are `required` were run. The others say why not."""

    file: str | None
    steps: list[Step] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    required: Sequence[str] = ()

    @property
    def ok(self) -> bool:
        return all(
            step.status == "passed" or (step.status == "not run" and step.name not in self.required)
            for step in self.steps
        )

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        statuses = {step.status for step in self.steps}
        if "failed" in statuses or "not run" not in statuses:
            verdict = "ok" if self.ok else "FAILED"
        else:
            verdict = "ok, as far as it was run" if self.ok else "FAILED: a step was not run"
        lines = [f"  {step.name}: {step.status}: {step.detail}" for step in self.steps]
        return "\n".join(map(printable, [f"{self.file or 'model'}: {verdict}", *lines]))

    def to_json(self) -> dict[str, Any]:
        return {
            "file": self.file,
            "ok": self.ok,
            "steps": [step._asdict() for step in self.steps],
            "findings": [finding.to_json() for finding in self.findings],
        }


def verify(
    model: Any,
    *,
    against: str | Isolated | None = None,
    seed: int = 0,
    strict: bool = False,
    max_bytes: int = MAX_BYTES,
    max_iterations: int = MAX_ITERATIONS,
    unchanged: bool = False,
) -> Verification:
    """Take a Model, or anything that `load` takes, through both spellings and run the results.

    `against` names a runtime that must give the same outputs. With `strict`, every step must
    be run. `unchanged` promises that a Model is still as it was read from its file.
    """
    with contextlib.ExitStack() as stack:
        runtime = None if against is None else stack.enter_context(opened(against))
        if runtime:
            runtime.warm_up()
        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        given = isinstance(model, Model)
        original = model if given else storage.load(model, seed=seed, max_bytes=max_bytes)
        # A runtime gets the very file where there is one, so that it also judges our reader.
        is_file = (unchanged or not given) and original.origin.locate is None
        settings: dict[str, Any] = {"max_bytes": max_bytes, "max_iterations": max_iterations}
        if runtime and runtime.runtime.arithmetic:
            settings["arithmetic"] = runtime.runtime.arithmetic
        trial = _Trial(original, original.origin.file if is_file else None, folder, seed, settings)
        steps = list(trial.steps(runtime))
    required = steps if strict else steps[-1:] if runtime else []
    return Verification(original.origin.file, steps, trial.findings, [s.name for s in required])


class _Trial:
    def __init__(
        self, model: Model, file: str | None, folder: str, seed: int, settings: dict[str, Any]
    ) -> None:
        self._model, self._file, self._folder, self._seed = model, file, folder, seed
        self._settings = settings
        self._rebuilt: dict[str, Model] = {}
        # A model that its own format cannot hold is bad input, not a failed round trip.
        storage.model_pieces(model)
        with storage.bulk_work("the check"):
            self.findings = findings_of(model)

    def steps(self, runtime: Isolated | None) -> Iterator[Step]:
        inputs, outputs, why_not = None, None, ""
        try:
            if not self._model.graphs:
                raise ChefError("the model has no graph")
            inputs = seeded_inputs(self._model.graphs[0], self._seed, self._settings["max_bytes"])
            if errors := [finding for finding in self.findings if finding.severity == "error"]:
                raise ChefError(f"the model has errors: {ChefError.of(errors).cause()}")
            outputs = Interpreter(self._model, **self._settings).run(inputs)
        except ChefError as error:
            if any(finding.code in _LIMIT_CODES for finding in error.findings):
                raise
            why_not = "no kernel for " * isinstance(error, UnsupportedError) + error.cause()
        for spelling, name in _SPELLINGS.items():
            yield self._round_trip(spelling, name)
        if inputs is None or outputs is None:
            yield Step("interpreter", "not run", why_not)
        else:
            yield self._run_rebuilt(inputs, outputs)
        if runtime is not None:
            try:
                if inputs is None:
                    raise ChefError("there are no inputs to give it")
                if not self._model.graphs[0].outputs:
                    raise ChefError("the model has no outputs to compare")
                yield Step(runtime.runtime.title, *self._against(runtime, inputs, outputs))
            except ChefError as error:
                yield Step(runtime.runtime.title, "not run", error.cause())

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
        if not self._rebuilt:
            return Step("interpreter", "not run", "no model was rebuilt")
        for spelling, rebuilt in self._rebuilt.items():
            try:
                outputs = Interpreter(rebuilt, **self._settings).run(inputs)
            except ChefError as error:
                return Step("interpreter", "failed", f"after {spelling}: {error.cause()}")
            if how := self._difference(expected, outputs):
                return Step("interpreter", "failed", f"after {spelling}, {how}")
        detail = f"original and rebuilt models give the same {len(expected)} output(s)"
        scope = "; only the first graph and those it calls ran" * (len(self._model.graphs) > 1)
        return Step("interpreter", "passed", f"{detail} on inputs of seed {self._seed}{scope}")

    def _against(
        self, runtime: Isolated, inputs: list[Array], ours: list[Array] | None
    ) -> tuple[Status, str]:
        model = self._model
        reads_it = self._file and runtime.runtime.format in (None, model.format)
        file = self._file if self._file and reads_it else self._saved(model, runtime)
        (theirs,) = runtime.run(file, [Call(inputs)])
        if ours is None:
            # Without kernels of our own, a runtime can still say whether the rebuilt model behaves.
            if not self._rebuilt:
                raise ChefError("no model was rebuilt")
            rebuilt = self._saved([*self._rebuilt.values()][-1], runtime)
            if how := self._difference(theirs, runtime.run(rebuilt, [Call(inputs)])[0]):
                return "failed", f"the rebuilt model's {how}"
            detail = "it gives the same outputs for the original and the rebuilt model"
            return "passed", f"{detail}; our interpreter was not compared"
        allowed = tolerances(model, slack=runtime.runtime.slack)
        if how := self._difference(ours, theirs, allowed):
            return "failed", how + self._first_departure(runtime, inputs)
        widest = EXACT
        for tolerance in allowed:
            widest |= tolerance
        if how := self._difference(ours, theirs):
            return "passed", f"its outputs match ours {widest}; {how}"
        return "passed", "its outputs equal ours"

    def _difference(
        self, expected: list[Array], got: list[Array], allowed: Sequence[Tolerance] = ()
    ) -> str | None:
        graph = self._model.graphs[0]
        for position, (index, *pair) in enumerate(zip(graph.outputs, expected, got, strict=True)):
            if found := mismatch(pair[0], pair[1], allowed[position] if allowed else EXACT):
                return f"output {tensor_name(graph, index)}: {found}"
        return None

    def _first_departure(self, runtime: Isolated, inputs: list[Array]) -> str:
        graph = self._model.graphs[0]
        made = [(p, index) for p, op in enumerate(graph.operators) for index in op.outputs]
        shown = dataclasses.replace(graph, outputs=[index for _, index in made])
        model = dataclasses.replace(self._model, graphs=[shown, *self._model.graphs[1:]])
        try:
            (theirs,) = runtime.run(model, [Call(inputs)])
            ours = Interpreter(model, **self._settings).run(inputs)
        except ChefError:
            return ""
        allowed = tolerances(model, slack=runtime.runtime.slack)
        for (position, index), found in zip(made, map(mismatch, ours, theirs, allowed)):
            if found:
                label, name = graph.operators[position].label, tensor_name(graph, index)
                return f"; first at operator {position}, {label} -> {name}: {found}"
        return ""

    def _saved(self, model: Model, runtime: Isolated) -> str:
        format = runtime.runtime.format or model.format or "tflite"
        path = os.path.join(self._folder, f"for_runtime.{format}")
        storage.save(model, path)
        return path
