"""The options of the commands that run someone else's runtime."""

from collections.abc import Callable
from typing import Any

import click

from chef.cli.common import inputs_option
from chef.cli.run import ARITHMETIC, iterations_option

_Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

RUNTIMES = (
    "litert, litert-optimized, xnnpack, tflm, onert, python:MODULE:FUNCTION, exec:COMMAND or "
    "dumps:FOLDER"
)

arithmetic_option = click.option(
    "--arithmetic", type=ARITHMETIC, help="Whose results to expect.  [default: the runtime's own]"
)


def on_option(required: bool = False) -> _Decorator:
    return click.option("--on", metavar="RUNTIME", required=required, help=f"{RUNTIMES}.")


def timeout_option(default: str) -> _Decorator:
    return click.option(
        "--timeout",
        type=click.FloatRange(0, 1e6, min_open=True),
        metavar="S",
        help=f"Seconds that the runtime may take for a model.  [default: {default}]",
    )


def tolerance_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for flag, type, text in (
        ("--rtol", click.FloatRange(0), "Tolerance for floats, relative to the expected value."),
        ("--atol", click.FloatRange(0), "Absolute tolerance for floats."),
        ("--steps", click.IntRange(0), "Tolerance for integers."),
    ):
        command = click.option(flag, type=type, metavar="N", help=text)(command)
    return command


def search_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """How the commands that search one model for a fault run and judge it."""
    default = "[default: the first that fails; with -i, the first graph]"
    for option in (
        iterations_option,
        timeout_option("10, plus 50 times our own time"),
        tolerance_options,
        arithmetic_option,
        click.option("--signature", metavar="KEY", help=default),
        inputs_option,
    ):
        command = option(command)
    return command
