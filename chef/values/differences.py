"""Compare the values inside two models bit for bit, and say briefly how they differ."""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError, quoted
from chef.model import Buffer, Options, Quantization, Sparsity, Tensor
from chef.values.real_units import to_real
from chef.values.scalars import format_float

_CHUNK = 1 << 20
_LISTED = 8
_SHOWN_TEXT = 80


def changes(a: Any, b: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """The name of each differing part, and what became of it."""
    if a is b:
        return
    if isinstance(a, Options) and type(a) is not type(b) and b is not None:
        yield name, f"{a.table} -> {b.table}"
        return
    if isinstance(a, Buffer) and isinstance(b, Buffer):
        if not same_bytes(a.raw, b.raw):
            yield name, _bytes_change(a, b)
        return
    a, b = _opened(a), _opened(b)
    if isinstance(a, dict) and isinstance(b, dict):
        for key in a | b:
            yield from changes(a.get(key), b.get(key), f"{name}.{key}" if name else str(key))
    elif isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and a.shape == b.shape:
        if not same_bytes(a, b):
            yield name, f"{shown(a)} -> {shown(b)}" if a.size <= _LISTED else summary(a, b)
    elif isinstance(a, str) and isinstance(b, str) and max(len(a), len(b)) > _SHOWN_TEXT:
        if a != b:
            yield name, _text_change(a, b)
    elif _bits(a) != _bits(b):
        show = quoted if name == "name" else shown
        yield name, f"{show(a)} -> {show(b)}"


def data_change(a: Tensor, b: Tensor) -> str | None:
    if not a.buffer or not b.buffer:
        return f"{shown(a.buffer)} -> {shown(b.buffer)}" if a.buffer or b.buffer else None
    if same_bytes(a.buffer.raw, b.buffer.raw):
        return None
    try:
        old, new = (a.data, b.data) if a.type == b.type else (_real_values(a), _real_values(b))
    except ChefError:
        old = new = None
    if old is None or new is None or (a.type == b.type and same_bytes(old, new)):
        return _bytes_change(a.buffer, b.buffer)
    if old.size != new.size:
        return f"{shown(old)} -> {shown(new)}"
    said = summary(old, new) if a.type == b.type else f"as real numbers, {summary(old, new)}"
    return f"{shown(old)} -> {shown(new)} ({said})" if old.size <= _LISTED else said


def _real_values(tensor: Tensor) -> Array | None:
    """What the stored values stand for, if the tensor alone tells."""
    values, quant = tensor.data, tensor.scaling
    if values is None or values.dtype.kind in "Oc" or tensor.sparsity:
        return None
    if tensor.quant is not None and tensor.quant.details is not None:
        return None
    if quant is None or values.dtype.kind not in "iu":
        return values.astype(np.float64)
    try:
        return to_real(values, quant).astype(np.float64)
    except ChefError:
        return None


def _bytes_change(a: Buffer, b: Buffer) -> str:
    if max(len(a), len(b)) <= _LISTED:
        return f"bytes {shown(a.raw)} -> {shown(b.raw)}"
    if len(a) != len(b):
        return f"{shown(a)} -> {shown(b)}"
    count = sum(np.count_nonzero(x != y) for x, y in _chunks(a.raw, b.raw))
    return f"{count:,} of {len(a):,} bytes differ"


def _text_change(a: str, b: str) -> str:
    """Long texts from just before the place where they part."""
    shared = next((i for i, (x, y) in enumerate(zip(a, b)) if x != y), min(len(a), len(b)))
    start = max(shared - _SHOWN_TEXT // 4, 0)

    def excerpt(text: str) -> str:
        stop = start + _SHOWN_TEXT
        return quoted(f"{'...' * (start > 0)}{text[start:stop]}{'...' * (len(text) > stop)}")

    return f"{excerpt(a)} -> {excerpt(b)}"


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
    if isinstance(value, Buffer):
        return f"{len(value):,} bytes"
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
