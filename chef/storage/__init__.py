"""Loading and saving, for models and recipes alike."""

import contextlib
import functools
import gc
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from chef import files
from chef.binary.writer import write_model
from chef.errors import ChefError, printable
from chef.limits import MAX_BYTES
from chef.model import Model
from chef.schema import formats

if TYPE_CHECKING:
    from chef.recipe.reversing.writer import Written


@contextlib.contextmanager
def bulk_work(name: str) -> Iterator[None]:
    """Building many small objects that form no cycles is much faster without the collector."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    except MemoryError:
        raise ChefError(f"{printable(name)}: there is not enough memory for this") from None
    finally:
        if was_enabled:
            gc.enable()


def load(
    source: Any,
    *,
    seed: int = 0,
    data_dirs: Sequence[files.StrPath] = (),
    max_bytes: int = MAX_BYTES,
    drop_unknown: bool = False,
) -> Model:
    """A model from the path of a model or recipe, from model bytes, or from a `tflite.Model`.

    `seed`, `data_dirs` and `max_bytes` concern a recipe's fillers. `drop_unknown` leaves out the
    fields of a model that the schema does not know, which are otherwise refused.
    """
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        data = files.read(name)
        if formats.identify(data) is None and model_format_of(name) is None:
            spelling = spelling_of(name)
            return from_recipe(
                data, spelling, name=name, seed=seed, data_dirs=data_dirs, max_bytes=max_bytes
            )
        return _from_model_bytes(data, name, drop_unknown)
    try:
        data = memoryview(source._tab.Bytes if hasattr(source, "_tab") else source)
        data = data.cast("B").toreadonly()
    except TypeError:
        kind = type(source).__name__
        raise ChefError(f"load takes a path, model bytes or a tflite.Model, not {kind}") from None
    return _from_model_bytes(data, None, drop_unknown)


def as_model(source: Any, seed: int = 0) -> Model:
    return source if isinstance(source, Model) else load(source, seed=seed)


def from_recipe(
    text: str | files.Bytes,
    spelling: str = "yaml",
    *,
    name: str = "<recipe>",
    seed: int = 0,
    data_dirs: Sequence[files.StrPath] = (),
    max_bytes: int = MAX_BYTES,
) -> Model:
    """Cook recipe text, spelled "yaml" or "text". Files are looked for beside the path `name`."""
    from chef.recipe.cooking.reader import Cooking, read_recipe
    from chef.recipe.syntax.source import Source
    from chef.storage.completion import completed

    data = text.encode("utf-8", "surrogatepass") if isinstance(text, str) else text
    cooking = Cooking(seed, [os.fspath(folder) for folder in data_dirs], max_bytes)
    with bulk_work(name):
        source = Source(data, name, _checked(spelling))
        return completed(read_recipe(source.parse(), spelling, name, source.locate, cooking))


def to_recipe(model: Model, spelling: str = "yaml", *, weights: str = "inline") -> str:
    """A model's recipe, spelled "yaml" or "text"; `weights` is inline, random or digest."""
    if weights == "file":
        raise ChefError("a weights file needs a recipe file to lie beside: use save")
    with bulk_work("the recipe"):
        return _reversed(model, _checked(spelling), weights).text


def to_bytes(model: Model, format: str | None = None) -> bytes:
    """A model's file, in its own format unless "tflite" or "circle" is given."""
    return b"".join(model_pieces(model, format))


def model_pieces(model: Model, format: str | None = None) -> list[files.Bytes]:
    with bulk_work("the model"):
        return write_model(model, formats.named(format or model.format or "tflite"))


def save(
    model: Model, path: files.StrPath, *, format: str | None = None, weights: str = "file"
) -> None:
    """Write a model (.tflite, .circle) or its recipe (.yaml, .yml, or any other for text).

    `format` writes a model whatever the extension. With `weights="file"`, a recipe's large
    constants go to PATH.npz; "inline" and "random" need no second file.
    """
    files.write(contents(model, os.fspath(path), format, weights))


def contents(model: Model, path: str, format: str | None, weights: str) -> dict[str, files.Content]:
    """What `save` writes, by path."""
    if not isinstance(model, Model):
        raise ChefError(f"save takes a Model and then a path, not {type(model).__name__}")
    if format := format or model_format_of(path):
        return {path: model_pieces(model, format)}
    return recipe_contents(model, path, weights)


def recipe_contents(model: Model, path: str, weights: str) -> dict[str, files.Content]:
    from chef.values.array_files import write_npz

    weights_path = f"{path}.npz"
    with bulk_work(path):
        text, arrays = _reversed(model, spelling_of(path), weights, os.path.basename(weights_path))
    side = {weights_path: functools.partial(write_npz, arrays)} if arrays else {}
    return {**side, path: text.encode()}


def _reversed(model: Model, spelling: str, weights: str, weights_name: str = "") -> "Written":
    from chef.recipe.reversing.writer import write_recipe

    if weights != "random":
        return write_recipe(model, spelling, weights, weights_name)
    from chef.transforms.stand_ins import for_sharing

    shared = for_sharing(model)
    return write_recipe(shared.model, spelling, weights, fillers=shared.fillers)


def model_format_of(path: str) -> str | None:
    extension = os.path.splitext(path)[1].lower().removeprefix(".")
    return extension if extension in formats.FORMATS else None


def spelling_of(path: str) -> str:
    return "yaml" if path.lower().endswith((".yaml", ".yml")) else "text"


def _checked(spelling: str) -> str:
    if spelling not in ("yaml", "text"):
        raise ChefError(f"a recipe's spelling is yaml or text, not {spelling!r}")
    return spelling


def _from_model_bytes(data: memoryview, name: str | None, drop_unknown: bool) -> Model:
    from chef.binary.reader import read_model

    shown = printable(name or "the bytes given")
    format = formats.identify(data)
    if format is None:
        files.refuse_lfs_pointer(data, shown)
        cause = "bytes 4 to 7 are neither TFL3 nor CIR0" if data else "it is empty"
        raise ChefError(f"{shown}: this is not a TFLite or Circle model: {cause}")
    with bulk_work(shown):
        try:
            model = read_model(data, format, drop_unknown)
        except ChefError as error:
            raise ChefError(f"{shown}: {error}") from None
    model.origin = model.origin._replace(file=name)
    return model
