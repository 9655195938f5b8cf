"""How a reversed recipe spells constants and other bytes: inline, or in the weights file."""

import binascii
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError
from chef.model import Buffer, Tensor, dtypes
from chef.recipe.cooking import fillers
from chef.recipe.message import NESTING, Tree
from chef.recipe.weights import WeightsWriter
from chef.values import scalars

INLINE_VALUES = 32
INLINE_BYTES = 512
INLINE_TEXT = 1 << 14
_PLAIN_CONTROLS = str.maketrans("\0\n\r\t", "    ")


class ConstantSpeller:
    """With no weights writer, everything stands inline."""

    def __init__(self, spelling: str, weights: WeightsWriter | None) -> None:
        self._spelling = spelling
        self._weights = weights

    def constant(self, tensor: Tensor, buffer: Buffer, label: str) -> Tree:
        """The operand's fields that give exactly these bytes."""
        if filler := _constant_filler(tensor, buffer):
            return filler
        count = fillers.value_count(tensor)
        if self._weights is not None and (count > INLINE_VALUES or len(buffer) > INLINE_BYTES):
            return {"stored": self._weights.add(label, _stored_form(tensor, buffer))}
        if self._spelling == "binary" and (count > INLINE_VALUES or tensor.type == "STRING"):
            return {"base64": _base64(buffer)}
        dense = tensor.shape or ()
        if items := _exact_text(buffer, tensor.type, dense):
            if self._spelling == "yaml" and tensor.shape is not None and not tensor.sparsity:
                return {"data": items, NESTING: dense if len(dense) == 2 else (len(items),)}
            return {"filler": {"tag": "explicit", "arg": items}}
        shaped = tensor.shape is not None and dtypes.is_array_shape(dense)
        if shaped and (items := _exact_text(buffer, tensor.type, (count,))):
            return {"data": items, NESTING: (count,)}
        return {"base64": _base64(buffer)}

    def vector(self, name: str, stored_name: str, values: Array) -> Tree:
        if self._weights is not None and values.size > INLINE_VALUES:
            return {stored_name: self._weights.add(name, values)}
        floats = values.dtype == np.float32
        return {name: scalars.float32_list(values) if floats else values.tolist()}

    def blob(self, buffer: Buffer | None, label: str, longest_text: int = INLINE_BYTES) -> Tree:
        if not buffer:
            return {}
        if self._weights is None or len(buffer) <= longest_text:
            text = scalars.decode_text(bytes(buffer))
            if text.translate(_PLAIN_CONTROLS).isprintable() and text.count("\0") < 16:
                return {"text": text}
        if self._weights is not None and len(buffer) > INLINE_BYTES:
            return {"stored": self._weights.add(label, buffer.raw)}
        return {"base64": _base64(buffer)}


def _base64(buffer: Buffer) -> str:
    return binascii.b2a_base64(buffer.raw.data, newline=False).decode()


def _stored_form(tensor: Tensor, buffer: Buffer) -> Array:
    """The typed array where that has the very same bytes, so that np.load shows values."""
    if tensor.type != "STRING" and tensor.type not in dtypes.PACKED_BITS:
        try:
            values = dtypes.decode(buffer.raw, tensor.type, tensor.shape or ())
        except ChefError:
            return buffer.raw
        return values
    return buffer.raw


def _constant_filler(tensor: Tensor, buffer: Buffer) -> Tree | None:
    width = dtypes.byte_size(tensor.type, 1)
    if width not in (1, 2, 4, 8) or tensor.type in dtypes.PACKED_BITS or tensor.sparsity:
        return None
    count = fillers.value_count(tensor)
    if count <= 8 or len(buffer) != count * width or not dtypes.is_array_shape(tensor.shape or ()):
        return None
    words: Any = buffer.raw.view(f"u{width}")
    if words[:8].tolist() != [words[-1]] * 8 or words.min() != words.max():
        return None
    items = _exact_text(Buffer(buffer.raw[:width]), tensor.type, ())
    return {"filler": {"tag": "constant", "arg": items}} if items else None


def _exact_text(buffer: Buffer, type: dtypes.TypeName, shape: tuple[int, ...]) -> list[str] | None:
    """The values as text, if reading that gives the bytes back: NaN payloads, say, do not."""
    try:
        with np.errstate(invalid="ignore"):
            items = scalars.format_array(dtypes.decode(buffer.raw, type, shape))
        if dtypes.integer_range(type) and type not in dtypes.PACKED_BITS:
            return items
        again = dtypes.encode(scalars.parse_array(items, type), type)
    except (ChefError, ValueError):
        return None
    return items if np.array_equal(again, buffer.raw) else None
