"""A Model to recipe text, and the arrays for its weights file."""

from collections.abc import Mapping
from typing import NamedTuple

from chef.arrays import Array
from chef.errors import ChefError
from chef.model import Model
from chef.model.misuse import explained
from chef.recipe.message import Tree
from chef.recipe.reversing.constants import ConstantSpeller
from chef.recipe.reversing.model import Reverser
from chef.recipe.syntax.text_printer import print_text
from chef.recipe.syntax.yaml_printer import print_yaml
from chef.recipe.weights import WeightsWriter

WEIGHT_MODES = ("file", "inline", "random", "digest")


class Written(NamedTuple):
    text: str
    arrays: dict[str, Array]


def write_recipe(
    model: Model,
    spelling: str,
    weights: str,
    weights_name: str = "",
    fillers: Mapping[int, Tree] | None = None,
) -> Written:
    """`digest` is `file` without the file: its text is for reading and comparing only."""
    if weights not in WEIGHT_MODES:
        raise ChefError(f"weights must be one of {', '.join(WEIGHT_MODES)}, not {weights!r}")
    store = WeightsWriter() if weights in ("file", "digest") else None
    with explained(model):
        tree = Reverser(model, ConstantSpeller(spelling, store), fillers or {}).tree()
    arrays = store.arrays if store and weights == "file" else {}
    if arrays:
        tree = {"weights": weights_name} | tree
    text = (print_yaml if spelling == "yaml" else print_text)(tree or {"name": "main"})
    return Written(text, arrays)
