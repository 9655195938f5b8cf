"""A Model to recipe text, and the arrays for its weights file."""

from typing import NamedTuple

from chef.errors import ChefError
from chef.model import Model
from chef.model.dtypes import Array
from chef.recipe import stand_ins
from chef.recipe.reverse import Reverser
from chef.recipe.reverse_constants import ConstantSpeller
from chef.recipe.text_printer import print_text
from chef.recipe.weights import WeightsWriter
from chef.recipe.yaml_printer import print_yaml

WEIGHT_MODES = ("file", "inline", "random", "digest")


class Written(NamedTuple):
    text: str
    arrays: dict[str, Array]


def write_recipe(model: Model, spelling: str, weights: str, weights_name: str = "") -> Written:
    """`digest` is `file` without the file: its text is for reading and comparing only."""
    if weights not in WEIGHT_MODES:
        raise ChefError(f"weights must be one of {', '.join(WEIGHT_MODES)}, not {weights!r}")
    if weights == "random":
        model, _ = stand_ins.without_opaque_data(model)
    store = WeightsWriter() if weights in ("file", "digest") else None
    tree = Reverser(model, ConstantSpeller(spelling, store), weights == "random").tree()
    arrays = store.arrays if store and weights == "file" else {}
    if arrays:
        tree = {"weights": weights_name} | tree
    text = (print_yaml if spelling == "yaml" else print_text)(tree or {"name": "main"})
    return Written(text, arrays)
