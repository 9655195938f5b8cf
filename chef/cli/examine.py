"""The commands that report on files: diff, info and view; and schema."""

import contextlib
import sys

import click

from chef.cli import common
from chef.cli.common import FILE, Command, Loader


@click.command(cls=Command, short_help="Show what differs between two models or recipes.")
@click.argument("first", metavar="FILE", type=FILE)
@click.argument("second", metavar="FILE", type=FILE)
@common.json_option
@common.reads_files
def diff(first: str, second: str, as_json: bool, load: Loader) -> None:
    """Show what differs between two models or recipes, of either format."""
    from chef.reports.diff import diff

    differences = diff(load(first), load(second))
    if as_json:
        common.show_json([difference._asdict() for difference in differences])
    elif differences:
        common.show("\n".join(map(str, differences)))
    sys.exit(1 if differences else 0)


@click.command(cls=Command, short_help="Say what is in a model or recipe.")
@click.argument("file", type=FILE)
@common.json_option
@click.option("--ops", is_flag=True, help="List each operator, with shapes, types and options.")
@click.option("--mermaid", is_flag=True, help="Draw the graphs as a Mermaid flowchart.")
@common.reads_files
def info(file: str, as_json: bool, ops: bool, mermaid: bool, load: Loader) -> None:
    """Say what is in a model, recipe or bundle, what it costs, and whether it runs."""
    if mermaid and (as_json or ops):
        raise click.UsageError(f"give --{'json' if as_json else 'ops'} or --mermaid, not both")
    if mermaid:
        from chef.reports.mermaid import flowchart

        common.show(flowchart(load(file)))
        return
    from chef.reports.summary import facts_of
    from chef.reports.summary_text import as_text

    facts = facts_of(file, load, ops, load.max_bytes)
    if as_json:
        common.show_json(facts)
    else:
        common.show(as_text(facts))


@click.command(cls=Command, short_help="Print the JSON Schema of YAML recipes.")
def schema() -> None:
    """Print the JSON Schema with which editors complete and check YAML recipes."""
    from chef.recipe.json_schema import json_schema

    common.show_json(json_schema())


@click.command(cls=Command, short_help="Open a model or recipe in Netron.")
@click.argument("file", type=FILE)
@click.option("--port", default=0, type=click.IntRange(0, 65535), help="[default: a free one]")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@common.reads_files
def view(file: str, port: int, no_browser: bool, load: Loader) -> None:
    """Open a model or recipe in Netron, served to this machine only, until Ctrl-C."""
    import threading

    from chef.reports.view import serving

    with serving(load(file), port) as address, contextlib.suppress(KeyboardInterrupt):
        common.show(address)
        common.say("Ctrl-C stops the viewer")
        if not no_browser:
            click.launch(address)
        threading.Event().wait()
