"""The commands that turn one file into another: cook, reverse, convert and extract."""

import functools
import os
import sys
from typing import Any, NamedTuple

import click

from chef import files
from chef.cli import common
from chef.cli.common import FILE, Command, Loader
from chef.errors import ChefError, printable


class _Order(NamedTuple):
    """What `cook` was asked to do with each recipe."""

    load: Loader
    output: str
    into_folder: bool
    format: str | None
    check: bool
    strict: bool


@click.command(cls=Command, short_help="Turn recipes into models.")
@click.argument("recipes", metavar="RECIPE...", nargs=-1, required=True, type=FILE)
@click.option(
    "-o", "--output", metavar="MODEL|DIR", required=True, type=FILE, help="Where to write."
)
@click.option(
    "--format",
    type=click.Choice(["tflite", "circle"]),
    help="The format, where no extension says.  [default: the recipe's, else tflite]",
)
@common.jobs_option
@click.option("--strict", is_flag=True, help="Write nothing for a recipe with findings.")
@click.option("--no-check", is_flag=True, help="Do not look for findings.")
@common.reads_files
def cook(
    recipes: tuple[str, ...],
    output: str,
    format: str | None,
    jobs: int | None,
    strict: bool,
    no_check: bool,
    load: Loader,
) -> None:
    """Turn recipes into models.

    A recipe is built as it is written, even if that is invalid; what `check` finds is printed.
    """
    from chef.parallel import mapped
    from chef.storage import model_format_of, names_model

    by_extension = None if os.path.isdir(output) else model_format_of(output)
    if strict and no_check:
        raise click.UsageError("--strict needs the check that --no-check skips")
    if format and by_extension not in (None, format):
        raise click.UsageError(f"--format {format} contradicts the extension of {output}")
    common.require_model_name(output)
    if len(recipes) > 1 and (output == "-" or (names_model(output) and not os.path.isdir(output))):
        raise click.UsageError("several recipes need a folder as their output")
    into_folder = len(recipes) > 1 or _names_folder(output)
    if into_folder:
        _require_distinct_names(recipes)
        with files.reporting(output):
            os.makedirs(output, exist_ok=True)
    order = _Order(load, output, into_folder, format or by_extension, not no_check, strict)
    results = mapped(functools.partial(_cook_one, order), recipes, jobs)
    failures = 0
    for messages, cooked in common.progress(results, len(recipes), "cooking"):
        failures += not cooked
        if messages:
            common.say("\n".join(messages))
    if failures:
        if len(recipes) > 1:
            common.say(f"{failures} of {len(recipes)} recipes were not cooked")
        sys.exit(1)


def _names_folder(output: str) -> bool:
    if output == "-" or os.path.exists(output):
        return os.path.isdir(output)
    return not os.path.splitext(output)[1]


def _require_distinct_names(recipes: tuple[str, ...]) -> None:
    first: dict[str, int] = {}
    for position, path in enumerate(recipes):
        if (earlier := first.setdefault(files.stem(path), position)) != position:
            raise ChefError(f"{recipes[earlier]} and {path} would both cook to the same name")


@files.watching()  # a worker process may not have the command's own watcher
def _cook_one(order: _Order, recipe: str) -> tuple[list[str], bool]:
    from chef.model.bulk import bulk_work

    with bulk_work(recipe):
        return _cooked(order, recipe)


def _cooked(order: _Order, recipe: str) -> tuple[list[str], bool]:
    from chef.storage import contents, model_pieces

    messages: list[str] = []
    try:
        model = order.load(recipe)
        if order.check:
            from chef.reports.check import check

            messages += map(str, check(model))
        if messages and order.strict:
            return messages, False
        format, path = order.format or model.format or "tflite", order.output
        if order.into_folder:
            path = os.path.join(path, f"{files.stem(recipe)}.{format}")
        if path == "-":
            common.write_out(model_pieces(model, format))
        else:
            common.write_files(contents(model, path, format, "file"))
        if not order.into_folder:
            common.abandon(model)
    except ChefError as error:
        return [*messages, common.error_text(error)], False
    return messages, True


