"""The tflchef command."""

import importlib
import sys

import click

from chef.cli import common

# Each command's module, in the order of the help. Only the one that runs is imported.
_HOMES = {
    "cook": "translate",
    "reverse": "translate",
    "convert": "translate",
    "verify": "verify",
    "run": "run",
    "check": "check",
    "diff": "examine",
    "info": "examine",
    "view": "examine",
    "edit": "edit",
    "extract": "translate",
    "fixtures": "fixtures",
    "test": "test",
    "compare": "compare",
    "reduce": "reduce",
    "schema": "examine",
}


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_HOMES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # For a misspelled name, click looks among all of them for a suggestion.
        for name in [cmd_name] if cmd_name in _HOMES else _HOMES:
            self.add_command(getattr(importlib.import_module(f"chef.cli.{_HOMES[name]}"), name))
        return super().get_command(ctx, cmd_name)


@click.group(
    cls=_Group,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="tflchef")
@click.pass_context
def main(context: click.Context) -> None:
    """TFLite and Circle models as readable recipes, and back.

    With no command, cooks the recipe on standard input to standard output.
    """
    if context.invoked_subcommand is not None:
        return
    if common.is_terminal(sys.stdin):
        common.say(context.get_help())
        sys.exit(2)
    from chef.cli.one import cook_piped

    common.limit_blas_threads(1)
    with common.running():
        cook_piped("tflite")
