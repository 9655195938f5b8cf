"""A Model from a file, from bytes or from recipe text."""

import os
from collections.abc import Iterable
from typing import Any

from chef import files
from chef.errors import ChefError, printable
from chef.limits import MAX_BYTES
from chef.model import Model
from chef.schema import formats
from chef.storage.bulk import bulk_work
from chef.storage.extensions import checked_spelling, model_format_of, spelling_of

Folders = files.StrPath | Iterable[files.StrPath]


def load(
    source: Any,
    *,
    seed: int = 0,
    data_dirs: Folders = (),
    max_bytes: int = MAX_BYTES,
    drop_unknown: bool = False,
    mapped: bool = False,
) -> Model:
    """A model from the path of a model or recipe, from model bytes, or from a `tflite.Model`.

    `seed`, `data_dirs` and `max_bytes` concern a recipe's fillers. `drop_unknown` leaves out the
    fields of a model that the schema does not know, which are otherwise refused. With `mapped`,
    constants are views of the files or the buffer, which must then stay as they are.
    """
    if not isinstance(source, str | os.PathLike):
        return _from_model_bytes(_bytes_of(source, mapped), None, drop_unknown)
    name = files.checked(source)
    with files.mapping(mapped):
        data = files.read(name)
        if formats.identify(data) is None and model_format_of(name) is None:
            spelling = spelling_of(name)
            return from_recipe(
                data, spelling, name=name, seed=seed, data_dirs=data_dirs, max_bytes=max_bytes
            )
    return _from_model_bytes(data, name, drop_unknown)


def as_model(source: Any, seed: int = 0) -> Model:
    """For calls that only look at a model: it is mapped, so they must not hand it out."""
    return source if isinstance(source, Model) else load(source, seed=seed, mapped=True)


def from_recipe(
    text: str | files.Bytes,
    spelling: str = "yaml",
    *,
    name: files.StrPath = "<recipe>",
    seed: int = 0,
    data_dirs: Folders = (),
    max_bytes: int = MAX_BYTES,
) -> Model:
    """Cook recipe text, spelled "yaml" or "text". Files are looked for beside the path `name`."""
    from chef.recipe.cooking.reader import Cooking, read_recipe
    from chef.recipe.syntax.source import Source
    from chef.storage.completion import completed

    if not isinstance(text, str | bytes | bytearray | memoryview):
        raise ChefError(f"from_recipe takes a recipe's text, not {type(text).__name__}")
    data = text.encode("utf-8", "surrogatepass") if isinstance(text, str) else text
    file = files.checked(name)
    cooking = Cooking(seed, folder_list(data_dirs), max_bytes)
    with bulk_work(file):
        source = Source(data, file, checked_spelling(spelling))
        return completed(read_recipe(source.parse(), spelling, file, source.locate, cooking))


def folder_list(folders: Folders) -> list[str]:
    # One name must not be taken letter by letter: its "/" would open every file to fillers.
    if isinstance(folders, str) or not isinstance(folders, Iterable):
        return [files.checked(folders)]
    return [files.checked(folder) for folder in folders]


def _bytes_of(source: Any, shared: bool) -> memoryview:
    try:
        data = memoryview(source._tab.Bytes if hasattr(source, "_tab") else source).cast("B")
    except TypeError:
        kind = type(source).__name__
        raise ChefError(f"load takes a path, model bytes or a tflite.Model, not {kind}") from None
    return data.toreadonly() if shared or type(data.obj) is bytes else memoryview(bytes(data))


def _from_model_bytes(data: memoryview, name: str | None, drop_unknown: bool) -> Model:
    from chef.binary.reader import read_model

    shown = printable(name or "the bytes given")
    format = formats.identify(data)
    if format is None:
        files.refuse_packaging(data, shown)
        cause = "bytes 4 to 7 are neither TFL3 nor CIR0" if data else "it is empty"
        raise ChefError(f"{shown}: this is not a TFLite or Circle model: {cause}")
    with bulk_work(shown):
        try:
            model = read_model(data, format, drop_unknown)
        except ChefError as error:
            raise ChefError(f"{shown}: {error}") from None
    model.origin = model.origin._replace(file=name)
    return model
