"""The check command."""

import sys

import click

from chef.cli import common
from chef.cli.common import Command, Loader
from chef.cli.run import ARITHMETIC
from chef.errors import ChefError, Finding


@click.command(cls=Command, short_help="Find mistakes in recipes and models.")
@common.files_argument
@click.option(
    "--for",
    "arithmetic",
    type=ARITHMETIC,
    help="Whose rules to check by.  [default: litert; circle for a Circle model]",
)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@common.json_option
@common.reads_files
def check(
    files: tuple[str, ...], arithmetic: str | None, strict: bool, as_json: bool, load: Loader
) -> None:
    """Find mistakes in recipes and models. Errors fail the check; warnings do not."""
    from chef.reports.check import check

    findings: list[Finding] = []
    for file in files:
        try:
            found = check(load(file), arithmetic)
        except ChefError as error:
            found = list(error.findings) or [Finding("error", "unreadable", str(error))]
            if not as_json:
                common.complain(error)
        else:
            if found and not as_json:
                common.show("\n".join(map(str, found)))
        findings += (finding._replace(file=finding.file or file) for finding in found)
    if as_json:
        common.show_json([finding.to_json() for finding in findings])
    sys.exit(1 if any(strict or finding.severity == "error" for finding in findings) else 0)
