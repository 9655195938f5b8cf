"""TFLite Micro's three ways to store a constant in few bits. All read the highest bit first."""

import math

import numpy as np

from chef.arrays import Array, DType, Shape
from chef.errors import InvalidError, UnsupportedError
from chef.model.tensor import Quantization

WIDEST_INDEX = 7


def looked_up(
    packed: Array, bits: int, tables: Array, shape: Shape, quant: Quantization | None
) -> Array:
    """From indices of so many bits, into a table of values for each channel."""
    if not 1 <= bits <= WIDEST_INDEX:
        raise InvalidError(f"has indices of {bits} bits, not 1 to {WIDEST_INDEX}", "data-size")
    indices = np.packbits(_bits(packed, math.prod(shape) * bits).reshape(-1, bits), 1) >> 8 - bits
    channels = _channels(shape, quant)
    length = tables.size // channels.size
    if (highest := indices.max(initial=0)) >= length:
        raise InvalidError(f"has the index {highest}, beyond a table of {length}", "data-size")
    return np.asarray(tables.take(channels * length + indices.reshape(shape)))


def pruned(mask: Array, values: Array, shape: Shape, quant: Quantization | None) -> Array:
    """From a bit for each value, and those values that are not the zero point."""
    kept, result = _bits(mask, math.prod(shape)).view(bool), np.zeros(shape, values.dtype)
    if quant is not None and quant.zero_point.size:
        result[...] = quant.zero_point.take(_channels(shape, quant), mode="clip")
    if (count := np.count_nonzero(kept)) > values.size:
        raise InvalidError(f"has {count} values marked, but {values.size} stored", "data-size")
    result.reshape(-1)[kept] = values[:count]
    return result


def huffman(stream: Array, tables: Array, first_bits: int, count: int) -> Array:
    """From codes, and the tables that lead from their bits to a value or to a further table.

    An entry is a bit that says which, a four-bit number of bits, and the value or the distance.
    """
    value_bits = 8 * tables.itemsize - 5
    # The 24 bits from each byte on hold any 16 bits that start within that byte.
    wide = np.append(stream, [0] * 4).astype(np.uint32)
    windows, entries = (wide[:-2] << 16 | wide[1:-1] << 8 | wide[2:]).tolist(), tables.tolist()
    values: list[int] = []
    position, place, bits = 0, 0, first_bits
    try:
        while len(values) < count:
            place += windows[position >> 3] >> 24 - (position & 7) - bits & (1 << bits) - 1
            head, rest = divmod(entries[place], 1 << value_bits)
            if head & 16:
                values.append(rest)
                position, place, bits = position + min(head & 15, bits), 0, first_bits
            else:
                position, place, bits = position + bits, place + rest, head + 1
    except IndexError:
        raise InvalidError("has codes that lead beyond their end or tables", "data-size") from None
    return np.array(values, np.int64)


def whole_values(raw: Array, dtype: DType) -> Array:
    """As many as the bytes hold."""
    return raw[: raw.size - raw.size % dtype.itemsize].view(dtype)


def _bits(packed: Array, count: int) -> Array:
    if count > 8 * packed.size:
        raise InvalidError(f"has {packed.size} bytes for {count} bits", "data-size")
    return np.unpackbits(packed, count=count)


def _channels(shape: Shape, quant: Quantization | None) -> Array:
    """Each value's channel, in a shape that broadcasts."""
    if quant is None or quant.scale.size <= 1:
        return np.zeros((), np.intp)
    axis = quant.quantized_dimension
    if axis not in (0, len(shape) - 1) or shape[axis:][:1] != quant.scale.shape:
        raise UnsupportedError("needs its scales along the first or the last axis to be unpacked")
    return np.arange(shape[axis]).reshape(-1, *[1] * (len(shape) - axis - 1))
