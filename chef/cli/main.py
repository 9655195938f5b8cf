"""The tflchef command."""

import sys

import click

from chef.cli import common, examine, one, translate
from chef.cli.check import check
from chef.cli.compare import compare
from chef.cli.edit import edit
from chef.cli.fixtures import fixtures
from chef.cli.reduce import reduce
from chef.cli.run import run
from chef.cli.test import test
from chef.cli.verify import verify


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_Group,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    commands=[
        *(translate.cook, translate.reverse, translate.convert, verify, run),
        *(check, examine.diff, examine.info, examine.view, edit, translate.extract, fixtures),
        *(test, compare, reduce),
        examine.schema,
    ],
)
@click.version_option(package_name="tflchef")
@click.pass_context
def main(context: click.Context) -> None:
    """TFLite and Circle models as readable recipes, and back.

    With no command, cooks the recipe on standard input to standard output.
    """
    if context.invoked_subcommand is not None:
        return
    if sys.stdin.isatty():
        common.say(context.get_help())
        sys.exit(2)
    common.limit_blas_threads(1)
    with common.running():
        one.cook_piped("tflite")
