"""Reading the arguments of the array API. Whatever is wrong with one is a ChefError."""

import math
import operator
from collections.abc import Collection
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError, did_you_mean, quoted
from chef.kernels.geometry.pads import Margins, require_margin_table
from chef.kernels.geometry.pools import Pair
from chef.kernels.geometry.windows import AxisPadding
from chef.kernels.threads import usable_cores


def array(name: str, given: Any) -> Array:
    """An array of numbers or booleans, in the machine's byte order."""
    try:
        values = np.asarray(given)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidError(f"{name} is not an array: {error}") from None
    if values.dtype.kind not in "biufc" and not _is_from_ml_dtypes(values.dtype):
        raise InvalidError(f"{name} must hold numbers, not {values.dtype}", "type-mismatch")
    return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder("="))


def integer(name: str, given: Any) -> int:
    try:
        if not isinstance(given, bool | np.bool_):
            return operator.index(given)
    except TypeError:
        pass
    raise InvalidError(f"{name} must be an integer, not {quoted(given)}")


def flag(name: str, given: Any) -> bool:
    if not isinstance(given, int | np.bool_) or given not in (0, 1):
        raise InvalidError(f"{name} must be True or False, not {quoted(given)}")
    return bool(given)


def pair(name: str, given: Any) -> Pair:
    """Two integers, or one that stands for both."""
    first, second = _two(name, given) if _is_sequence(given) else (given, given)
    return integer(name, first), integer(name, second)


def choice(name: str, given: Any, choices: Collection[str]) -> str:
    """One of some words, in any letter case."""
    if not isinstance(given, str) or given.upper() not in choices:
        hint = did_you_mean(given, choices) if isinstance(given, str) else ""
        raise InvalidError(f"{name} is {quoted(given)}, but must be {' or '.join(choices)}{hint}")
    return given.upper()


def dimensions(given: Any) -> tuple[int, ...]:
    if not _is_sequence(given):
        raise InvalidError(f"a shape is a sequence of integers, not {quoted(given)}")
    shape = tuple(integer("a dimension", length) for length in given)
    if min(shape, default=0) < 0:
        raise InvalidError(f"the shape {list(shape)} has a negative dimension")
    return shape


def pool_padding(given: Any) -> tuple[AxisPadding, AxisPadding]:
    """SAME or VALID; or one number; or for each axis a number or a pair."""
    if isinstance(given, str):
        word = choice("padding", given, ("SAME", "VALID"))
        return word, word
    rows, columns = _two("padding", given) if _is_sequence(given) else (given, given)
    rows, columns = pair("padding", rows), pair("padding", columns)
    if min(*rows, *columns) < 0:
        raise InvalidError(f"padding is {quoted(given)}, but cannot be negative")
    return rows, columns


def margins(given: Any, rank: int) -> Margins:
    table = array("paddings", given)
    if rank == table.size == 0:
        return ()
    if table.dtype.kind not in "iu":
        raise InvalidError(f"the paddings must be integers, not {table.dtype}", "type-mismatch")
    require_margin_table(table.shape, rank)
    return tuple(map(tuple, table.tolist()))


def thread_count(given: Any) -> int:
    threads = usable_cores() if given is None else integer("threads", given)
    if threads < 1:
        raise InvalidError(f"threads is {threads}, but must be at least 1")
    return threads


def mapping(name: str, given: Any, dtype: np.dtype[Any]) -> tuple[float, int]:
    """A scale, rounded to float32, and a zero point that an integer type can hold."""
    if dtype.kind not in "iu":
        raise InvalidError(f"{name} is for integers, but the input is {dtype}", "bad-quantization")
    if not _is_sequence(given) or len(given) != 2:
        raise InvalidError(f"{name} must be (scale, zero_point), not {quoted(given)}")
    scales, zero_point = array("a scale", given[0]), integer("a zero point", given[1])
    is_real = scales.size == 1 and scales.dtype.kind in "iuf"
    with np.errstate(all="ignore"):
        scale = scales.astype(np.float32).item() if is_real else math.nan
    if not 0 < scale < math.inf:
        problem = f"the scale of {name} must be a positive float32, not {quoted(given[0])}"
        raise InvalidError(problem, "bad-quantization")
    if not np.iinfo(dtype).min <= zero_point <= np.iinfo(dtype).max:
        problem = f"the zero point of {name} is {zero_point}, which {dtype} cannot hold"
        raise InvalidError(problem, "bad-quantization")
    return scale, zero_point


def fill_value(given: Any, dtype: np.dtype[Any]) -> Array:
    """A NumPy value must have the dtype; a Python number must fit it, but for float rounding."""
    value = array("the pad value", given)
    if value.size != 1:
        raise InvalidError(f"the pad value must be one element, not of shape {list(value.shape)}")
    if value.dtype == dtype:
        return value.reshape(()).copy()
    if isinstance(given, np.ndarray | np.generic):
        problem = f"the pad value is {value.dtype}, but the input is {dtype}"
        raise InvalidError(problem, "type-mismatch")
    if value.dtype.kind != "c" or dtype.kind == "c":
        with np.errstate(all="ignore"):
            cast = value.reshape(()).astype(dtype)
        if "float" in dtype.name or dtype.kind == "c":
            fits = np.isfinite(cast) == np.isfinite(value).all()
        else:
            fits = cast.item() == value.item()
        if fits:
            return cast
    raise InvalidError(f"the pad value {quoted(given)} does not fit {dtype}", "type-mismatch")


def _is_sequence(given: Any) -> bool:
    return isinstance(given, tuple | list) or (isinstance(given, np.ndarray) and given.ndim > 0)


def _two(name: str, given: Any) -> tuple[Any, Any]:
    if len(given) != 2:
        raise InvalidError(f"{name} must be one value or two, not {quoted(given)}")
    return given[0], given[1]


def _is_from_ml_dtypes(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__module__ == "ml_dtypes"
