"""What a file's extension says about it."""

import os

from chef import files
from chef.errors import ChefError

_MODELS = {".tflite": "tflite", ".lite": "tflite", ".tfl": "tflite", ".circle": "circle"}
# JSON is YAML too.
_YAML = (".yaml", ".yml", ".json")
_TEXT = (".recipe", ".txt", ".pbtxt", ".prototxt", ".textproto", ".txtpb")
_BINARY = (".binpb",)
_BUNDLES = (".zip", ".task", ".litertlm")
_C_HEADERS = (".h", ".hh", ".hpp", ".inc")
_C_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".ino")


def model_format_of(path: str) -> str | None:
    return _MODELS.get(os.path.splitext(path)[1].lower())


def names_recipe(path: str) -> bool:
    """Whether the extension is one that recipes usually have."""
    return path.lower().endswith(_YAML + _TEXT + _BINARY)


def names_bundle(path: str) -> bool:
    return path.lower().endswith(_BUNDLES)


def names_c_source(path: str) -> bool:
    return path.lower().endswith(_C_HEADERS + _C_SOURCES)


def names_c_header(path: str) -> bool:
    return path.lower().endswith(_C_HEADERS)


def names_model(path: str) -> bool:
    """Whether it is a model's, a bundle's or a C array's name, or BUNDLE:MEMBER."""
    file, member = files.split_member(path)
    return bool(member or model_format_of(file) or names_bundle(file) or names_c_source(file))


def spelling_of(path: str) -> str:
    """One of "yaml", "text" and "binary"."""
    name = path.lower()
    return "yaml" if name.endswith(_YAML) else "binary" if name.endswith(_BINARY) else "text"


def checked_spelling(spelling: str, *others: str) -> str:
    if spelling not in (choices := ("yaml", "text", *others)):
        raise ChefError(f"a recipe's spelling is {' or '.join(choices)}, not {spelling!r}")
    return spelling
