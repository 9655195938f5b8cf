"""The verify command."""

import contextlib
import sys

import click

from chef.cli import common
from chef.cli.common import Command, Loader
from chef.errors import ChefError

against_option = click.option(
    "--against", type=click.Choice(["litert"]), help="Compare with LiteRT's reference kernels."
)


@click.command(cls=Command, short_help="Prove that models survive the trip through a recipe.")
@common.files_argument
@against_option
@common.json_option
@common.reads_files
def verify(files: tuple[str, ...], against: str | None, as_json: bool, load: Loader) -> None:
    """Reverse and cook each file in both spellings, compare the structure, then run the models."""
    from chef.runtimes.litert import Litert
    from chef.verification.verify import Step, Verification, verify

    reports = []
    with contextlib.closing(Litert()) if against else contextlib.nullcontext() as litert:
        for file in common.progress(files, len(files) * as_json, "verifying"):
            try:
                report = verify(load(file), against=litert, seed=load.seed, unchanged=True)
            except ChefError as error:
                common.complain(error)
                report = Verification(file, [Step("reading", "failed", str(error))])
            else:
                if not as_json:
                    common.show(report)
            reports.append(report)
    if as_json:
        common.show_json([report.to_json() for report in reports])
    sys.exit(0 if all(reports) else 1)
