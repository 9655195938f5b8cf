"""A recipe's operands to tensors, constants included."""

import binascii
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError, Path, quoted
from chef.model import Buffer, Dimension, Quantization, Sparsity, Tensor, dtypes
from chef.model.sparsity import sparsify
from chef.recipe import options
from chef.recipe.cooking import fillers
from chef.recipe.message import NESTING, Tree, extras_of, fields_of
from chef.recipe.report import Report
from chef.recipe.weights import Folder
from chef.values import scalars

INDEX_TYPES = {"INT32VEC": "int32", "UINT16VEC": "uint16", "UINT8VEC": "uint8"}
QUANT_VECTORS = {"min": "float32", "max": "float32", "scale": "float32", "zero_point": "int64"}
_DATA_FIELDS = frozenset(["filler", "data", "base64", "stored", "same_data_as"])


def extras(tree: Tree, message: str) -> Tree:
    names = extras_of(message)
    return {} if names.isdisjoint(tree) else {k: v for k, v in tree.items() if k in names}


class OperandCook:
    """Call `fill` after the last `tensor`: values are made only once their total is known."""

    def __init__(
        self, report: Report, folder: Folder, weights: str | None, seed: int, max_bytes: int
    ) -> None:
        self._report = report
        self._folder = folder
        self._weights = weights
        self._seed = seed
        self._max_bytes = max_bytes
        self._bytes_asked = 0
        self._steps: list[Callable[[], None]] = []
        self._blobs: dict[Any, Buffer] = {}
        # By the identity of their trees, which equal ones share.
        self._quantizations: dict[tuple[int, int], Quantization | None] = {}

    def tensor(self, operand: Tree, path: Path) -> Tensor:
        get = operand.get
        shape, signature = get("shape"), get("shape_signature")
        tensor = Tensor(
            None if get("unnamed") else get("tensor_name", get("name", "")),
            get("type", "FLOAT32"),
            None if shape is None else shape.get("dim", ()),
            None,
            None,
            (signature and signature.get("dim")) or None,
            get("is_variable", False),
            get("has_rank", False),
            None,
            extras(operand, "Operand"),
        )
        field = "quant"
        try:
            if "quant" in operand or "mx_quant" in operand:
                key = id(get("quant")), id(get("mx_quant"))
                if (like := self._quantizations.get(key)) and like.details is None:
                    tensor.quant = like.clone()
                else:
                    tensor.quant = self._quantizations[key] = self._quantization(operand)
            if "dynamic_axes" in operand:
                field = "dynamic_axes"
                tensor.shape_signature = _signature(tensor, operand[field])
            if "sparsity" in operand:
                field = "sparsity"
                tensor.sparsity = self._sparsity(operand[field])
            if not _DATA_FIELDS.isdisjoint(operand):
                field, *others = sorted(_DATA_FIELDS.intersection(operand))
                if others:
                    raise ValueError(f"an operand takes {field} or {others[0]}, not both")
                self._constant(tensor, operand, field, (*path, field))
        except scalars.BadItemError as error:
            step = ("arg", error.index) if field == "filler" else _index_path(operand, error.index)
            self._report.error((*path, field, *step), "bad-value", str(error))
        except (ValueError, ChefError) as error:
            self._report.caught((*path, field), error)
        return tensor

    def share(self, tensor: Tensor, owner: Tensor) -> None:
        self._steps.append(lambda: setattr(tensor, "buffer", owner.buffer))

    def blob(self, blob: Tree | None, path: Path) -> Buffer | None:
        """Equal blobs share one buffer, as metadata listed in two ways does."""
        if not blob:
            return None
        try:
            if len(blob) > 1:
                raise ValueError(f"bytes are given in one way, not by {' and '.join(blob)}")
            ((field, text),) = blob.items()
            if (field, text) not in self._blobs:
                self._blobs[field, text] = Buffer(self._bytes(field, text))
            return self._blobs[field, text] or None
        except (ValueError, ChefError) as error:
            self._report.caught(path, error)
            return None

    def fill(self) -> None:
        for step in self._steps:
            step()

    def _bytes(self, field: str, text: str) -> Any:
        if field == "text":
            return scalars.encode_text(text)
        if field == "base64":
            compact = "".join(text.split())
            try:
                raw = binascii.a2b_base64(compact)
            except ValueError:
                raw = b""
            if binascii.b2a_base64(raw, newline=False).decode() != compact:
                raise ValueError("this is not base64")
            return raw
        if self._weights is None:
            raise ValueError("a stored value needs the recipe's `weights` file")
        try:
            return self._folder.stored(self._weights, text)
        except ChefError as error:
            # One wrong file would otherwise be reported for every constant.
            self._report.fatal(("weights",), "weights-mismatch", str(error))

    def _constant(self, tensor: Tensor, operand: Tree, field: str, path: Path) -> None:
        value = operand[field]
        if operand.get("shape", {}).get("auto"):
            if field == "data" or (field == "filler" and value.get("tag") == "file"):
                tensor.shape = None
            else:
                raise ValueError("the shape of this constant cannot be inferred")
        if field == "data":
            fillers.require_values(tensor)
            values = scalars.parse_array(value, tensor.type)
            tensor.shape = operand[NESTING] if tensor.shape is None else tensor.shape
            if values.size != (count := fillers.value_count(tensor)):
                shape = list(tensor.shape)
                raise ValueError(f"data has {values.size} value(s), but {shape} needs {count}")
            tensor.buffer = _buffer(values, tensor)
        elif field == "filler":
            self._filler(tensor, operand, path)
        elif field != "same_data_as":
            tensor.buffer = Buffer(self._bytes(field, value)) or None
        if operand.get("make_sparse"):
            if tensor.sparsity or not tensor.shape or tensor.type == "STRING":
                raise ValueError("make_sparse needs numbers, a shape, and no sparsity of its own")
            self._steps.append(functools.partial(self._make_sparse, tensor, path))
        if operand.get("ext_offset"):
            self._steps.append(functools.partial(_move_out, tensor))

    def _filler(self, tensor: Tensor, operand: Tree, path: Path) -> None:
        tag, arguments = operand["filler"].get("tag", "").lower(), operand["filler"].get("arg", ())
        if tag == "file":
            raw = fillers.from_file(tensor, arguments, self._folder, "type" in operand)
            tensor.buffer = Buffer(raw) or None
            self.count_bytes(raw.size, quoted(operand.get("name")), path)
            return
        filling = fillers.plan(tensor, tag, arguments, f"{self._seed}/{operand.get('name')}")
        if filling.remark:
            self._report.note(path, "filler-count", filling.remark)
        self.count_bytes(filling.size, quoted(operand.get("name")), path)
        self._steps.append(lambda: setattr(tensor, "buffer", _buffer(filling.make(), tensor)))

    def count_bytes(self, size: int, subject: str, path: Path) -> None:
        self._bytes_asked += size
        if self._bytes_asked > self._max_bytes:
            self._report.fatal(
                path,
                "limit",
                f"with {subject}, the recipe would make "
                f"{min(self._bytes_asked, 2**200) / 2**30:,.1f} GiB; the limit is "
                f"{self._max_bytes:,} bytes (--max-bytes raises it)",
            )

    def _make_sparse(self, tensor: Tensor, path: Path) -> None:
        try:
            dense = tensor.data
        except ChefError as error:
            self._report.error(path, "bad-data", f"the operand {error}")
            return
        if dense is not None:
            values, tensor.sparsity = sparsify(dense)
            tensor.buffer = _buffer(values, tensor)

    def _quantization(self, operand: Tree) -> Quantization | None:
        said: Tree = {}
        details = []
        for name, value in operand.get("quant", {}).items():
            vector = name.removeprefix("stored_")
            if vector in said:
                raise ValueError(f"quant takes {vector} or stored_{vector}, not both")
            if vector != name:
                said[vector] = self._bytes("stored", value).view(QUANT_VECTORS[vector])
            elif type(value) is dict:
                table = fields_of("TensorQuantization")[name].type
                details.append(options.from_message(table, value))
            elif value and name == "zero_point":
                said[name] = np.array(value, np.int64)
            elif value:
                said[name] = scalars.float32_array(value) if name in QUANT_VECTORS else value
        if (mx := operand.get("mx_quant")) is not None:
            details.append(options.from_message("MXQuantization", mx, "TensorMXQuantization"))
        if len(details) > 1:
            raise ValueError("an operand takes one kind of quantization details")
        if details:
            said["details"] = details[0]
        return Quantization.adopt(**said) if said else None

    def _sparsity(self, tree: Tree) -> Sparsity:
        def vector(index: Tree | None) -> Any:
            dtype = INDEX_TYPES.get((index or {}).get("type", ""))
            if index is None or dtype is None:
                if index and index.keys() - {"type"}:
                    raise ValueError(f"an index vector needs a type: {', '.join(INDEX_TYPES)}")
                return None
            if "stored" in index:
                return self._bytes("stored", index["stored"]).view(dtype)
            return dtypes.convert(index.get("dim", ()), dtype.upper())

        levels = [Dimension.of(level, vector) for level in tree.get("dim_metadata", ())]
        order, blocks = (tree.get(f, {}).get("dim", ()) for f in ("traversal_order", "block_map"))
        return Sparsity(order, blocks, levels)


def _signature(tensor: Tensor, axes: tuple[int, ...]) -> tuple[int, ...] | None:
    shape = tensor.shape or ()
    if tensor.shape_signature:
        raise ValueError("an operand takes dynamic_axes or shape_signature, not both")
    if axes and max(axes) >= len(shape):
        raise ValueError(f"the shape {list(shape)} has no axis {max(axes)}")
    return tuple(-1 if axis in axes else n for axis, n in enumerate(shape)) if axes else None


def _buffer(values: Array, tensor: Tensor) -> Buffer | None:
    return Buffer(dtypes.encode(values, tensor.type)) or None


def _move_out(tensor: Tensor) -> None:
    if tensor.buffer is not None:
        tensor.buffer.external = True


def _index_path(operand: Tree, flat_index: int) -> Path:
    path: Path = ()
    for length in reversed(operand[NESTING]):
        flat_index, index = divmod(flat_index, length)
        path = (index, *path)
    return path
