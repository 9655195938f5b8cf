"""Tensors, their quantization and their stored bytes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.model import dtypes
from chef.model.dtypes import Raw, TypeName
from chef.model.options import Options
from chef.model.sparsity import Sparsity

_NO_FLOATS = np.empty(0, np.float32)
_NO_INTEGERS = np.empty(0, np.int64)
_EMPTY_VECTORS: dict[str, Array] = {
    "min": _NO_FLOATS,
    "max": _NO_FLOATS,
    "scale": _NO_FLOATS,
    "zero_point": _NO_INTEGERS,
}


class Buffer:
    """Stored bytes. Tensors that share their data hold the same Buffer object."""

    __slots__ = ("raw",)

    def __init__(self, raw: Raw | bytes | memoryview) -> None:
        self.raw: Raw = raw if isinstance(raw, np.ndarray) else np.frombuffer(raw, np.uint8)

    def __len__(self) -> int:
        return self.raw.size

    def __bytes__(self) -> bytes:
        return self.raw.tobytes()

    def __repr__(self) -> str:
        return f"<Buffer of {self.raw.size} bytes>"


class Quantization:
    """real = scale * (stored - zero_point), for the whole tensor or along one dimension.

    The four vectors are arrays, empty when the model leaves them out.
    """

    __slots__ = ("details", "max", "min", "quantized_dimension", "scale", "zero_point")

    def __init__(
        self,
        scale: Any = _NO_FLOATS,
        zero_point: Any = _NO_INTEGERS,
        quantized_dimension: int = 0,
        min: Any = _NO_FLOATS,
        max: Any = _NO_FLOATS,
        details: Options | None = None,
    ) -> None:
        self.scale: Array = scale
        self.zero_point: Array = zero_point
        self.quantized_dimension = quantized_dimension
        self.min: Array = min
        self.max: Array = max
        self.details = details

    def __setattr__(self, name: str, value: Any) -> None:
        empty: Any = _EMPTY_VECTORS.get(name, value)
        if value is not empty:
            value = np.asarray(value, empty.dtype).reshape(-1)
        object.__setattr__(self, name, value)

    def values(self) -> dict[str, Any]:
        """The fields that say something, by name."""
        said = {name: vector for name in _EMPTY_VECTORS if (vector := getattr(self, name)).size}
        if self.quantized_dimension:
            said["quantized_dimension"] = self.quantized_dimension
        if self.details is not None:
            said["details"] = self.details
        return said

    def maps_like(self, other: "Quantization | None") -> bool:
        """Whether a stored value means the same real number under both."""
        return other is self or (
            other is not None
            and self.scale.tobytes() == other.scale.tobytes()
            and self.zero_point.tobytes() == other.zero_point.tobytes()
        )

    def __repr__(self) -> str:
        return f"Quantization({', '.join(f'{k}={v}' for k, v in self.values().items())})"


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
        values.flags.writeable = False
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
