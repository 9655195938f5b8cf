"""Loading and saving, for models and recipes alike."""

from chef.storage.extensions import (
    model_format_of,
    names_bundle,
    names_c_source,
    names_model,
    names_recipe,
    spelling_of,
)
from chef.storage.loading import as_model, from_recipe, load, members
from chef.storage.saving import (
    contents,
    model_pieces,
    recipe_contents,
    save,
    to_bytes,
    to_message,
    to_recipe,
)

__all__ = [
    "as_model",
    "contents",
    "from_recipe",
    "load",
    "members",
    "model_format_of",
    "model_pieces",
    "names_bundle",
    "names_c_source",
    "names_model",
    "names_recipe",
    "recipe_contents",
    "save",
    "spelling_of",
    "to_bytes",
    "to_message",
    "to_recipe",
]
