"""A Model as a file, as bytes or as a recipe."""

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from chef import files
from chef.arrays import Array
from chef.binary.writer import write_model
from chef.errors import ChefError, printable, quoted
from chef.model import Model
from chef.model.bulk import bulk_work
from chef.model.editing import require_model
from chef.recipe.reversing.style import Style
from chef.schema import formats
from chef.storage import bundles, extensions

if TYPE_CHECKING:
    from chef.recipe.reversing.writer import Reversed

Tell = Callable[[str], object]
"""Gets a line for each thing that a recipe leaves out of its model."""

_KEEPING = ("file", "inline")


def _silent(_note: str) -> None:
    pass


def to_recipe(
    model: Model,
    spelling: str = "yaml",
    *,
    weights: str = "inline",
    names: str = "short",
    auto_shapes: bool = False,
    dialect: str | None = None,
    tell: Tell = _silent,
) -> str:
    """A model's recipe, spelled "yaml" or "text"; `weights` is inline, random or digest.

    `names="full"` uses long names in place of their labels, and `auto_shapes` leaves out the
    shapes that inference gives back. With `dialect="one"` it is text that ONE's cookers read.
    `tell` is called with a line for each thing that is left out of the model.
    """
    if weights == "file":
        raise ChefError("a weights file needs a recipe file to lie beside: use save")
    spelling = "text" if dialect else extensions.checked_spelling(spelling)
    style = Style(spelling, weights, names, auto_shapes, dialect).settled()
    return recipe_bytes(
        reversed_model(require_model(model, "to_recipe"), style, tell), style
    ).decode()


def to_message(
    model: Model, *, weights: str = "inline", names: str = "short", auto_shapes: bool = False
) -> Any:
    """A model's recipe as a `ModelRecipe`. The choices are those of `to_recipe`."""
    from chef.recipe.syntax.data import as_message

    style = Style("binary", weights, names, auto_shapes).settled()
    return as_message(reversed_model(require_model(model, "to_message"), style).tree)


def to_bytes(model: Model, format: str | None = None) -> bytes:
    """A model's file, in its own format unless "tflite" or "circle" is given."""
    return b"".join(model_pieces(require_model(model, "to_bytes"), format))


def model_pieces(model: Model, format: str | None = None) -> list[files.Bytes]:
    with bulk_work("the model"):
        return write_model(model, formats.named(format or model.format or "tflite"))


def save(
    model: Model,
    path: files.StrPath,
    *,
    format: str | None = None,
    weights: str = "file",
    names: str = "short",
    auto_shapes: bool = False,
    dialect: str | None = None,
    tell: Tell = _silent,
) -> None:
    """Write a model (.tflite, .circle), a C array (.h, .c, .cc) or a recipe (any other name).

    `format` writes a model whatever the extension. With `weights="file"`, a recipe's large
    constants go to PATH.npz, or under a longer name if that file is not this recipe's own;
    "inline" and "random" need no second file. The other choices are those of `to_recipe`.
    """
    model, name = require_model(model, "save"), files.checked(path)
    files.write(
        contents(
            model,
            name,
            format,
            weights,
            tell,
            names=names,
            auto_shapes=auto_shapes,
            dialect=dialect,
        )
    )


def contents(
    model: Model, path: str, format: str | None, weights: str, tell: Tell = _silent, **style: Any
) -> dict[str, files.Content]:
    """What `save` writes, by path. `style` has further fields of a `Style`."""
    if (extensions.names_bundle(path) and not format) or _names_member(path):
        raise ChefError(f"{printable(path)}: bundles are only read; write a .tflite file instead")
    format = format or extensions.model_format_of(path)
    is_c_source = extensions.names_c_source(path)
    if not (format or is_c_source):
        return recipe_contents(model, path, weights, tell, **style)
    if weights not in _KEEPING:
        problem = f"a model file has the real weights; weights={quoted(weights)} needs a recipe"
        raise ChefError(f"{printable(path)}: {problem}")
    if is_c_source:
        from chef.binary.c_array import source_pieces

        header = extensions.names_c_header(path)
        return {path: source_pieces(model_pieces(model, format), files.stem(path), header)}
    return {path: model_pieces(model, format)}


def _names_member(path: str) -> bool:
    file, member = files.split_member(path)
    return member is not None and bundles.is_bundle(files.head(file, bundles.HEAD))


def refuse_to_replace_model(path: str, what: str) -> None:
    """`what` would take the place of a model or bundle, most likely by a slip."""
    head = files.head(path, bundles.HEAD)
    if (format := formats.identify(head)) or bundles.is_bundle(head):
        kind = f"{format.title} model" if format else "zip file or bundle"
        raise ChefError(f"{printable(path)} is a {kind}; no {what} replaces it")


def recipe_contents(
    model: Model, path: str, weights: str, tell: Tell = _silent, **choices: Any
) -> dict[str, files.Content]:
    """The recipe, its weights file, and the removal of the one that the earlier recipe had."""
    from chef.storage import weights_files
    from chef.values.array_files import write_npz

    refuse_to_replace_model(path, "recipe")
    if path.lower().endswith(".json"):
        raise ChefError(f"{printable(path)}: JSON is only read; write a .yaml recipe instead")
    style = Style(extensions.spelling_of(path), weights, **choices).settled()
    if files.is_stream(path):
        return {path: recipe_bytes(reversed_model(model, style.self_contained(), tell), style)}
    recipe = reversed_model(model, style, tell)
    with files.reporting(path):
        chosen, obsolete = weights_files.choose(path, recipe.arrays)
    result: dict[str, files.Content] = {}
    if chosen:
        result[chosen] = functools.partial(write_npz, recipe.arrays)
    result[path] = recipe_bytes(recipe, style, os.path.basename(chosen or ""))
    if obsolete:
        result[obsolete] = None
    return result


def written(model: Model, spelling: str, weights: str, name: str) -> tuple[str, dict[str, Array]]:
    """A recipe's text, and the arrays for its weights file `name`, for the caller to store."""
    style = Style(spelling, weights).settled()
    recipe = reversed_model(model, style)
    return recipe_bytes(recipe, style, name).decode(), recipe.arrays


def reversed_model(model: Model, style: Style, tell: Tell = _silent) -> "Reversed":
    """A recipe's tree and the arrays of its weights file."""
    from chef.recipe.reversing import writer
    from chef.recipe.reversing.model import Omitted

    with bulk_work("the recipe"):
        fillers: dict[int, Any] = {}
        notes, omitted = list[str](), Omitted()
        if style.weights == "random":
            from chef.transforms.stand_ins import for_sharing

            model, fillers, notes = for_sharing(model)
        if style.auto_shapes:
            from chef.storage.omissions import omissions

            omitted = omissions(model)
        recipe = writer.reversed_model(model, style, fillers, omitted)
    for note in (*notes, *recipe.notes):
        tell(note)
    return recipe


def recipe_bytes(recipe: "Reversed", style: Style, weights_name: str = "") -> bytes:
    from chef.recipe.reversing.writer import spelled

    with bulk_work("the recipe"):
        return spelled(
            {"weights": weights_name} | recipe.tree if recipe.arrays else recipe.tree, style
        )
