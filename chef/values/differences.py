"""Compare the values inside two models bit for bit, and say briefly how they differ."""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError, quoted
from chef.model import Buffer, Options, Quantization, Sparsity, Tensor
from chef.values.scalars import format_float

_CHUNK = 1 << 20
_LISTED = 8


def changes(a: Any, b: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """The name of each differing part, and what became of it."""
    if a is b:
        return
    if isinstance(a, Options) and type(a) is not type(b) and b is not None:
        yield name, f"{a.table} -> {b.table}"
        return
    a, b = _opened(a), _opened(b)
    if isinstance(a, dict) and isinstance(b, dict):
        for key in a | b:
            yield from changes(a.get(key), b.get(key), f"{name}.{key}" if name else str(key))
    elif isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and a.shape == b.shape:
        if not same_bytes(a, b):
            yield name, f"{shown(a)} -> {shown(b)}" if a.size <= _LISTED else summary(a, b)
    elif _bits(a) != _bits(b):
        show = quoted if name == "name" else shown
        yield name, f"{show(a)} -> {show(b)}"


def data_change(a: Tensor, b: Tensor) -> str | None:
    if not a.buffer or not b.buffer:
        return f"{shown(a.buffer)} -> {shown(b.buffer)}" if a.buffer or b.buffer else None
    if same_bytes(a.buffer.raw, b.buffer.raw):
        return None
    try:
        old, new = (a.data, b.data) if a.type == b.type else (None, None)
    except ChefError:
        old = new = None
    if old is None or new is None or old.size != new.size or same_bytes(old, new):
        return next(changes(a.buffer, b.buffer))[1]
    if old.size <= _LISTED:
        return f"{shown(old)} -> {shown(new)} ({summary(old, new)})"
    return summary(old, new)


def same_bytes(a: Array, b: Array) -> bool:
    if a.dtype != b.dtype or a.size != b.size:
        return False
    if a.dtype == object:
        return bool(a.tolist() == b.tolist())
    return all(x.tobytes() == y.tobytes() for x, y in _chunks(a, b))


def summary(a: Array, b: Array) -> str:
    """How many values differ, and by how much at most."""
    count, largest = 0, 0.0
    for x, y in _chunks(a, b):
        if x.dtype == object or x.dtype != y.dtype:
            count += int(np.count_nonzero(x != y))
            continue
        differs = (x.view(np.uint8) != y.view(np.uint8)).reshape(x.size, -1).any(axis=1)
        wide = np.complex128 if x.dtype.kind == "c" else np.float64
        with np.errstate(all="ignore"):
            distances = np.abs(x[differs].astype(wide) - y[differs].astype(wide))
        count += distances.size
        largest = float(np.max(distances, initial=largest))
    extent = "" if a.dtype == object else f", by at most {largest:.6g}"
    return f"{count:,} of {a.size:,} values differ{extent}"


def shown(value: Any) -> str:
    value = _opened(value)
    if isinstance(value, np.ndarray):
        return (
            shown(value.reshape(-1).tolist()) if value.size <= _LISTED else f"{value.size:,} values"
        )
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {shown(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(shown, value[:16]))}{', ...' if len(value) > 16 else ''}]"
    if isinstance(value, float):
        return format_float(value) if abs(value) < 3e38 else repr(value)
    if isinstance(value, str) and value.isupper() and value.isidentifier():
        return value
    return "none" if value is None else quoted(value)


def _chunks(a: Array, b: Array) -> Iterator[tuple[Array, Array]]:
    x, y = np.ascontiguousarray(a).reshape(-1), np.ascontiguousarray(b).reshape(-1)
    return ((x[i : i + _CHUNK], y[i : i + _CHUNK]) for i in range(0, x.size, _CHUNK))


def _opened(value: Any) -> Any:
    if isinstance(value, Options | Quantization):
        return value.values()
    if isinstance(value, Buffer):
        return value.raw
    if isinstance(value, Sparsity):
        levels = {
            f"dimensions[{i}]": {name: getattr(level, name) for name in level.__slots__}
            for i, level in enumerate(value.dimensions)
        }
        return {"traversal_order": value.traversal_order, "block_map": value.block_map, **levels}
    return value


def _bits(value: Any) -> Any:
    """A form in which equal means the same bits, and a stated default equals an absent one."""
    if isinstance(value, float):
        return struct.pack("d", value)
    if isinstance(value, np.ndarray):
        return value.dtype, value.tobytes()
    if isinstance(value, list | tuple):
        return tuple(map(_bits, value))
    if isinstance(value, dict):
        return {k: _bits(v) for k, v in value.items() if not isinstance(v, tuple) or v}
    return value
