"""The reduce command."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from chef.cli import common, runtime_options
from chef.cli import fixtures as case_options
from chef.cli.common import FILE, Command, Loader
from chef.cli.test import case_option
from chef.errors import printable

if TYPE_CHECKING:
    from chef.verification.reducing.reduce import Reduction

_CASE_SECONDS = 10
_CLEAR_LINE = "\r\033[K"


@click.command(
    cls=Command, variadic=["-i", "--input"], short_help="Shrink a failing model to a bug report."
)
@click.argument("file", metavar="FILE|SUITE", type=FILE)
@common.model_or_recipe_option
@runtime_options.on_option()
@click.option(
    "--while",
    "while_",
    metavar="COMMAND",
    help="In place of --on: a command that ends with status 0 while the fault is there.",
)
@runtime_options.search_options
@case_option
@case_options.allow_option
@case_options.samples_option
@case_options.patterns_option
@case_options.op_option
@common.reads_files
def reduce(file: str, output: str, load: Loader, **choices: Any) -> None:
    """Shrink FILE for as long as it fails in the same way: operators, sizes, options, values.

    The inputs that show the fault are written beside the output, to NAME.inputs.npz. Both files
    always hold the best so far, so the command can be interrupted. Of a SUITE or a fixture folder,
    the first case that fails is taken, with the options of `test`.
    """
    if (choices["on"] is None) == (choices["while_"] is None):
        raise click.UsageError("give either --on or --while")
    from chef import files
    from chef.verification.reducing.reduce import inputs_path, reduce

    is_stream, is_live = files.is_stream(output), common.is_terminal(sys.stderr)
    inputs_file = "" if is_stream else inputs_path(output)
    kept: list[str] = []

    def write(best: Reduction) -> None:
        common.write_files(best.contents(output, inputs_file))
        beside = f", with {inputs_file}" if best.inputs and inputs_file else ""
        kept[:] = [printable(f"{output}{beside}: {best}")]

    def keep(best: Reduction) -> None:
        if not is_stream:
            write(best)
        if is_live:
            click.echo(f"{_CLEAR_LINE}{best}", err=True, nl=False)

    with _arguments(file, load, choices) as arguments:
        try:
            best = reduce(seed=load.seed, max_bytes=load.max_bytes, progress=keep, **arguments)
        except KeyboardInterrupt:
            for line in kept:
                common.say(f"\nthe best so far is {line}")
            raise
        finally:
            if is_live:
                click.echo(_CLEAR_LINE, err=True, nl=False)
    write(best)
    common.say(kept[0])
    if best.detail:
        common.say(printable(best.detail))


@contextlib.contextmanager
def _arguments(file: str, load: Loader, choices: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """For the library call. With a suite, the runtime that found the case stays open for it."""
    from chef.fixtures import ready
    from chef.fixtures.sources import is_suite

    cases, types = choices.pop("cases"), choices.pop("types")
    settings = {name: choices.pop(name) for name in ("allow", "samples", "patterns")}
    if not (cases or os.path.isdir(path := ready.located(file)) or is_suite(path)):
        if types or any(settings.values()):
            raise click.UsageError("--op, --allow, --samples and --patterns need a suite or --case")
        yield choices | {"model": load(file)}
        return
    if choices["on"] is None:
        raise click.UsageError("a suite's failing case is found with --on, not --while")
    from chef.verification.rig import Reference, Terms, rigged
    from chef.verification.testing.names import chosen
    from chef.verification.testing.run import first_failure

    terms = Terms(choices["steps"], choices["atol"], choices["rtol"])
    settings["arithmetic"] = choices["arithmetic"]
    with rigged(choices["on"], Reference(), terms, choices["timeout"] or _CASE_SECONDS) as rig:
        plans = case_options.chosen_plans(
            file, load, rig.runtime, types, choices["inputs"], settings
        )
        case, steps = first_failure(chosen(plans.cases, cases), rig)
        common.say(printable(f"reducing {case.name}"))
        start = {"model": case.model, "on": rig.runtime, "arithmetic": case.arithmetic.name}
        is_single = len({step.graph for step in steps}) == 1
        first = {"inputs": steps[0].inputs, "signature": steps[0].signature}
        yield choices | start | (first if is_single else {"inputs": None})
