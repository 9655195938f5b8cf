"""A graph's inputs from the user's own files: .npz, .npy or raw .bin."""

import math
from collections.abc import Sequence

import numpy as np

from chef import files
from chef.arrays import Array, Shape
from chef.errors import ChefError, did_you_mean, printable, quoted
from chef.interpreter.inputs import input_tensors
from chef.limits import MAX_BYTES
from chef.model import Model, Tensor, dtypes
from chef.model.labels import unique_names
from chef.values import array_files
from chef.values.real_units import coding_of, to_stored

_RAW = (".bin", ".raw")


def input_names(model: Model, number: int) -> list[list[str]]:
    """For each input of a graph, all that it may be called: in the graph, and in its signatures."""
    graph = model.graphs[number]
    spellings = unique_names(graph.tensors), graph.labels()
    public = [pair for entry in model.signatures if entry.graph == number for pair in entry.inputs]
    return [
        [*(names[index] for names in spellings), *(n for n, i in public if n and i == index)]
        for index in graph.inputs
    ]


def read_inputs(paths: Sequence[files.StrPath], model: Model, number: int = 0) -> list[Array]:
    tensors = input_tensors(model.graphs[number])
    return inputs_from_files([*map(files.checked, paths)], tensors, input_names(model, number))


def inputs_from_files(
    paths: Sequence[str], tensors: Sequence[Tensor], names: Sequence[Sequence[str | None]]
) -> list[Array]:
    """An .npy or .bin for each input in order, or one .npz keyed by any of each one's `names`."""
    if len(paths) == 1 and paths[0].lower().endswith(".npz"):
        archive = array_files.Npz(paths[0], MAX_BYTES)
        keys = _keys(archive, names)
        found = [(f"{paths[0]}: {quoted(key)}", archive.array(key)) for key in keys]
    elif len(paths) != len(tensors):
        raise ChefError(f"the model takes {len(tensors)} input(s), but got {len(paths)} file(s)")
    else:
        found = [(path, _read(path, tensor)) for path, tensor in zip(paths, tensors)]
    return [as_input(array, tensor, source) for (source, array), tensor in zip(found, tensors)]


def as_input(values: Array, tensor: Tensor, source: str) -> Array:
    """The values in the input's type. For a quantized input, floats are real numbers."""
    try:
        if values.dtype.kind == "f" and (coding := coding_of(tensor)):
            if np.isnan(values).any():
                raise ChefError("NaN cannot be quantized")
            return to_stored(values, coding, tensor.type)
        return dtypes.convert(values, tensor.type)
    except ChefError as error:
        raise ChefError(f"{printable(source)}: input {quoted(tensor.name)}: {error}") from None


def _read(path: str, tensor: Tensor) -> Array:
    data = files.read(path)
    if not path.lower().endswith(_RAW) or array_files.is_npy(data):
        return array_files.parse_npy(data, path)
    raw, shape = np.frombuffer(data, np.uint8), tensor.shape or ()
    is_open = (tensor.shape_signature or ()).count(-1) == 1
    # With a size left open, floats could not be told from four times as many bytes.
    types = [tensor.type, *["FLOAT32"] * bool(coding_of(tensor) and not is_open)]
    shape = _filled(tensor, raw.size) if is_open else shape
    sizes = {type: dtypes.byte_size(type, math.prod(shape)) for type in types}
    try:
        for type, size in sizes.items():
            if size in (None, raw.size):
                return dtypes.decode(raw, type, shape)
        files.refuse_packaging(data, "it is no raw data")
        wanted = ", or ".join(f"{size:,} as {type}" for type, size in sizes.items())
        raise ChefError(f"the file has {raw.size:,} bytes, but {list(shape)} takes {wanted}")
    except ChefError as error:
        raise ChefError(f"{printable(path)}: input {quoted(tensor.name)}: {error}") from None


def _filled(tensor: Tensor, size: int) -> Shape:
    """The shape whose one open size makes it take so many bytes, if any does."""
    stated = tensor.shape_signature or ()
    each = dtypes.byte_size(tensor.type, -math.prod(stated))
    if not each or not size or size % each:
        return tensor.shape or ()
    return tuple(size // each if length == -1 else length for length in stated)


def _keys(archive: array_files.Npz, names: Sequence[Sequence[str | None]]) -> list[str]:
    members = archive.members
    keys = []
    for position, choices in enumerate(names):
        stored = [array_files.npz_key(name) for name in choices if name]
        sole = list(members) if len(members) == len(names) == 1 else []
        key = next((k for k in [*stored, f"arr_{position}", *sole] if k in members), None)
        if key is None:
            wanted = next(filter(None, choices), f"arr_{position}")
            hint = did_you_mean(wanted, members) or f"; it has {quoted(list(members))}"
            raise ChefError(f"{printable(archive.path)} has no entry {quoted(wanted)}{hint}")
        keys.append(key)
    return keys
