"""A Model as a file, as bytes or as recipe text."""

import functools
import os
from typing import TYPE_CHECKING

from chef import files
from chef.binary.writer import write_model
from chef.errors import ChefError, printable
from chef.model import Model
from chef.schema import formats
from chef.storage.bulk import bulk_work
from chef.storage.extensions import checked_spelling, model_format_of, spelling_of

if TYPE_CHECKING:
    from chef.recipe.reversing.writer import Written


def to_recipe(model: Model, spelling: str = "yaml", *, weights: str = "inline") -> str:
    """A model's recipe, spelled "yaml" or "text"; `weights` is inline, random or digest."""
    if weights == "file":
        raise ChefError("a weights file needs a recipe file to lie beside: use save")
    return written(_checked(model, "to_recipe"), checked_spelling(spelling), weights).text


def to_bytes(model: Model, format: str | None = None) -> bytes:
    """A model's file, in its own format unless "tflite" or "circle" is given."""
    return b"".join(model_pieces(_checked(model, "to_bytes"), format))


def model_pieces(model: Model, format: str | None = None) -> list[files.Bytes]:
    with bulk_work("the model"):
        return write_model(model, formats.named(format or model.format or "tflite"))


def save(
    model: Model, path: files.StrPath, *, format: str | None = None, weights: str = "file"
) -> None:
    """Write a model (.tflite, .circle) or its recipe (.yaml, .yml, or any other for text).

    `format` writes a model whatever the extension. With `weights="file"`, a recipe's large
    constants go to PATH.npz, or under a longer name if that file is not this recipe's own;
    "inline" and "random" need no second file.
    """
    files.write(contents(_checked(model, "save"), files.checked(path), format, weights))


def contents(model: Model, path: str, format: str | None, weights: str) -> dict[str, files.Content]:
    """What `save` writes, by path."""
    if format := format or model_format_of(path):
        return {path: model_pieces(model, format)}
    return recipe_contents(model, path, weights)


def recipe_contents(model: Model, path: str, weights: str) -> dict[str, files.Content]:
    """The recipe, its weights file, and the removal of the one that the earlier recipe had."""
    from chef.storage import weights_files
    from chef.values.array_files import write_npz

    if format := formats.identify(files.head(path, 8)):
        raise ChefError(f"{printable(path)} is a {format.title} model; no recipe replaces it")
    if path.lower().endswith(".json"):
        raise ChefError(f"{printable(path)}: JSON is only read; write a .yaml recipe instead")
    spelling = spelling_of(path)
    if files.is_stream(path):
        text = written(model, spelling, "inline" if weights == "file" else weights).text
        return {path: text.encode()}
    usual = weights_files.usual_path(path)
    text, arrays = written(model, spelling, weights, os.path.basename(usual))
    with files.reporting(path):
        chosen, obsolete = weights_files.choose(path, arrays)
    result: dict[str, files.Content] = {}
    if chosen:
        result[chosen] = functools.partial(write_npz, arrays)
        if chosen != usual:
            text = written(model, spelling, weights, os.path.basename(chosen)).text
    result[path] = text.encode()
    if obsolete:
        result[obsolete] = None
    return result


def written(model: Model, spelling: str, weights: str, weights_name: str = "") -> "Written":
    """A recipe's text and the arrays of its weights file."""
    from chef.recipe.reversing.writer import write_recipe

    with bulk_work("the recipe"):
        if weights != "random":
            return write_recipe(model, spelling, weights, weights_name)
        from chef.transforms.stand_ins import for_sharing

        shared = for_sharing(model)
        return write_recipe(shared.model, spelling, weights, fillers=shared.fillers)


def _checked(model: object, call: str) -> Model:
    if not isinstance(model, Model):
        raise ChefError(f"{call} takes a Model first, not {type(model).__name__}")
    return model
