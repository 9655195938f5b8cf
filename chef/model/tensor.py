"""Tensors, their quantization and their stored bytes."""

import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError, quoted
from chef.model import dtypes
from chef.model.dtypes import Raw, TypeName
from chef.model.options import Options
from chef.model.sparsity import Sparsity

SCALE_FIELDS = ("scales", "zero_points")
"""The fields of quantization details that hold a tensor's position."""

_NO_FLOATS = np.empty(0, np.float32)
_NO_INTEGERS = np.empty(0, np.int64)
_EMPTY_VECTORS: dict[str, Array] = {
    "min": _NO_FLOATS,
    "max": _NO_FLOATS,
    "scale": _NO_FLOATS,
    "zero_point": _NO_INTEGERS,
}


class Buffer:
    """Stored bytes, read-only. Tensors that share their data hold the same Buffer object.

    An `external` constant is stored after the FlatBuffer, even if the model's others are not.
    """

    __slots__ = ("external", "raw")

    def __init__(self, raw: Raw | bytes | memoryview, external: bool = False) -> None:
        self.raw: Raw = raw if isinstance(raw, np.ndarray) else np.frombuffer(raw, np.uint8)
        self.external = external
        if self.raw.flags.writeable:
            self.raw = self.raw.view()
            self.raw.flags.writeable = False

    def __len__(self) -> int:
        return self.raw.size

    def __bytes__(self) -> bytes:
        return self.raw.tobytes()

    def __repr__(self) -> str:
        return f"<Buffer of {self.raw.size} bytes>"


class Twins(dict[Any, Any]):
    """The copy of each Buffer, so that what was shared in the original is shared in a clone."""

    def __missing__(self, buffer: Buffer | None) -> Buffer | None:
        twin = self[buffer] = None if buffer is None else Buffer(buffer.raw, buffer.external)
        return twin


class Quantization:
    """real = scale * (stored - zero_point), for the whole tensor or along one dimension.

    The four vectors are arrays, empty when the model leaves them out.
    """

    __slots__ = ("details", "max", "min", "quantized_dimension", "scale", "zero_point")
    scale: Array
    zero_point: Array
    quantized_dimension: int
    min: Array
    max: Array
    details: Options | None

    def __init__(
        self,
        scale: Any = _NO_FLOATS,
        zero_point: Any = _NO_INTEGERS,
        quantized_dimension: int = 0,
        min: Any = _NO_FLOATS,
        max: Any = _NO_FLOATS,
        details: Options | None = None,
    ) -> None:
        self.scale, self.zero_point, self.min, self.max = scale, zero_point, min, max
        self.quantized_dimension, self.details = quantized_dimension, details

    @staticmethod
    def adopt(
        scale: Array | None = None,
        zero_point: Array | None = None,
        quantized_dimension: int = 0,
        min: Array | None = None,
        max: Array | None = None,
        details: Options | None = None,
    ) -> "Quantization":
        """For readers, whose vectors are flat and of the right type already."""
        quant = object.__new__(Quantization)
        _put_scale(quant, _NO_FLOATS if scale is None else scale)
        _put_zero_point(quant, _NO_INTEGERS if zero_point is None else zero_point)
        _put_dimension(quant, quantized_dimension)
        _put_min(quant, _NO_FLOATS if min is None else min)
        _put_max(quant, _NO_FLOATS if max is None else max)
        _put_details(quant, details)
        return quant

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _EMPTY_VECTORS:
            value = _vector(name, value, _EMPTY_VECTORS[name])
        object.__setattr__(self, name, value)

    def values(self) -> dict[str, Any]:
        """The fields that say something, by name."""
        said = {name: vector for name in _EMPTY_VECTORS if (vector := getattr(self, name)).size}
        if self.quantized_dimension:
            said["quantized_dimension"] = self.quantized_dimension
        if self.details is not None:
            said["details"] = self.details
        return said

    def clone(self) -> "Quantization":
        low, high = self.min, self.max
        return self.adopt(
            self.scale.copy(),
            self.zero_point.copy(),
            self.quantized_dimension,
            low.copy() if low.size else None,
            high.copy() if high.size else None,
            self.details and self.details.clone(),
        )

    def scale_tensors(self) -> dict[str, int]:
        """The positions of the tensors that hold blockwise or multi-axis scales, by field."""
        if (details := self.details) is None:
            return {}
        return {name: getattr(details, name) for name in SCALE_FIELDS if name in details.fields}

    def maps_like(self, other: "Quantization | None") -> bool:
        """Whether a stored value means the same real number under both."""
        return other is self or (
            other is not None
            and self.scale.tobytes() == other.scale.tobytes()
            and self.zero_point.tobytes() == other.zero_point.tobytes()
        )

    def __repr__(self) -> str:
        return f"Quantization({', '.join(f'{k}={v}' for k, v in self.values().items())})"


