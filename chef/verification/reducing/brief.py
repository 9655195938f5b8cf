"""A small model's shortest recipe, which does not declare the operands that can be inferred."""

import contextlib
from collections.abc import Iterator

from chef import storage
from chef.errors import ChefError
from chef.model import Model
from chef.recipe.reversing.style import Style
from chef.storage.saving import recipe_bytes, reversed_model
from chef.verification.reducing.draft import Edit
from chef.verification.specimen import Specimen, largest_tensor

# Up to so many values a tensor, a recipe holds its weights itself.
MOST_INLINE = 1024
_AUTO = {"auto": True}


def brief_recipe(model: Model) -> bytes | None:
    """In YAML; None unless it cooks to this very model."""
    with contextlib.suppress(ChefError):
        text = _without_inferred(model)
        if storage.to_bytes(storage.from_recipe(text)) == storage.to_bytes(model):
            return text
    return None


def as_briefly_cooked(specimen: Specimen) -> Iterator[Edit]:
    """Undeclared operands come last, and even that could make a fault go away."""
    if largest_tensor(specimen.model) <= MOST_INLINE:
        yield lambda s: [Specimen(storage.from_recipe(_without_inferred(s.model)), s.inputs)]


def _without_inferred(model: Model) -> bytes:
    style = Style("yaml", "inline", auto_shapes=True).settled()
    recipe = reversed_model(model, style)
    inputs = recipe.tree.get("input", ())
    declared = [
        operand
        for operand in recipe.tree.get("operand", ())
        if operand.keys() != {"name", "type", "shape"} or operand["shape"] != _AUTO
    ]
    recipe.tree["operand"] = sorted(
        declared, key=lambda operand: (operand["name"] not in inputs, operand.get("shape") == _AUTO)
    )
    return recipe_bytes(recipe, style)
