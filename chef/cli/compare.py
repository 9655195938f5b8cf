"""The compare command."""

import sys
from typing import Any

import click

from chef.cli import common, runtime_options
from chef.cli.common import FILE, Command, Loader


@click.command(
    cls=Command, variadic=["-i", "--input"], short_help="Find the first layer that differs."
)
@click.argument("file", type=FILE)
@click.argument("other", metavar="[FILE]", required=False, type=FILE)
@runtime_options.on_option()
@runtime_options.search_options
@common.json_option
@common.reads_files
def compare(file: str, other: str | None, as_json: bool, load: Loader, **choices: Any) -> None:
    """Compare FILE on a runtime with our interpreter, or with a second FILE, layer by layer.

    Each operator's own error is told from what it inherited. The status is 1 if one departs.
    """
    if other is None and choices["on"] is None:
        raise click.UsageError("give a second file, or a runtime with --on")
    from chef.verification.comparing.compare import compare

    models = [load(path) for path in (file, other) if path is not None]
    result = compare(*models, seed=load.seed, max_bytes=load.max_bytes, **choices)
    if as_json:
        common.show_json(result.to_json())
    else:
        common.show(result)
    sys.exit(0 if result else 1)
