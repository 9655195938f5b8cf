"""Numbers and booleans to and from text. Parsers raise ValueError with the cause."""

import functools
import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.errors import quoted
from chef.model import dtypes
from chef.model.dtypes import TypeName
from chef.schema.layout import float32_bits, float32_from_bits

_BOOLEANS = dict.fromkeys(["true", "t", "1", "yes", "on"], True)
_BOOLEANS |= dict.fromkeys(["false", "f", "0", "no", "off"], False)
_PLAIN_NAN = 0x7FC00000
_NAN_PREFIX = "nan:"
_FLOAT32 = struct.Struct("<f").pack


class Quoted(str):
    """A YAML scalar that is text whatever it looks like."""

    __slots__ = ()


def parse_bool(text: str) -> bool:
    try:
        return _BOOLEANS[text.strip().lower()]
    except KeyError:
        raise ValueError(f"{quoted(text)} is not true or false") from None


def parse_double(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        word = text.strip().lower()
        try:
            if word.startswith(_NAN_PREFIX):
                return float32_from_bits(int(word.removeprefix(_NAN_PREFIX), 16))
            if word.lstrip("+-") in (".inf", ".nan"):
                return float(word.replace(".", ""))
            value = float(int(word, 16) if "0x" in word else word.removesuffix("f"))
        except (ValueError, OverflowError, struct.error):
            raise ValueError(f"{quoted(text)} is not a number") from None
    if math.isinf(value) and "inf" not in text.lower():
        raise ValueError(f"{quoted(text)} is too large for a float")
    return value


@functools.lru_cache(maxsize=4096)
def parse_float(text: str) -> float:
    """A float32's value."""
    try:
        return float32_from_bits(float32_bits(parse_double(text)))
    except OverflowError:
        raise ValueError(f"{quoted(text)} is too large for a float32") from None


def integer_parser(type: object, low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        try:
            value = int(text)
        except ValueError:
            value = _unusual_integer(text)
        if not low <= value <= high:
            raise ValueError(f"{quoted(text)} is outside {type}, which holds {low} to {high}")
        return value

    return parse


def _unusual_integer(text: str) -> int:
    try:
        return int(text, 0)
    except ValueError:
        value = parse_double(text)
    if not value.is_integer():
        raise ValueError(f"{quoted(text)} is not a whole number")
    if abs(value) > 2**53:
        raise ValueError(f"{quoted(text)} is too large to be exact; write all its digits")
    return int(value)


def encode_text(text: str) -> bytes:
    """Readers keep bytes that are not UTF-8 as lone surrogates; this gives them back."""
    return text.encode("utf-8", "surrogateescape")


def decode_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


PARSERS: dict[str, Callable[[str], Any]] = {
    "bool": parse_bool,
    "float": parse_float,
    "double": parse_double,
    "string": str,
    "bytes": encode_text,
    **{
        kind: integer_parser(kind, *(dtypes.integer_range(kind.upper()) or (0, 0)))
        for kind in ("int32", "uint32", "int64", "uint64")
    },
}


class BadItemError(ValueError):
    """One of several values cannot be read."""

    def __init__(self, index: int, problem: str) -> None:
        super().__init__(problem)
        self.index = index


def parse_array(items: Sequence[str], type: TypeName) -> Array:
    """A flat array of a tensor type's values."""
    parse = _value_parser(type)
    values: list[Any] = []
    try:
        values.extend(map(parse, items))
    except ValueError as error:
        raise BadItemError(len(values), str(error)) from None
    dtype = dtypes.dtype_of(type)
    if not dtypes.is_float(type) or type == "FLOAT64":
        return np.array(values, dtype)
    exact = np.array(values, np.float64)
    with np.errstate(all="ignore"):
        # Through float32, as ONE rounds.
        result = exact.astype(np.float32).astype(dtype, copy=False)
        lost = np.isfinite(exact) != np.isfinite(result)
    if lost.any():
        index = int(lost.argmax())
        raise BadItemError(index, f"{quoted(items[index])} is outside the range of {type}")
    return result


@functools.cache
def _value_parser(type: TypeName) -> Callable[[str], Any]:
    if limits := dtypes.integer_range(type):
        return integer_parser(type, *limits)
    if dtypes.is_float(type):
        return parse_double
    return {"BOOL": parse_bool, "STRING": encode_text}.get(str(type), _parse_complex)


def _parse_complex(text: str) -> complex:
    try:
        return complex(text)
    except ValueError:
        raise ValueError(f"{quoted(text)} is not a complex number such as 1+2j") from None


def float32_array(values: Sequence[float]) -> Array:
    """Like np.array, but NaNs keep their bits."""
    if any(map(math.isnan, values)):
        return np.array([float32_bits(value) for value in values], np.uint32).view(np.float32)
    return np.array(values, np.float32)


def float32_list(values: Array) -> list[float]:
    """Like `tolist`, but NaNs keep their bits."""
    plain: list[float] = values.tolist()
    if math.isnan(sum(plain)):
        return [*map(float32_from_bits, values.view(np.uint32).tolist())]
    return plain


def format_float(value: float) -> str:
    """The shortest text that gives this float32 back, bit for bit."""
    if math.isnan(value):
        bits = float32_bits(value)
        return "nan" if bits == _PLAIN_NAN else f"{_NAN_PREFIX}{bits:#x}"
    return repr(shortest(np.float32(value)))


def shortest(value: np.float32) -> float:
    """The number with the fewest digits that means the same float32."""
    short = float(str(value))
    # Reading rounds twice, to float64 and then float32, which can miss by one bit.
    return short if _FLOAT32(short) == _FLOAT32(value) else float(value)


def format_array(values: Array) -> list[str]:
    flat = values.reshape(-1)
    if flat.dtype == object:
        return [decode_text(item) for item in flat]
    if flat.dtype == bool:
        return ["true" if item else "false" for item in flat.tolist()]
    if flat.dtype.kind == "c":
        return [repr(item).strip("()") for item in flat.tolist()]
    if flat.dtype.kind not in "iu" and flat.itemsize < 8:
        short = (flat if flat.dtype == np.float16 else flat.astype(np.float32)).astype(str)
        return [repr(float(item)) for item in short.tolist()]
    return list(map(repr, flat.tolist()))
