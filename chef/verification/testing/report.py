"""The results of a test run, for people and for programs."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from chef.errors import MOST_SHOWN, printable
from chef.verification.testing.trial import Result

Commands = Callable[[Result], Mapping[str, str]]
"""What to type next for a failed case, by what each does."""

_COUNTED = ("passed", "failed", "crashed", "unsupported")
_MOST_AXES = 12


@dataclass
class Report:
    """True if something passed, and every failure is a known one.

    `skipped` are the cases for which there is no right result.
    """

    runtime: str
    cases: list[Result]
    skipped: list[Result]

    def __bool__(self) -> bool:
        return not self.new_failures and any(case.status == "passed" for case in self.cases)

    def __str__(self) -> str:
        return self.text()

    @property
    def counts(self) -> dict[str, int]:
        found = Counter[str](case.status for case in self.cases)
        return {status: found[status] for status in _COUNTED}

    @property
    def new_failures(self) -> list[Result]:
        return [case for case in self.cases if case.is_failure and not case.known]

    def to_json(self) -> dict[str, Any]:
        return {
            "runtime": self.runtime,
            "ok": bool(self),
            "counts": self.counts,
            "cases": [case.to_json() for case in self.cases],
            "skipped": [{"name": case.name, "reason": case.detail} for case in self.skipped],
        }

    def text(self, commands: Commands | None = None) -> str:
        lines = [*self._failures(commands), *self._remarks(), self._totals()]
        return "\n".join(map(printable, lines))

    def _failures(self, commands: Commands | None) -> Iterator[str]:
        groups: defaultdict[tuple[str | None, str], list[Result]] = defaultdict(list)
        for case in self.new_failures:
            groups[case.operator, case.status].append(case)
        passed: defaultdict[str | None, list[Result]] = defaultdict(list)
        for case in self.cases:
            if case.status == "passed":
                passed[case.operator].append(case)
        ordered = sorted(groups.items(), key=lambda group: -len(group[1]))
        for (operator, status), cases in ordered:
            yield f"{operator or 'several operators'}: {len(cases):,} {status}"
            if shared := _telling_axes(cases, passed[operator]):
                yield f"  {'all have' if len(cases) > 1 else 'it has'}: {shared}"
            worst = max(cases, key=_severity)
            yield f"  {'worst' if worst.mismatch else 'first'}: {worst.name}"
            yield f"    {worst.detail}"
            for purpose, command in commands(worst).items() if commands else ():
                yield f"  {purpose}: {command}"
            yield ""

    def _remarks(self) -> Iterator[str]:
        refused = [case for case in self.cases if case.status == "unsupported"]
        for word, cases in (("unsupported", refused), ("skipped", self.skipped)):
            reasons = _by_reason(cases)
            for first, *others in reasons[: MOST_SHOWN // 4]:
                yield f"{word}, {1 + len(others):,} such as {first.name}: {first.detail}"
            if rest := sum(map(len, reasons[MOST_SHOWN // 4 :])):
                yield f"{word}, {rest:,} for other reasons, which --json lists"
        if partial := [case for case in self.cases if case.status == "passed" and case.detail]:
            first = partial[0]
            yield f"passed in part, {len(partial):,} such as {first.name}: {first.detail}"
        mended = [case.name for case in self.cases if case.known and case.status == "passed"]
        if mended:
            listed = ", ".join(mended[:MOST_SHOWN]) + ", ..." * (len(mended) > MOST_SHOWN)
            yield f"listed as known failures, but passed: {listed}"

    def _totals(self) -> str:
        parts = [f"{count:,} {status}" for status, count in self.counts.items() if count]
        known = sum(case.known and case.is_failure for case in self.cases)
        notes = [f"{known:,} known"] * bool(known)
        notes += ["nothing passed"] * (not self.counts["passed"])
        totals = f"{self.runtime}: {', '.join(parts) or 'no cases'}"
        return f"{totals} ({'; '.join(notes)})" if notes else totals


def _severity(case: Result) -> float:
    if case.mismatch is None:
        return 0
    return case.mismatch.distance if case.mismatch.kind == "values" else math.inf


def _by_reason(cases: Sequence[Result]) -> list[list[Result]]:
    """The commonest first. Numbers do not make a reason another."""
    groups = defaultdict(list)
    for case in cases:
        groups["".join(filter(str.isalpha, case.detail))].append(case)
    return sorted(groups.values(), key=len, reverse=True)


def _telling_axes(failed: Sequence[Result], passed: Sequence[Result]) -> str:
    """The axis values that all the failures have, unless all like cases that passed do too."""
    shared = dict(_axes(failed[0].params))
    for case in failed[1:]:
        own = dict(_axes(case.params))
        shared = {axis: value for axis, value in shared.items() if own.get(axis) == value}
    others = [dict(_axes(case.params)) for case in passed] if shared else []
    telling = [
        f"{axis}={value}"
        for axis, value in shared.items()
        if not others or any(own.get(axis) != value for own in others)
    ]
    return ", ".join(telling[:_MOST_AXES])


def _axes(params: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in params.items():
        if isinstance(value, dict):
            yield from _axes(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value if isinstance(value, str) else json.dumps(value)
