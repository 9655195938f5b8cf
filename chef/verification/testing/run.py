"""The library call."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from chef import files
from chef.errors import ChefError, printable
from chef.fixtures import sources
from chef.fixtures.case import Case, CasePlan, Step, shard_of
from chef.fixtures.settings import overriding
from chef.model import Model
from chef.parallel import mapped
from chef.runtimes.catalog import Choice
from chef.runtimes.isolation import Isolated
from chef.verification.rig import Reference, Rig, Terms, rigged
from chef.verification.testing.names import Names, chosen
from chef.verification.testing.report import Report
from chef.verification.testing.trial import Result, tried

TIME_LIMIT = 60.0

Progress = Callable[[Iterable[Result], int], Iterable[Result]]


def test(
    source: files.StrPath | Model,
    on: Choice,
    *,
    cases: Sequence[str] = (),
    known: files.StrPath | Sequence[str] = (),
    shard: tuple[int, int] = (1, 1),
    jobs: int | None = None,
    timeout: float | None = None,
    steps: int | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    **settings: Any,
) -> Report:
    """Run a suite, `builtin:NAME`, a fixture folder or a model's layers on a runtime.

    `cases` are names or patterns of those to run. `known` are those that may fail, or a file that
    lists them. `steps`, `atol` and `rtol` replace the tolerances. The `settings` replace a suite's
    own: `seed`, `samples`, `patterns`, `arithmetic` and `allow`.
    """
    timeout = timeout if timeout is not None or isinstance(on, Isolated) else TIME_LIMIT
    listed = Names.read(known) if isinstance(known, str | os.PathLike) else Names(known)
    with rigged(on, Reference(), Terms(steps, atol, rtol), timeout) as rig:
        arithmetic = rig.runtime.runtime.arithmetic
        defaults = {"arithmetic": arithmetic} if arithmetic else {}
        plans = sources.plans(source, overrides=overriding(settings), defaults=defaults).cases
        wanted = chosen(plans, [cases] if isinstance(cases, str) else cases)
        return tested(wanted, rig, listed, shard, jobs)


# For whoever imports it into a module of tests.
setattr(test, "__test__", False)  # noqa: B010


def tested(
    plans: Sequence[CasePlan],
    rig: Rig,
    known: Names,
    shard: tuple[int, int] = (1, 1),
    jobs: int | None = None,
    progress: Progress = lambda results, _: results,
) -> Report:
    own, runtime = shard_of(plans, shard), rig.runtime.runtime
    jobs = jobs or (None if runtime.runs_in_parallel else 1)
    report = Report(runtime.title, [], [])
    with contextlib.closing(mapped(functools.partial(tried, rig), own, jobs)) as results:
        for result in progress(results, len(own)):
            side = report.skipped if result.status == "skipped" else report.cases
            side.append(result._replace(known=True) if result.name in known else result)
    return report


def first_failure(plans: Sequence[CasePlan], rig: Rig) -> tuple[Case, Sequence[Step]]:
    """A case and the steps of its failing sample. A case that is alone may be a refused one."""
    for plan in plans:
        result = tried(rig, plan)
        if result.sample and (result.is_failure or len(plans) == 1):
            case = plan.build()
            return case, case.sample(result.sample).steps
    title = printable(rig.runtime.runtime.title)
    raise ChefError(f"no case fails on {title}, so there is nothing to reduce")
