"""Prove that a model survives the trip through its recipe, in structure and in behaviour."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from chef import files, storage
from chef.analysis.validator import findings_of
from chef.errors import ChefError, Finding, LimitError, printable
from chef.fixtures.case_folder import digest
from chef.fixtures.steps import STEPS, entries
from chef.limits import MAX_BYTES, MAX_ITERATIONS
from chef.model import Model
from chef.model.bulk import bulk_work
from chef.reports.diff import diff
from chef.runtimes.catalog import Choice, opened
from chef.runtimes.protocol import StartError
from chef.verification.rig import Reference, Rig
from chef.verification.second_opinion import SecondOpinion
from chef.verification.seeded_runs import SeededRuns
from chef.verification.verdict import first_difference

Status = Literal["passed", "failed", "not run"]
_SPELLINGS = {"protobuf text": "model.recipe", "YAML": "model.yaml"}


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
    against: Choice | None = None,
    seed: int = 0,
    strict: bool = False,
    arithmetic: str | None = None,
    timeout: float | None = None,
    max_bytes: int = MAX_BYTES,
    max_iterations: int = MAX_ITERATIONS,
    unchanged: bool = False,
) -> Verification:
    """Take a Model, or anything that `load` takes, through both spellings and run the results.

    `against` is a runtime that must give the same outputs. With `strict`, every step must be
    run. `unchanged` promises that a Model is still as it was read from its file.
    """
    with contextlib.ExitStack() as stack:
        runtime = None if against is None else stack.enter_context(opened(against, timeout))
        if runtime:
            runtime.warm_up()
            arithmetic = arithmetic or runtime.runtime.arithmetic
        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        stack.enter_context(bulk_work("the model"))
        given = isinstance(model, Model)
        original = (
            model if given else storage.load(model, mapped=True, seed=seed, max_bytes=max_bytes)
        )
        # A runtime gets the very file where there is one, so that it also judges our reader.
        file = original.origin.model_file if unchanged or not given else None
        reference = Reference(arithmetic, seed, max_bytes, max_iterations)
        trial = _Trial(original, file, folder, reference)
        steps = list(trial.steps(Rig(runtime, reference) if runtime else None))
        required = steps if strict else steps[-1:] if runtime else []
        report = Verification(
            original.origin.file, steps, trial.findings, [step.name for step in required]
        )
        del original, trial  # or the collector, once it is on again, would go through them
    return report


class _Trial:
    def __init__(self, model: Model, file: str | None, folder: str, reference: Reference) -> None:
        self._model, self._file, self._folder, self._reference = model, file, folder, reference
        # Files by digest, as read and with their differences. Both spellings should give the
        # same file, and often give the original one.
        self._known: dict[str, tuple[Model, Sequence[object]]] = {}
        if file is None:
            # A model that its own format cannot hold is bad input, not a failed round trip.
            storage.model_pieces(model)
        else:
            with files.mapping():
                self._known[digest([files.read(file)])] = model, []
        self._rebuilt: dict[str, Model] = {}
        self.findings = findings_of(model, reference.arithmetic)
        self._runs = SeededRuns(model, reference, self.findings)

    def steps(self, rig: Rig | None) -> Iterator[Step]:
        for spelling, name in _SPELLINGS.items():
            yield self._round_trip(spelling, name)
        yield Step("interpreter", *self._run_rebuilt())
        if rig is not None:
            rebuilt = next(reversed(self._rebuilt.values()), None)
            second = SecondOpinion(rig, self._runs, rebuilt, self._file, self._folder)
            try:
                is_used, (agrees, detail) = rig.runtime.is_used, second.verdict()
                if is_used and not agrees:  # an earlier model may have damaged the process
                    rig.runtime.restart()
                    agrees, detail = second.verdict()
            except (LimitError, StartError):
                raise
            except ChefError as error:
                yield Step(rig.runtime.runtime.title, "not run", error.cause())
            else:
                yield Step(rig.runtime.runtime.title, "passed" if agrees else "failed", detail)

    def _round_trip(self, spelling: str, name: str) -> Step:
        recipe = os.path.join(self._folder, name)
        storage.save(self._model, recipe)
        try:
            pieces = storage.model_pieces(storage.load(recipe, max_bytes=1 << 62, mapped=True))
            if (key := digest(pieces)) not in self._known:
                cooked = f"{recipe}.{self._model.format or 'tflite'}"
                files.write({cooked: pieces})
                rebuilt = storage.load(cooked, mapped=True)
                self._known[key] = rebuilt, diff(self._model, rebuilt)
        except ChefError as error:
            return Step(spelling, "failed", f"its recipe does not cook: {error.cause()}")
        self._rebuilt[spelling], found = self._known[key]
        if found:
            more = f" (and {len(found) - 1} more)" if len(found) > 1 else ""
            return Step(spelling, "failed", f"the rebuilt model differs: {found[0]}{more}")
        if self._rebuilt[spelling] is self._model:
            return Step(spelling, "passed", "reversed and cooked to the very same bytes")
        return Step(spelling, "passed", "reversed, cooked and read back; structure and data match")

    def _run_rebuilt(self) -> tuple[Status, str]:
        model, calls = self._model, self._runs.runnable
        seen = [model]
        for spelling, rebuilt in self._rebuilt.items() if calls else ():
            if any(rebuilt is other for other in seen):
                continue
            seen.append(rebuilt)
            try:
                outputs = self._reference.outputs(rebuilt, calls)
            except ChefError as error:
                return "failed", f"after {spelling}: {error.cause()}"
            if difference := first_difference(model, calls, self._runs.outputs, outputs):
                return "failed", f"after {spelling}, {difference}"
        if excuses := self._runs.excuses():
            return "not run", excuses
        if not self._rebuilt:
            return "not run", "no model was rebuilt"
        count = sum(len(model.graphs[number].outputs) for number in entries(model))
        subject = "original and rebuilt models give the same" if seen[1:] else "the model gives its"
        detail = f"{subject} {count} output(s)"
        graphs = len(entries(model))
        detail += f" of {graphs} signatures" * (graphs > 1)
        detail += f" over {STEPS} steps" * (len(calls) > graphs)
        return "passed", f"{detail} on inputs of seed {self._reference.seed}"
