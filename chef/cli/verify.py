"""The verify command."""

import contextlib
import sys
from typing import Any

import click

from chef.cli import common
from chef.cli.common import Command, Loader
from chef.cli.run import iterations_option
from chef.cli.runtime_options import RUNTIMES, arithmetic_option, timeout_option
from chef.errors import ChefError

against_option = click.option(
    "--against", metavar="RUNTIME", help=f"Compare with a runtime: {RUNTIMES}."
)


@click.command(cls=Command, short_help="Prove that models survive the trip through a recipe.")
@common.files_argument
@against_option
@click.option("--strict", is_flag=True, help="Fail if any step could not be run.")
@arithmetic_option
@timeout_option("300")
@iterations_option
@common.json_option
@common.reads_files
def verify(
    files: tuple[str, ...],
    against: str | None,
    timeout: float | None,
    as_json: bool,
    load: Loader,
    **choices: Any,
) -> None:
    """Reverse and cook each file in both spellings, compare the structure, then run the models."""
    from chef.runtimes.catalog import open_runtime
    from chef.verification.verify import Step, Verification, verify

    reports = []
    with contextlib.nullcontext() if against is None else open_runtime(against, timeout) as runtime:
        for file in common.progress(files, len(files) * as_json, "verifying"):
            try:
                report = verify(
                    load(file),
                    against=runtime,
                    seed=load.seed,
                    max_bytes=load.max_bytes,
                    unchanged=True,
                    **choices,
                )
            except ChefError as error:
                common.complain(error)
                report = Verification(file, [Step("reading", "failed", str(error))])
            else:
                if not as_json:
                    if report.findings:
                        common.say(ChefError.of(report.findings))
                    common.show(report)
            reports.append(report)
    if as_json:
        common.show_json([report.to_json() for report in reports])
    sys.exit(0 if all(reports) else 1)
