"""The test command."""

from __future__ import annotations

import os
import shlex
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import click

from chef.cli import common, runtime_options
from chef.cli import fixtures as case_options
from chef.cli.common import FILE, Command, Loader

if TYPE_CHECKING:
    from chef.verification.testing.trial import Result

# The options that say which cases run and where the results go, and not what a case gives.
_OF_THE_RUN = {"cases", "shard", "jobs", "junit", "known", "write_known", "as_json"}
_SECONDS_BETWEEN_LOG_LINES = 15

case_option = click.option(
    "--case", "cases", metavar="NAME", multiple=True, help="Only this case; * and ? match others."
)


@click.command(cls=Command, variadic=["-i", "--input"], short_help="Run test cases on a runtime.")
@click.argument("source", metavar="SUITE|FOLDER|MODEL", type=FILE)
@runtime_options.on_option(required=True)
@case_option
@click.option("--known", type=FILE, metavar="FILE", help="The cases that may fail, one to a line.")
@click.option("--write-known", type=FILE, metavar="FILE", help="List this run's failures there.")
@click.option("--junit", type=FILE, metavar="FILE", help="Write JUnit's XML.")
@common.json_option
@runtime_options.timeout_option("60")
@common.jobs_option
@case_options.shard_option
@runtime_options.tolerance_options
@runtime_options.arithmetic_option
@case_options.allow_option
@case_options.samples_option
@case_options.patterns_option
@case_options.op_option
@common.inputs_option
@common.reads_files
def test(
    source: str,
    on: str,
    cases: tuple[str, ...],
    known: str | None,
    write_known: str | None,
    junit: str | None,
    as_json: bool,
    timeout: float | None,
    jobs: int | None,
    shard: tuple[int, int],
    types: list[str],
    inputs: tuple[str, ...],
    load: Loader,
    **settings: Any,
) -> None:
    """Run a suite, a fixture folder or each layer of a model on a runtime, and judge the outputs.

    SUITE is a file, or one of builtin:pools, int8, int16, float, operators and graphs. The status
    is 1 if a case fails or crashes that is not a known one, or if none passes.
    """
    if junit and write_known and os.path.abspath(junit) == os.path.abspath(write_known):
        raise click.UsageError("--junit and --write-known need a file each")
    from chef.verification.rig import Reference, Terms, rigged
    from chef.verification.testing.names import Names, chosen
    from chef.verification.testing.run import TIME_LIMIT, tested

    terms = Terms(*(settings.pop(name) for name in ("steps", "atol", "rtol")))
    listed = Names(()) if known is None else Names.read(known)
    with rigged(on, Reference(max_bytes=load.max_bytes), terms, timeout or TIME_LIMIT) as rig:
        plans = case_options.chosen_plans(source, load, rig.runtime, types, inputs, settings)
        for path in filter(None, (junit, write_known)):
            common.require_output(path)
        report = tested(chosen(plans.cases, cases), rig, listed, shard, jobs, _progress)
    if as_json:
        common.show_json(report.to_json())
    else:
        can_shrink = rig.runtime.runtime.runs_models
        common.show(report.text(lambda case: _commands(case, can_shrink)))
    contents = {}
    if junit is not None:
        from chef.verification.testing.junit import junit as junit_xml

        contents[junit] = junit_xml(report)
    if write_known is not None:
        lines = (f"{case.name}\n" for case in report.cases if case.is_failure)
        contents[write_known] = "".join(lines).encode()
    common.write_files(contents)
    sys.exit(0 if report else 1)


def _progress(results: Iterable[Result], count: int) -> Iterator[Result]:
    """A bar on a terminal. A log gets a line now and then, so that a long run is seen to live."""
    if common.is_terminal(sys.stderr):
        yield from common.progress(results, count, "cases")
        return
    last, failures = time.monotonic(), 0
    for done, result in enumerate(results, 1):
        failures += result.is_failure
        if time.monotonic() - last > _SECONDS_BETWEEN_LOG_LINES:
            common.say(f"{done:,} of {count:,} cases, {failures:,} failure(s)")
            last = time.monotonic()
        yield result


def _commands(case: Result, can_shrink: bool) -> dict[str, str]:
    context = click.get_current_context()
    words = [context.params["source"], "--case", case.name]
    for option in context.command.params:
        name = str(option.name)
        is_given = context.get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE
        if is_given and isinstance(option, click.Option) and name not in _OF_THE_RUN:
            value = context.params[name]
            for item in value if isinstance(value, list | tuple) else [value]:
                words += [option.opts[-1]] if option.is_flag else [option.opts[-1], str(item)]
    commands = {"repeat": f"tflchef test {shlex.join(words)}"}
    if can_shrink:
        commands["shrink"] = f"tflchef reduce {shlex.join(words)} -o bug.yaml"
    return commands
