"""Fillers: the ways in which a recipe gives a constant its values."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from chef import files
from chef.arrays import Array
from chef.errors import ChefError, did_you_mean, quoted
from chef.model import Tensor, dtypes
from chef.recipe.weights import Folder
from chef.values import array_files, random_values, scalars

TAGS = ("constant", "explicit", "gaussian", "uniform", "file")


class Filling(NamedTuple):
    """Values that are not made until the whole recipe has proved sound and within its limit."""

    size: int
    make: Callable[[], Array]
    remark: str | None = None


def plan(tensor: Tensor, tag: str, arguments: Sequence[str], key: str) -> Filling:
    """Any filler but `file`. Raises ValueError, or BadItemError for one argument."""
    if tag not in TAGS:
        hint = did_you_mean(tag, TAGS) or f"; the fillers are {', '.join(TAGS)}"
        raise ValueError(f"unknown filler {quoted(tag)}{hint}")
    type, dtype = tensor.type, require_values(tensor)
    count = math.prod(tensor.shape or ())
    if tag == "uniform":
        count = tensor.sparsity.stored_count() if tensor.sparsity else count
    elif not count:
        count = len(arguments)  # as in ONE
    if count < 0:
        raise ValueError("the sparse index has a negative size")
    size = count * dtype.itemsize
    if tag in ("gaussian", "uniform"):
        if type == "STRING" or (type == "BOOL" and tag == "gaussian"):
            raise ValueError(f"the {tag} filler cannot make {type} values")
        first, second = (_spread if tag == "gaussian" else _bounds)(arguments, type)
        draw = random_values.gaussian if tag == "gaussian" else random_values.uniform
        return Filling(size, lambda: draw(type, count, first, second, key))
    values = scalars.parse_array(arguments[:1] if tag == "constant" else arguments, type)
    if type == "STRING":
        size += count * (8 + (len(values[0]) if tag == "constant" and values.size else 0))
    if tag == "constant":
        if not values.size:
            raise ValueError("the constant filler needs a value")
        ignored = len(arguments) - 1
        remark = f"the constant filler ignores {ignored} further value(s)" if ignored else None
        return Filling(size, lambda: np.repeat(values, count), remark)
    return Filling(size, lambda: _resized(values, count), _misfit(tensor, values.size, count))


def require_values(tensor: Tensor) -> np.dtype[np.generic]:
    if tensor.dtype is None:
        raise ValueError(f"{tensor.type} has no plain values; give bytes, by base64 or a file")
    if min(tensor.shape or (0,)) < 0:
        raise ValueError("a constant cannot have a negative dimension")
    return tensor.dtype


def from_file(tensor: Tensor, arguments: Sequence[str], folder: Folder, typed: bool) -> dtypes.Raw:
    """The bytes for a file filler. An array's shape and type serve where none is stated."""
    name = arguments[0] if arguments else ""
    kind = name.lower().rpartition(".")[2]
    if not name or len(arguments) > (2 if kind == "npz" else 1):
        raise ValueError("the file filler takes a path and, for an .npz file, a key")
    if kind == "npz":
        archive = folder.archive(name)
        keys = arguments[1:] or list(archive.members)
        if len(keys) != 1:
            raise ValueError(f"name one of the keys of {quoted(name)}: {quoted(keys)}")
        array = archive.array(keys[0])
    elif kind == "npy":
        array = array_files.parse_npy(files.read(folder.find(name)), name)
    else:
        raw = np.frombuffer(files.read(folder.find(name)), np.uint8)
        needed = dtypes.byte_size(tensor.type, value_count(tensor))
        if needed not in (None, raw.size):
            raise ValueError(f"{quoted(name)} has {raw.size} bytes, but the operand needs {needed}")
        return raw
    tensor.type = tensor.type if typed else dtypes.type_of(array.dtype)
    tensor.shape = array.shape if tensor.shape is None else tensor.shape
    flat = array.ndim == 1 and array.size == value_count(tensor)
    if not flat and [n for n in array.shape if n != 1] != [n for n in tensor.shape if n != 1]:
        raise ValueError(f"{quoted(name)} has shape {list(array.shape)}, not {list(tensor.shape)}")
    try:
        return dtypes.encode(dtypes.convert(array, tensor.type), tensor.type)
    except ChefError as error:
        raise ValueError(f"{quoted(name)}: {error}") from None


def value_count(tensor: Tensor) -> int:
    return tensor.sparsity.stored_count() if tensor.sparsity else math.prod(tensor.shape or ())


def _spread(arguments: Sequence[str], type: dtypes.TypeName) -> tuple[float, float]:
    if len(arguments) != 2:
        raise ValueError("the gaussian filler takes a mean and a deviation")
    mean, deviation = scalars.parse_array(arguments, "FLOAT64").tolist()
    if not math.isfinite(mean + deviation):
        raise ValueError("the mean and the deviation must be finite")
    return mean, deviation


def _bounds(arguments: Sequence[str], type: dtypes.TypeName) -> tuple[float, float]:
    if not arguments:
        return dtypes.integer_range(type) or (0, 1)
    if len(arguments) != 2:
        raise ValueError("the uniform filler takes a low and a high value, or nothing")
    bounds = scalars.parse_array(arguments, "FLOAT64" if "COMPLEX" in str(type) else type)
    low, high = (bounds.astype(float) if dtypes.is_float(type) else bounds).tolist()
    if not -math.inf < low <= high < math.inf:
        raise ValueError("the uniform filler needs finite bounds, the low one first")
    return low, high


def _resized(values: Array, count: int) -> Array:
    if values.size >= count:
        return values[:count]
    padded = (
        np.full(count, b"", object) if values.dtype == object else np.zeros(count, values.dtype)
    )
    padded[: values.size] = values
    return padded


def _misfit(tensor: Tensor, given: int, count: int) -> str | None:
    if given in (count, value_count(tensor)):
        return None
    fate = "zeros fill the rest" if given < count else "the rest are cut"
    return f"the explicit filler has {given} value(s) for {count} element(s); {fate}"
