"""The fixtures command."""

import contextlib
import os
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

import click

from chef.cli import common
from chef.cli.common import FILE, Command, Loader
from chef.cli.run import arithmetic_option
from chef.cli.verify import against_option
from chef.errors import MOST_SHOWN, printable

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
@click.option("--shard", default="1/1", metavar="I/N", callback=_shard, help="Do one part of N.")
@common.jobs_option
@arithmetic_option
@click.option(
    "--samples", type=click.IntRange(0, 10_000), metavar="N", help="Seeded samples a case."
)
@click.option(
    "--patterns",
    metavar="min,max,ties,ramp,impulse",
    multiple=True,
    callback=_words("min", "max", "ties", "ramp", "impulse"),
    help="Edge patterns to add as samples.",
)
@click.option(
    "--op",
    "types",
    metavar="TYPE",
    multiple=True,
    callback=_words(),
    help="Only such layers of MODEL.",
)
@common.inputs_option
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
    **sampling: Any,
) -> None:
    """Write models, inputs and golden outputs: for each case of SUITE, or each layer of MODEL."""
    from chef.fixtures import sources
    from chef.fixtures.folder import make_fixtures
    from chef.recipe.cooking.reader import Cooking
    from chef.runtimes.catalog import opened

    chosen = {name: value for name, value in sampling.items() if value not in (None, [])}
    if (
        click.get_current_context().get_parameter_source("seed")
        != click.core.ParameterSource.DEFAULT
    ):
        chosen["seed"] = load.seed
    if os.path.isdir(source):
        raise click.UsageError(f"{printable(source)} is a folder; give a suite or a model")
    cooking = Cooking(0, load.keywords["data_dirs"], load.max_bytes)
    with opened(against) if against else contextlib.nullcontext() as runtime:
        arithmetic = runtime.runtime.arithmetic if runtime else None
        defaults = {"arithmetic": arithmetic} if arithmetic else {}
        try:
            plans, warnings = sources.plans(
                source, cooking, chosen, defaults=defaults, types=types, inputs=inputs, load=load
            )
        except sources.UsageError as error:
            raise click.UsageError(str(error)) from None
        for finding in warnings:
            common.say(finding)
        result = make_fixtures(
            plans,
            output,
            emit=emit or None,
            check=check,
            against=runtime,
            shard=shard,
            jobs=jobs,
            progress=lambda outcomes, count: common.progress(outcomes, count, "cases"),
        )
    for name, reason in result.skipped:
        common.say(printable(f"skipped {name}: {reason}"))
    for name, warning in result.warnings[:MOST_SHOWN]:
        common.say(printable(f"warning: {name}: {warning}"))
    if len(result.warnings) > MOST_SHOWN:
        common.say(f"and {len(result.warnings) - MOST_SHOWN} more warnings")
    if result.differences:
        common.show("\n".join(map(printable, result.differences)))
        common.say(f"{printable(output)} is stale or damaged; run again without --check")
        sys.exit(1)
    notes = [f"{result.cases} case(s) {'up to date' if check else 'written'}"]
    notes += [f"{len(result.skipped)} skipped"] * bool(result.skipped)
    if runtime:
        notes.append(printable(f"{runtime.runtime.title} agrees with every golden"))
    common.say(", ".join(notes))
