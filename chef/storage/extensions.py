"""What a file's extension says about it."""

import os

from chef.errors import ChefError

_MODELS = {".tflite": "tflite", ".lite": "tflite", ".tfl": "tflite", ".circle": "circle"}
# JSON is YAML too.
_YAML = (".yaml", ".yml", ".json")
_TEXT = (".recipe", ".txt", ".pbtxt", ".prototxt", ".textproto", ".txtpb")


def model_format_of(path: str) -> str | None:
    return _MODELS.get(os.path.splitext(path)[1].lower())


def names_recipe(path: str) -> bool:
    """Whether the extension is one that recipes usually have."""
    return path.lower().endswith(_YAML + _TEXT)


def spelling_of(path: str) -> str:
    return "yaml" if path.lower().endswith(_YAML) else "text"


def checked_spelling(spelling: str) -> str:
    if spelling not in ("yaml", "text"):
        raise ChefError(f"a recipe's spelling is yaml or text, not {spelling!r}")
    return spelling
