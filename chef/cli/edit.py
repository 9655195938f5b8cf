"""The edit command."""

import re
from typing import Any

import click

from chef.cli import common
from chef.cli.common import FILE, Command, Loader
from chef.errors import printable, quoted


def _pairs(_: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in given:
        name, _equals, value = text.rpartition("=")
        if not name or not value:
            raise click.BadParameter(f"give {option.metavar}, not {quoted(text)}")
        if pairs.setdefault(name, value) != value:
            raise click.BadParameter(f"{quoted(name)} is given twice")
    return pairs


def _shapes(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, list[int]]:
    shapes = {}
    for name, text in _pairs(context, option, given).items():
        sizes = [size.strip() for size in re.split("[,xX×]", text.strip("[]() "))]
        if not all(re.fullmatch(r"0*[1-9][0-9]{0,9}", size) for size in sizes):
            raise click.BadParameter(
                f"give sizes of 1 or more, as in 1,96,96,3, not {quoted(text)}"
            )
        shapes[name] = [*map(int, sizes)]
    return shapes


@click.command(cls=Command, short_help="Change a model's batch, input sizes, names or outputs.")
@click.argument("file", type=FILE)
@common.model_or_recipe_option
@click.option("--batch", type=click.IntRange(1), metavar="N", help="Take N samples at once.")
@click.option(
    "--shape",
    metavar="NAME=1,96,96,3",
    multiple=True,
    callback=_shapes,
    help="Give an input other sizes.",
)
@click.option(
    "--rename", metavar="OLD=NEW", multiple=True, callback=_pairs, help="Rename a tensor."
)
@click.option("--add-output", metavar="NAME", multiple=True, help="Make a tensor an output too.")
@click.option(
    "--strip-quantize",
    is_flag=True,
    help="Take and give quantized values: remove the conversions at both ends.",
)
@click.option("--prune", is_flag=True, help="Remove what no output depends on.")
@click.option(
    "--graph",
    type=click.IntRange(0),
    metavar="N",
    help="Edit this graph alone.  [default: every signature's]",
)
@common.reads_files
def edit(file: str, output: str, graph: int | None, load: Loader, **changes: Any) -> None:
    """Change a model, and keep its signatures, metadata and attached files right.

    A tensor is given by its name, its label, a signature's name for it, or as #17. Where a new
    size cannot be followed with certainty, the operator is named and nothing is written.
    """
    from chef import storage
    from chef.transforms.edit import edit

    if not any(changes.values()):
        raise click.UsageError("name a change, such as --batch, --shape or --prune")
    edited = edit(load(file), graph=graph, max_bytes=load.max_bytes, **changes)
    common.write_files(storage.contents(edited, output, None, "file"))
    for finding in edited.origin.findings:
        common.say(f"warning: {printable(finding.message)}")
