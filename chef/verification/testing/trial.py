"""One case on a runtime. This runs in any process."""

import dataclasses
import functools
import time
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from chef.errors import ChefError
from chef.fixtures.case import Case, CasePlan, Sample, Step
from chef.fixtures.confirm import followed
from chef.kernels.numerics.overflow import UndefinedResultError
from chef.ops.support import MISREAD, REFUSALS
from chef.runtimes.agreement import Mismatch, suited
from chef.runtimes.protocol import RuntimeFaultError, StartError
from chef.verification.rig import Rig
from chef.verification.search import Examiner, culprits
from chef.verification.specimen import Parts, Specimen, unless_unrunnable
from chef.verification.verdict import Failure, Results, explained, first_difference

Status = Literal["passed", "failed", "crashed", "unsupported", "skipped"]
"""A hang counts as a crash. A case is skipped if there is no right result to expect of it."""

_NOT_TAKEN = {*REFUSALS, MISREAD}
_OVERFLOW = UndefinedResultError("").code
_STATUSES: dict[str, Status] = {
    "failed": "failed",
    "crashed": "crashed",
    "hung": "crashed",
    "refused": "unsupported",
}


class Result(NamedTuple):
    """`operator` is the one to blame, or the case's only one; several are joined by " + "."""

    name: str
    status: Status
    detail: str
    operator: str | None
    params: dict[str, Any]
    sample: str | None = None
    mismatch: Mismatch | None = None
    seconds: float = 0
    # It is on the user's list of known failures.
    known: bool = False

    @property
    def is_failure(self) -> bool:
        return self.status in ("failed", "crashed")

    def to_json(self) -> dict[str, Any]:
        worst = self.mismatch and self.mismatch.to_json()
        plain = {"mismatch": worst, "seconds": round(self.seconds, 6)}
        return self._asdict() | plain


def tried(rig: Rig, plan: CasePlan) -> Result:
    start = time.perf_counter()
    try:
        result = _result(rig, plan.build())
    except StartError:
        raise
    except ChefError as error:
        codes = {finding.code for finding in error.findings if finding.severity == "error"}
        if codes and codes <= _NOT_TAKEN:
            result = Result(plan.name, "unsupported", error.cause(), None, {})
        elif plan.may_skip or codes == {_OVERFLOW}:
            result = Result(plan.name, "skipped", error.cause(), None, {})
        else:
            raise ChefError(f"case {plan.name}: {error}") from None
    return result._replace(seconds=time.perf_counter() - start)


def _result(rig: Rig, case: Case) -> Result:
    operators = case.model.graphs[0].operators
    alone = operators[0].label if len(operators) == 1 else None
    result = Result(case.name, "passed", "", alone, case.params)
    for sample in case.samples():
        steps = followed(sample, rig.runtime.runtime)
        judge = functools.partial(_failure, rig, case, sample, steps or sample.steps[:1])
        if failure := _repeated(rig, judge):
            result = result._replace(
                status=_STATUSES[failure.kind],
                detail=failure.detail,
                operator=alone or _blamed(rig, case, sample, failure),
                sample=sample.name,
                mismatch=failure.mismatch,
            )
            if failure.kind == "failed" and rig.runtime.is_used:
                # A kernel that writes out of bounds can spoil the results of the cases after it.
                rig.runtime.restart()
            return result
        if len(steps) < len(sample.steps):
            result = result._replace(
                detail=f"it can take {len(steps)} of {len(sample.steps)} steps"
            )
    return result


def _repeated(rig: Rig, judge: Callable[[], Failure | None]) -> Failure | None:
    """A wrong result counts even if a new process does not repeat it, but then says so."""
    is_used, failure = rig.runtime.is_used, judge()
    if not (failure and failure.kind == "failed" and is_used):
        return failure
    rig.runtime.restart()
    hint = "a new process gets it right, so this is chance or left over from an earlier model"
    return judge() or failure._replace(detail=f"{failure.detail}; {hint}")


def _failure(rig: Rig, case: Case, sample: Sample, steps: Sequence[Step]) -> Failure | None:
    model, calls = case.model, [step.call for step in steps]
    source = case.content if rig.runtime.runtime.format in (None, model.format) else model
    try:
        got = rig.run(source, calls, None, label=f"{case.name}/{sample.name}")
    except RuntimeFaultError as fault:
        return Failure.of(fault)
    goldens: Results = [step.outputs for step in steps]
    if first_difference(model, calls, goldens, got) is None:
        return None
    allowed = {
        number: [
            rig.terms.applied(own | suited(rig.slack, tensor))
            for own, tensor in zip(case.tolerances(number), case.ends(number)[1])
        ]
        for number in {call.graph for call in calls}
    }
    difference = first_difference(model, calls, goldens, got, allowed)
    if difference is None:
        return None
    plain, rig = Failure.of_difference(difference), for_case(rig, case)
    if not rig.runtime.runtime.runs_models:
        return plain
    # Our operators can explain a difference only from goldens that are theirs.
    with unless_unrunnable():
        if not first_difference(
            model, calls, goldens, rig.reference.outputs(model, calls), allowed
        ):
            failure = explained(rig, model, calls, got, difference)
            return failure or (plain if rig.terms else None)
    return plain


def _blamed(rig: Rig, case: Case, sample: Sample, failure: Failure) -> str | None:
    if departure := failure.departure:
        return case.model.graphs[departure.graph].operators[departure.position].label
    # Looking for a hang would take as long again for each trial.
    if failure.kind not in ("failed", "crashed") or not rig.runtime.runtime.runs_models:
        return None
    if sample.steps[0].graph:
        return None
    rig = for_case(rig, case)
    parts = Parts(Specimen(case.model, sample.inputs), rig.reference)
    operators = case.model.graphs[0].operators
    return " + ".join(operators[at].label for at in culprits(Examiner(rig), parts, failure)) or None


def for_case(rig: Rig, case: Case) -> Rig:
    reference = dataclasses.replace(rig.reference, arithmetic=case.arithmetic, threads=1)
    return dataclasses.replace(rig, reference=reference)
