"""ONE's commands, under their own names and with their own arguments."""

import sys

import click

from chef.cli import common
from chef.cli.common import FILE, Command

_version_option = click.version_option(None, "--version", package_name="tflchef")


def cook_piped(format: str) -> None:
    """Cook the recipe on standard input to standard output."""
    from chef.storage import model_pieces

    if common.is_terminal(sys.stdout):
        raise click.UsageError("a model is binary: redirect standard output to a file")
    common.write_out(model_pieces(common.load_file("-"), format))


def _file_command(format: str) -> click.Command:
    @click.command(cls=Command, help=f"Cook RECIPE to the {format} file MODEL.")
    @click.argument("recipe", type=FILE)
    @click.argument("model", type=FILE)
    def command(recipe: str, model: str) -> None:
        from chef import files, storage

        cooked = storage.from_recipe(files.read(recipe), storage.spelling_of(recipe), name=recipe)
        common.require_model_name(model)
        common.write_files({model: storage.model_pieces(cooked, format)})

    return command


def _reverse_command() -> click.Command:
    @click.command(cls=Command, help="Write MODEL as RECIPE, with large constants in RECIPE.npz.")
    @click.argument("model", type=FILE)
    @click.argument("recipe", type=FILE)
    def command(model: str, recipe: str) -> None:
        from chef import storage

        if storage.names_model(recipe):
            raise click.UsageError("the model comes first, and then the recipe to write")
        loaded = common.load_file(model)
        common.write_files(storage.recipe_contents(loaded, recipe, "file"))

    return command


tflchef_file = _file_command("tflite")
circlechef_file = _file_command("circle")
tflchef_reverse = _reverse_command()
circlechef_reverse = _reverse_command()


@click.command(cls=Command)
def circlechef() -> None:
    """Cook the recipe on standard input to a Circle model on standard output."""
    cook_piped("circle")


@click.command(cls=Command)
@click.argument("tflite", type=FILE)
@click.argument("circle", type=FILE)
@click.option("-V", "--verbose", is_flag=True, help="Say what was converted.")
@_version_option
def tflite2circle(tflite: str, circle: str, verbose: bool) -> None:
    """Convert TFLITE to CIRCLE, with graph inputs and outputs sorted by signature name."""
    from chef import files
    from chef.schema import formats
    from chef.storage import model_pieces
    from chef.transforms.convert import in_signature_order, leaving_for

    source = common.load_file(tflite)
    if source.format == "circle" and formats.identify(files.head(circle, 8)) is formats.TFLITE:
        raise click.UsageError("the TFLite model comes first, and then the Circle file to write")
    common.require_model_name(circle)
    model = leaving_for(in_signature_order(source), "circle")
    common.write_files({circle: model_pieces(model, "circle")})
    if verbose:
        operators = sum(len(graph.operators) for graph in model.graphs)
        common.say(f"converted {len(model.graphs)} graph(s) with {operators} operator(s)")
