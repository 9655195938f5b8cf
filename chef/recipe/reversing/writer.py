"""A Model to a recipe, and the arrays for its weights file."""

from collections.abc import Mapping
from typing import NamedTuple

from chef.arrays import Array
from chef.model import Model
from chef.model.misuse import explained
from chef.recipe.message import Tree
from chef.recipe.reversing.constants import ConstantSpeller
from chef.recipe.reversing.model import Omitted, Reverser
from chef.recipe.reversing.style import Style
from chef.recipe.weights import WeightsWriter


class Reversed(NamedTuple):
    tree: Tree
    arrays: dict[str, Array]
    # What the recipe leaves out of the model.
    notes: list[str]


def reversed_model(
    model: Model, style: Style, fillers: Mapping[int, Tree], omitted: Omitted
) -> Reversed:
    """`fillers` stand in for the buffers whose identities are its keys."""
    store = WeightsWriter() if style.weights in ("file", "digest") else None
    notes: list[str] = []
    with explained(model):
        if style.dialect:
            from chef.recipe.reversing.for_one import plain

            model, fillers, notes = plain(model, fillers)
        speller = ConstantSpeller(style.spelling, store)
        tree = Reverser(model, speller, fillers, style.names == "full", omitted).tree()
    if style.dialect:
        from chef.recipe.reversing.one_dialect import restrict

        notes += restrict(tree, model)
    arrays = store.arrays if store and style.weights == "file" else {}
    return Reversed(tree or {"name": "main"}, arrays, notes)


def spelled(tree: Tree, style: Style) -> bytes:
    if style.spelling == "binary":
        from chef.recipe.syntax.data import as_message

        return bytes(as_message(tree).SerializeToString(deterministic=True))
    if style.spelling == "yaml":
        from chef.recipe.syntax.yaml_printer import print_yaml as printed
    else:
        from chef.recipe.syntax.text_printer import print_text as printed
    # Digests are for line-by-line comparison, where one new operator would change every number.
    return printed(tree, numbered=style.weights != "digest").encode()
