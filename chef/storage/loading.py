"""A Model from a file, from bytes or from recipe text."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from chef import files
from chef.errors import ChefError, printable, quoted
from chef.limits import MAX_BYTES
from chef.model import Model
from chef.model.bulk import bulk_work
from chef.schema import formats
from chef.storage import bundles
from chef.storage.extensions import checked_spelling, names_model, spelling_of

if TYPE_CHECKING:
    from google.protobuf.message import Message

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
    """A model from a path, from the bytes of a model or bundle, or from a `tflite.Model`.

    A path names a model, a recipe, a C array or a bundle, or is BUNDLE:MEMBER. `seed`, `data_dirs`
    and `max_bytes` concern a recipe's fillers. `drop_unknown` leaves out the fields of a model
    that the schema does not know, which are otherwise refused. With `mapped`, constants are views
    of the files or the buffer, which must then stay as they are.
    """
    with files.mapping(mapped):
        data, name, member = _opened(source, mapped)
        if (members := bundles.members_of(data, name, max_bytes)) is not None:
            return _from_bundle(bundles.chosen(members, member, name), name, drop_unknown)
        if member is not None:
            raise ChefError(f"{printable(str(name))} is no bundle, so it has no {quoted(member)}")
        if name and formats.identify(data) is None and not names_model(name):
            spelling = spelling_of(name)
            return from_recipe(
                data, spelling, name=name, seed=seed, data_dirs=data_dirs, max_bytes=max_bytes
            )
    return _from_model_bytes(data, name, drop_unknown)


def members(path: files.StrPath, max_bytes: int = MAX_BYTES) -> list[bundles.Member]:
    """What a zip or LiteRT-LM file holds; nothing for any other file, or for BUNDLE:MEMBER."""
    name = files.checked(path)
    if not bundles.is_bundle(files.head(name, bundles.HEAD)):
        return []
    with files.mapping():
        return bundles.members_of(files.read(name), name, max_bytes) or []


def as_model(source: Any, seed: int = 0) -> Model:
    """For calls that only look at a model: it is mapped, so they must not hand it out."""
    return source if isinstance(source, Model) else load(source, seed=seed, mapped=True)


def from_recipe(
    text: "str | files.Bytes | Mapping[str, Any] | Message",
    spelling: str = "yaml",
    *,
    name: files.StrPath = "<recipe>",
    seed: int = 0,
    data_dirs: Folders = (),
    max_bytes: int = MAX_BYTES,
) -> Model:
    """Cook a recipe: a dict, a `ModelRecipe`, or what is spelled "yaml", "text" or "binary".

    Files are looked for beside the path `name`.
    """
    from chef.recipe.cooking.reader import Cooking, read_recipe
    from chef.recipe.syntax.source import parsed
    from chef.storage.completion import completed

    file = files.checked(name)
    cooking = Cooking(seed, folder_list(data_dirs), max_bytes)
    with bulk_work(file):
        raw, spelling, locate = parsed(text, checked_spelling(spelling, "binary"), file)
        return completed(read_recipe(raw, spelling, file, locate, cooking), max_bytes=max_bytes)


def folder_list(folders: Folders) -> list[str]:
    # One name must not be taken letter by letter: its "/" would open every file to fillers.
    if isinstance(folders, str) or not isinstance(folders, Iterable):
        return [files.checked(folders)]
    return [files.checked(folder) for folder in folders]


def _opened(source: Any, shared: bool) -> tuple[memoryview, str | None, str | None]:
    """The bytes, their file, and the member that is asked for."""
    if not isinstance(source, str | os.PathLike):
        return _bytes_of(source, shared), None, None
    name, member = files.split_member(files.checked(source))
    return files.read(name), name, member


def _from_bundle(member: bundles.Member, file: str | None, drop_unknown: bool) -> Model:
    model = _from_model_bytes(member.content(), file and f"{file}:{member.name}", drop_unknown)
    model.origin = model.origin._replace(companions=(file,) if file else ())
    return model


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
