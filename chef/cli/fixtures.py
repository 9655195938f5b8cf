"""The fixtures command."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from chef.cli import common
from chef.cli.common import FILE, Command, Loader
from chef.cli.runtime_options import arithmetic_option
from chef.cli.verify import against_option
from chef.errors import MOST_SHOWN, ChefError, printable

if TYPE_CHECKING:
    from chef.fixtures.folder import Result
    from chef.fixtures.sources import Plans
    from chef.runtimes.isolation import Isolated

_Callback = Callable[[click.Context, click.Parameter, Sequence[str]], list[str]]


def _words(*choices: str) -> _Callback:
    def split(_: click.Context, __: click.Parameter, given: Sequence[str]) -> list[str]:
        words = [word.strip() for text in given for word in text.split(",")]
        if choices and not set(words) <= set(choices):
            raise click.BadParameter(f"choose from {', '.join(choices)}")
        return list(dict.fromkeys(words))

    return split


def _shard(_: click.Context, __: click.Parameter, text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise click.BadParameter("give I/N, with I from 1 to N")
    return int(found[1]), int(found[2])


shard_option = click.option(
    "--shard", default="1/1", metavar="I/N", callback=_shard, help="Do one part of N."
)
samples_option = click.option(
    "--samples", type=click.IntRange(0, 10_000), metavar="N", help="Seeded samples a case."
)
patterns_option = click.option(
    "--patterns",
    metavar="min,max,ties,ramp,impulse",
    multiple=True,
    callback=_words("min", "max", "ties", "ramp", "impulse"),
    help="Edge patterns to add as samples.",
)
allow_option = click.option(
    "--allow",
    metavar="CODE",
    multiple=True,
    callback=_words(),
    help="Keep models that the runtime refuses with this finding.",
)
op_option = click.option(
    "--op",
    "types",
    metavar="TYPE",
    multiple=True,
    callback=_words(),
    help="Only such layers of MODEL.",
)


def chosen_plans(
    source: str,
    load: Loader,
    runtime: Isolated | None,
    types: Sequence[str],
    inputs: Sequence[str],
    settings: dict[str, Any],
) -> Plans:
    """The cases that the options choose. The `settings` that are given replace a suite's."""
    from chef.fixtures import sources
    from chef.fixtures.settings import overriding
    from chef.recipe.cooking.reader import Cooking

    chosen = {name: value for name, value in settings.items() if value not in (None, [])}
    seed_source = click.get_current_context().get_parameter_source("seed")
    chosen |= {} if seed_source == click.core.ParameterSource.DEFAULT else {"seed": load.seed}
    try:
        overrides = overriding(chosen)
    except ChefError as error:
        raise click.UsageError(f"--{error}") from None
    arithmetic = runtime.runtime.arithmetic if runtime else None
    defaults = {"arithmetic": arithmetic} if arithmetic else {}
    cooking = Cooking(0, load.keywords["data_dirs"], load.max_bytes)
    try:
        plans = sources.plans(
            source, cooking, overrides, defaults=defaults, types=types, inputs=inputs, load=load
        )
    except sources.UsageError as error:
        raise click.UsageError(str(error)) from None
    for finding in plans.warnings:
        common.say(finding)
    return plans


@click.command(cls=Command, variadic=["-i", "--input"], short_help="Make test fixtures for CI.")
@click.argument("source", metavar="SUITE|MODEL", type=FILE)
@click.option("-o", "--output", metavar="DIR", required=True, type=FILE, help="The folder.")
@click.option(
    "--emit",
    metavar="npy,bin,c,h5",
    multiple=True,
    callback=_words("npy", "bin", "c", "h5"),
    help="Forms of the data; npy is always written.",
)
@click.option("--check", is_flag=True, help="Write nothing; fail if DIR is stale or damaged.")
@against_option
@arithmetic_option
@allow_option
@shard_option
@common.jobs_option
@samples_option
@click.option(
    "--steps",
    metavar="N",
    help="Calls of each signature in a sample.  [default: 3 for a model with state, else 1]",
)
@patterns_option
@op_option
@click.option(
    "-i",
    "--input",
    "inputs",
    metavar="IN.npz|IN.npy...",
    multiple=True,
    type=FILE,
    help="Samples for MODEL: each one .npz, or an .npy for each input.  [default: seeded values]",
)
@common.reads_files
def fixtures(
    source: str,
    output: str,
    emit: list[str],
    check: bool,
    against: str | None,
    shard: tuple[int, int],
    jobs: int | None,
    types: list[str],
    inputs: tuple[str, ...],
    load: Loader,
    **settings: Any,
) -> None:
    """Write models, inputs and golden outputs: for each case of SUITE, or each layer of MODEL.

    SUITE is a file, or one of builtin:pools, int8, int16, float, operators and graphs.
    """
    from chef.fixtures.folder import make_fixtures
    from chef.runtimes.catalog import opened

    if os.path.isdir(source):
        raise click.UsageError(f"{printable(source)} is a folder; give a suite or a model")
    with opened(against) if against else contextlib.nullcontext() as runtime:
        if runtime:
            runtime.warm_up()
        result = make_fixtures(
            chosen_plans(source, load, runtime, types, inputs, settings).cases,
            output,
            emit=emit or None,
            check=check,
            against=runtime,
            shard=shard,
            jobs=jobs,
            progress=lambda outcomes, count: common.progress(outcomes, count, "cases"),
        )
    _list("skipped", result.skipped, f"skipped cases, which {printable(output)}'s manifest lists")
    _list("warning:", result.warnings, "warnings")
    _list("not confirmed:", result.unconfirmed, "cases that are not confirmed")
    if result.differences:
        common.show("\n".join(map(printable, result.differences)))
        common.say(f"{printable(output)} is stale or damaged; run again without --check")
        sys.exit(1)
    common.say(_summary(result, check, runtime))


def _list(opening: str, remarks: Sequence[tuple[str, str]], rest: str) -> None:
    for name, remark in remarks[:MOST_SHOWN]:
        common.say(printable(f"{opening} {name}: {remark}"))
    if len(remarks) > MOST_SHOWN:
        common.say(f"and {len(remarks) - MOST_SHOWN} more {rest}")


def _summary(result: Result, check: bool, runtime: Isolated | None) -> str:
    notes = [f"{result.cases} case(s) {'up to date' if check else 'written'}"]
    notes += [f"{len(result.skipped)} skipped"] * bool(result.skipped)
    if runtime:
        confirmed = result.cases - len(result.unconfirmed)
        extent = f" of {confirmed} of them" * bool(result.unconfirmed)
        notes.append(printable(f"{runtime.runtime.title} agrees with every golden{extent}"))
    return ", ".join(notes)