@click.command(cls=Command, short_help="Turn a model into a recipe, losing nothing.")
@click.argument("model", type=FILE)
@click.option(
    "-o",
    "--output",
    metavar="RECIPE",
    type=FILE,
    help="Where to write: YAML for .yaml and .yml, binary for .binpb, else protobuf text.  "
    "[default: standard output]",
)
@click.option(
    "--weights",
    type=click.Choice(["file", "inline", "random", "digest"]),
    help="Large constants go to RECIPE.npz, stand inline, give way to random fillers, or are "
    "shown as digests that cannot be cooked.  [default: file; inline on standard output]",
)
@click.option(
    "--names",
    type=click.Choice(["short", "full"]),
    default="short",
    show_default=True,
    help="Refer to tensors with long names by a short label, or by the whole name.",
)
@click.option("--auto-shapes", is_flag=True, help="Leave out the shapes that inference gives back.")
@click.option(
    "--dialect",
    type=click.Choice(["one"]),
    help="Write only what ONE's own cookers read, and list what that leaves out.",
)
@click.option("--yaml", "as_yaml", is_flag=True, help="Print YAML on standard output.")
@common.reads_files
def reverse(
    model: str, output: str | None, weights: str | None, as_yaml: bool, load: Loader, **style: Any
) -> None:
    """Turn a model into a recipe, losing nothing."""
    from chef import storage

    output = None if output == "-" else output
    spelling = storage.spelling_of(output) if output else "yaml" if as_yaml else "text"
    if output is None and weights == "file":
        raise click.UsageError("--weights file needs -o, for the weights to lie beside the recipe")
    if output and storage.names_model(output):
        raise click.UsageError("reverse writes recipes; convert writes models")
    if as_yaml and spelling != "yaml":
        raise click.UsageError("a YAML recipe needs the extension .yaml or .yml")
    if style["dialect"] and spelling != "text":
        raise click.UsageError("ONE reads only protobuf text, as in a .recipe file")
    if style["dialect"] and (style["auto_shapes"] or weights in ("file", "digest")):
        raise click.UsageError("ONE needs every shape and every value written out")
    if weights == "file" and spelling == "binary":
        raise click.UsageError("a .binpb recipe holds its weights itself")
    loaded = load(model)
    if output is None:
        text = storage.to_recipe(loaded, spelling, weights=weights or "inline", tell=_tell, **style)
        common.write_out(text.encode())
    else:
        common.write_files(
            storage.contents(loaded, output, None, weights or "file", _tell, **style)
        )
        if weights == "random":
            _warn_of_real_weights(output)


def _tell(note: str) -> None:
    common.say(printable(note))


def _warn_of_real_weights(recipe: str) -> None:
    import glob

    from chef.storage.weights_files import usual_path

    stem = glob.escape(usual_path(recipe).removesuffix(".npz"))
    for path in sorted([*glob.glob(f"{stem}.npz"), *glob.glob(f"{stem}.{'[0-9a-f]' * 8}.npz")]):
        common.say(printable(f"warning: {path} may hold real weights; the recipe does not need it"))


@click.command(cls=Command, short_help="Convert between TFLite, Circle and C arrays.")
@click.argument("model", type=FILE)
@click.option("-o", "--output", metavar="MODEL", required=True, type=FILE, help="Where to write.")
@common.reads_files
def convert(model: str, output: str, load: Loader) -> None:
    """Convert between TFLite, Circle and C arrays. What the target cannot express is refused."""
    from chef import storage
    from chef.transforms.convert import leaving_for

    format = storage.model_format_of(output)
    if format is None and not storage.names_c_source(output):
        raise click.UsageError("the output's extension must be .tflite, .circle, .h, .c or .cc")
    loaded = load(model)
    format = format or loaded.format or "tflite"
    common.write_files(storage.contents(leaving_for(loaded, format), output, format, "file"))


def _operator_range(_: click.Context, __: click.Parameter, text: str | None) -> slice | None:
    if text is None:
        return None
    start, colon, stop = text.partition(":")
    if not all(part.isdecimal() for part in (start or "0", stop or "0")) or not text:
        raise click.BadParameter("give I:J, for operators I up to but not including J, or one I")
    return slice(int(start or 0), int(stop) if stop else None if colon else int(start) + 1)


@click.command(
    cls=Command, variadic=["--inputs", "--outputs"], short_help="Cut a part out of a model."
)
@click.argument("model", type=FILE)
@common.model_or_recipe_option
@click.option("--inputs", metavar="NAME...", multiple=True, help="The tensors to start from.")
@click.option("--outputs", metavar="NAME...", multiple=True, help="The tensors to end with.")
@click.option(
    "--ops", metavar="I:J", callback=_operator_range, help="Operators I up to J, without J."
)
@click.option("--graph", default=0, type=click.IntRange(0), metavar="N", help="The graph to cut.")
@common.reads_files
def extract(
    model: str,
    output: str,
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
    ops: slice | None,
    graph: int,
    load: Loader,
) -> None:
    """Cut out the part between named tensors, or a range of operators."""
    from chef import storage
    from chef.transforms.extract import extract

    if ops and (inputs or outputs):
        raise click.UsageError("give --ops, or --inputs and --outputs, not both")
    loaded = load(model)
    part = extract(loaded, inputs=inputs, outputs=outputs, ops=ops, graph=graph)
    common.write_files(storage.contents(part, output, None, "file"))
    for finding in part.origin.findings:
        _tell(finding.message)
