"""Tensor types as NumPy dtypes, and constants as the bytes that a model stores."""

import functools
import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chef.arrays import Array
from chef.errors import ChefError, InvalidError

Raw = NDArray[np.uint8]
TypeName = str | int
"""A member of the schema's TensorType, or a number that the schema does not know."""

_NUMPY_TYPES = {
    name: np.dtype(name.lower())
    for name in (
        *("FLOAT16", "FLOAT32", "FLOAT64", "COMPLEX64", "COMPLEX128", "BOOL"),
        *("INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64"),
    )
} | {"STRING": np.dtype(object)}
_ML_TYPES = ("BFLOAT16", "FLOAT8_E4M3FN", "FLOAT8_E5M2")
# Packed several to a byte, lowest bits first; unpacked, they are 8-bit integers.
PACKED_BITS: dict[TypeName, int] = {"INT4": 4, "UINT4": 4, "INT2": 2}


@functools.cache
def dtype_of(type: TypeName) -> np.dtype[Any] | None:
    """The dtype of a type's values, or None for handles and block formats."""
    if type in _ML_TYPES:
        import ml_dtypes

        dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, str(type).lower()))
        return dtype
    if type in PACKED_BITS:
        return np.dtype(np.uint8 if type == "UINT4" else np.int8)
    return _NUMPY_TYPES.get(str(type))


@functools.cache
def type_of(dtype: np.dtype[Any]) -> str:
    name = "STRING" if dtype.kind in "OSU" else dtype.name.upper()
    if dtype_of(name) is None:
        raise ChefError(f"no tensor type holds NumPy's {dtype}")
    return name


def is_float(type: TypeName) -> bool:
    return "FLOAT" in str(type)


@functools.cache
def integer_range(type: TypeName) -> tuple[int, int] | None:
    """The lowest and highest value of an integer type."""
    dtype = dtype_of(type)
    if dtype is None or dtype.kind not in "iu":
        return None
    bits = PACKED_BITS.get(type, dtype.itemsize * 8)
    return (0, 2**bits - 1) if dtype.kind == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def byte_size(type: TypeName, count: int) -> int | None:
    """The bytes that `count` values take, or None where that depends on more than the type."""
    dtype = dtype_of(type)
    if dtype is None or type == "STRING":
        return None
    return -(-count * PACKED_BITS.get(type, dtype.itemsize * 8) // 8)


def is_array_shape(shape: Sequence[int]) -> bool:
    """NumPy limits the rank, and the other sizes even of an empty array."""
    return (
        len(shape) <= 32 and min(shape, default=0) >= 0 and math.prod(filter(None, shape)) < 2**58
    )


def decode(raw: Raw, type: TypeName, shape: Sequence[int]) -> Array:
    """Stored bytes as an array; a view of them unless the type is packed or STRING."""
    dtype, count = dtype_of(type), math.prod(shape)
    if dtype is None:
        raise InvalidError(f"{type} data has no array form; its bytes are in .buffer.raw")
    if not is_array_shape(shape):
        raise InvalidError(f"a constant cannot have the shape {list(shape)}", "data-size")
    if type == "STRING":
        values = _decode_strings(raw.tobytes())
        if values.size != count:
            problem = f"holds {values.size} strings, but its shape {list(shape)} needs {count}"
            raise InvalidError(problem, "data-size")
        return values.reshape(shape)
    if raw.size != (needed := byte_size(type, count)):
        problem = f"holds {raw.size} bytes, but {type} {list(shape)} needs {needed}"
        raise InvalidError(problem, "data-size")
    if bits := PACKED_BITS.get(type):
        # Moving each field to the top of its byte and back extends the sign.
        lifted = raw[:, None] << np.arange(8 - bits, -1, -bits, dtype=np.uint8)
        unpacked: Array = lifted.view(dtype) >> (8 - bits)
        return unpacked.reshape(-1)[:count].reshape(shape)
    return raw.view(dtype).reshape(shape)


def bytes_of(values: Array) -> Raw:
    """An array's memory in C order, copied only if it lies otherwise."""
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8)


def encode(values: Array, type: TypeName) -> Raw:
    """The bytes that store an array, which must already have the type's dtype."""
    if type == "STRING":
        return _encode_strings(values)
    flat = bytes_of(values)
    if bits := PACKED_BITS.get(type):
        packed = np.zeros(-(-flat.size * bits // 8), np.uint8)
        for position in range(8 // bits):
            part = flat[position :: 8 // bits]
            packed[: part.size] |= (part & (2**bits - 1)) << (position * bits)
        return packed
    return flat


def convert(values: Any, type: TypeName) -> Array:
    """Values in a type's dtype. Floats may be rounded; any other change is refused."""
    dtype = dtype_of(type)
    if dtype is None:
        raise ChefError(f"{type} tensors cannot be given as values")
    given = np.asarray(values, dtype=object if type == "STRING" else None)
    if type == "STRING":
        if not all(isinstance(item, str | bytes) for item in given.flat):
            raise ChefError("STRING values must be text or bytes")
        items = [item.encode() if isinstance(item, str) else bytes(item) for item in given.flat]
        return np.array(items, dtype=object).reshape(given.shape)
    if given.dtype == dtype and type not in PACKED_BITS:
        return given
    if given.dtype.kind == "V" and given.dtype.name.startswith("void"):
        # NumPy's files store bfloat16 and float8 as plain bytes.
        if type in _ML_TYPES and given.itemsize == dtype.itemsize:
            return given.view(dtype)
    elif given.dtype.kind not in ("OSUMm" if dtype.kind == "c" else "OSUMmc"):
        with np.errstate(all="ignore"):
            result = given.astype(dtype)
        if _kept(given, result, type):
            return result
    raise ChefError(f"these {given.dtype} values do not fit {type}")


def _kept(given: Array, result: Array, type: TypeName) -> bool:
    if is_float(type) or result.dtype.kind == "c":
        return np.array_equal(np.isfinite(given), np.isfinite(result))
    low, high = integer_range(type) or (0, 1)
    in_range = not given.size or low <= given.min().item() <= given.max().item() <= high
    return in_range and np.array_equal(given, result)


def _decode_strings(raw: bytes) -> Array:
    count = int.from_bytes(raw[:4], "little")
    if 8 + 4 * count <= len(raw):
        edges = struct.unpack_from(f"<{count + 1}I", raw, 4)
        if list(edges) == sorted(edges) and edges[-1] <= len(raw):
            return np.array([raw[edges[i] : edges[i + 1]] for i in range(count)], dtype=object)
    raise InvalidError("its table of string offsets does not fit its bytes", "data-size")


def _encode_strings(values: Array) -> Raw:
    items = values.reshape(-1).tolist()
    edges = np.cumsum([8 + 4 * len(items), *map(len, items)]).astype("<u4")
    parts = [struct.pack("<I", len(items)), edges.tobytes(), *items]
    return np.frombuffer(b"".join(parts), np.uint8)