# The slots' own setters, which go round `__setattr__`.
_put_details, _put_max, _put_min, _put_dimension, _put_scale, _put_zero_point = (
    vars(Quantization)[name].__set__ for name in Quantization.__slots__
)


def _vector(name: str, values: Any, like: Array) -> Array:
    if type(values) is not np.ndarray or values.dtype is not like.dtype:
        try:
            values = dtypes.convert(values, dtypes.type_of(like.dtype))
        except (ChefError, ValueError):
            wanted = "float32 numbers" if like.dtype.kind == "f" else "whole numbers"
            raise ChefError(f"{name} takes {wanted}, not {quoted(values)}") from None
    flat: Array = values if values.ndim == 1 else values.reshape(-1)
    return flat


@dataclass(slots=True, eq=False)
class Tensor:
    """`name` and `shape` are None when the model leaves them out.

    `extra` holds rarely used schema fields by name, such as `variant_tensors`.
    """

    name: str | None = None
    type: TypeName = "FLOAT32"
    shape: tuple[int, ...] | None = None
    quant: Quantization | None = None
    buffer: Buffer | None = None
    shape_signature: tuple[int, ...] | None = None
    is_variable: bool = False
    has_rank: bool = False
    sparsity: Sparsity | None = None
    extra: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def constant(cls, name: str, values: Any, quant: Quantization | None = None) -> "Tensor":
        """A constant with the type and shape of an array."""
        tensor = cls(name, dtypes.type_of(np.asarray(values).dtype), quant=quant)
        tensor.data = values
        return tensor

    def clone(self, twins: Twins | None = None) -> "Tensor":
        twins = Twins() if twins is None else twins
        return Tensor(
            self.name,
            self.type,
            None if self.shape is None else tuple(self.shape),
            self.quant and self.quant.clone(),
            twins[self.buffer],
            self.shape_signature and tuple(self.shape_signature),
            self.is_variable,
            self.has_rank,
            self.sparsity and copy.deepcopy(self.sparsity),
            copy.deepcopy(self.extra) if self.extra else {},
        )

    @property
    def dtype(self) -> np.dtype[Any] | None:
        return dtypes.dtype_of(self.type)

    @property
    def scaling(self) -> Quantization | None:
        """Its quantization if that has a scale; converters also store only a min and max."""
        return self.quant if self.quant is not None and self.quant.scale.size else None

    @property
    def has_own_values(self) -> bool:
        """Whether it has values before anything writes to it: a constant or a variable."""
        return bool(self.buffer or self.is_variable or "external_buffer" in self.extra)

    @property
    def data(self) -> Array | None:
        """A constant's values as a read-only array; for a sparse tensor, its stored values.

        Assigning an array gives the tensor a buffer of its own, and the array's shape.
        """
        if self.buffer is None:
            return None
        raw, shape = self.buffer.raw, self.shape or ()
        if self.sparsity:
            # ONE pads a sparse tensor's values to its dense size.
            shape = (self.sparsity.stored_count(),)
            raw = raw[: dtypes.byte_size(self.type, shape[0])]
        values = dtypes.decode(raw, self.type, shape)
        values.setflags(write=False)
        return values

    @data.setter
    def data(self, values: Any) -> None:
        if values is None:
            self.buffer = None
            return
        array = dtypes.convert(values, self.type)
        raw = dtypes.encode(array.copy(), self.type)
        self.buffer = Buffer(raw) if raw.size else None
        if self.sparsity is None or array.shape != (self.sparsity.stored_count(),):
            self.sparsity = None
            if array.shape != self.shape:
                self.shape, self.shape_signature = array.shape, None
