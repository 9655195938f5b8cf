"""Model bytes to a Model."""

from typing import Any

import numpy as np

from chef.binary import appended
from chef.binary.flat_reader import FlatReader, Table
from chef.errors import ChefError, Finding
from chef.model import (
    Buffer,
    Dimension,
    Graph,
    Metadata,
    Model,
    Operator,
    OperatorCode,
    Options,
    Origin,
    Quantization,
    Signature,
    Sparsity,
    Tensor,
)
from chef.model.tables.compression import Compression
from chef.schema.formats import Format
from chef.schema.layout import float32_from_bits

INDEX_VECTORS = {"Int32Vector": "int32", "Uint16Vector": "uint16", "Uint8Vector": "uint8"}


def read_model(data: memoryview, format: Format, drop_unknown: bool = False) -> Model:
    """Constants stay views of `data`."""
    flat = FlatReader(data, format.schema, drop_unknown)
    reader = _Reader(data, format)
    model = reader.model(flat.root("Model"))
    appended.collect(model, data, flat.end, reader.spans)
    notes = (Finding("warning", "dropped-field", f"left out {what}") for what in flat.dropped)
    model.origin = Origin(findings=tuple(notes))
    return model


class _Reader:
    """Takes the fields that it knows out of each table; what remains becomes `extra`."""

    def __init__(self, data: memoryview, format: Format) -> None:
        self.spans: list[appended.Span] = []
        self._data = data
        self._format = format
        self._buffers: list[Buffer | None] = []
        self._by_place: dict[object, Buffer] = {}
        self._codes: list[OperatorCode] = []
        self._used_buffers: set[int] = set()
        self._used_codes: set[int] = set()

    def model(self, table: Table) -> Model:
        take = table.pop
        self._buffers = [self._stored(entry) for entry in take("buffers", ())] or [None]
        self._codes = [self._code(entry) for entry in take("operator_codes", ())]
        model = Model(format=self._format.name, extra=table)
        model.version = take("version", 0)
        model.description = take("description", None)
        model.graphs = [self._graph(entry) for entry in take("subgraphs", ())]
        model.signatures = [_signature(entry) for entry in take("signature_defs", ())]
        model.metadata = [
            Metadata(entry.get("name"), self._buffer(entry.get("buffer", 0), "a metadata entry"))
            for entry in take("metadata", ())
        ]
        model.metadata_buffers = [
            self._buffer(index, "metadata_buffer") for index in take("metadata_buffer", ())
        ]
        # Writing numbers buffers anew, but a table of values is known by its number.
        if compression := Compression.of(model):
            self._used_buffers -= compression.buffers()
        _mark_external(model)
        model.unreferenced_buffers = {
            index: buffer
            for index, buffer in enumerate(self._buffers)
            if buffer and index not in self._used_buffers
        }
        used = {self._codes[index] for index in self._used_codes}
        model.unused_codes = [code for code in dict.fromkeys(self._codes) if code not in used]
        _drop_empty(table)
        return model

    def _stored(self, table: Table) -> Buffer | None:
        # Offset 1 is the converter's placeholder for "none".
        if table.get("offset", 0) > 1:
            return self._external(table["offset"], table.get("size", 0))
        raw = table.get("data")
        if raw is None or not raw.size:
            return None
        return self._by_place.setdefault(id(raw), Buffer(raw))

    def _external(self, offset: int, size: int) -> Buffer | None:
        if offset + size > len(self._data):
            raise ChefError(
                f"data stored after the FlatBuffer reaches to byte {offset + size:,} of "
                f"{len(self._data):,}; the file is truncated or damaged"
            )
        if not size:
            return None
        self.spans.append((offset, offset + size))
        buffer = Buffer(self._data[offset : offset + size], external=True)
        return self._by_place.setdefault((offset, size), buffer)

    def _buffer(self, index: int, user: str) -> Buffer | None:
        if not 0 <= index < len(self._buffers):
            raise ChefError(f"{user} uses buffer {index}, but there are {len(self._buffers)}")
        # Runtimes take index 0 to mean "no data", whatever is there.
        if not index:
            return None
        self._used_buffers.add(index)
        return self._buffers[index]

    def _code(self, table: Table) -> OperatorCode:
        field = self._format.schema["OperatorCode"]["builtin_code"]
        wide = table.get("builtin_code", 0)
        narrow: int = table.get("deprecated_builtin_code", 0)
        # Old Circle files have only the one-byte code, where their own operators are negative.
        number = narrow if narrow < 0 else max(narrow, int(field.numbers.get(wide) or wide))
        type = field.names.get(number, number)
        return OperatorCode(type, table.get("version", 1), table.get("custom_code") or None)

    def _graph(self, table: Table) -> Graph:
        take = table.pop
        return Graph(
            [self._tensor(entry) for entry in take("tensors", ())],
            [self._operator(entry) for entry in take("operators", ())],
            list(take("inputs", ())),
            list(take("outputs", ())),
            take("name", None),
            table,
        )

    def _tensor(self, table: Table) -> Tensor:
        take = table.pop
        name = take("name", None)
        index = take("buffer", 0)
        if not index and self._buffers[0]:
            table["reads_buffer_zero"] = True
        quant, sparsity = take("quantization", None), take("sparsity", None)
        return Tensor(
            name,
            take("type", "FLOAT32"),
            take("shape", None),
            _quantization(quant) if quant else None,
            self._buffer(index, f"tensor {name!r}") if index else None,
            take("shape_signature", None) or None,
            take("is_variable", False),
            take("has_rank", False),
            _sparsity(sparsity) if sparsity is not None else None,
            table and _drop_empty(table),
        )

    def _operator(self, table: Table) -> Operator:
        take = table.pop
        index = take("opcode_index", 0)
        if index >= len(self._codes):
            raise ChefError(f"an operator uses code {index}, but there are {len(self._codes)}")
        self._used_codes.add(index)
        type, version, custom_code = self._codes[index]
        first, second = take("builtin_options", None), take("builtin_options2", None)
        operator = Operator(
            type,
            list(take("inputs", ())),
            list(take("outputs", ())),
            _options(first or second),
            version,
            custom_code,
            extra=table,
        )
        if first and second:
            operator.second_options = _options(second)
        if table:
            operator.intermediates = take("intermediates", ())
            operator.custom_options = self._stored({"data": take("custom_options", None)})
            offset = take("large_custom_options_offset", 0)
            size = take("large_custom_options_size", 0)
            if offset > 1 and size:
                operator.custom_options = self._external(offset, size)
                operator.large_custom_options = True
            _drop_empty(table)
        return operator


def _mark_external(model: Model) -> None:
    """If every constant lies after the FlatBuffer, that is the model's way and not each one's."""
    constants = [t.buffer for graph in model.graphs for t in graph.tensors if t.buffer is not None]
    if constants and all(buffer.external for buffer in constants):
        model.external_data = True
        for buffer in constants:
            buffer.external = False


def _drop_empty(table: Table) -> Table:
    for name in [name for name, value in table.items() if value in ((), [])]:
        del table[name]
    return table


def _options(member: tuple[str, Table] | None) -> Options | None:
    if member is None:
        return None
    table, values = member
    for name, value in values.items():
        if type(value) is np.ndarray:
            values[name] = _plain_vector(value)
    return Options.adopt(table, values)


def _plain_vector(array: Any) -> bytes | tuple[Any, ...] | None:
    if array.dtype == np.uint8:
        return bytes(array) or None
    if array.dtype == np.float32:
        return tuple(map(float32_from_bits, array.view(np.uint32).tolist()))
    return tuple(array.tolist())


def _quantization(table: Table) -> Quantization | None:
    details = _options(table.pop("details", None))
    quant = Quantization(**table, details=details)
    return quant if quant.scale.size or quant.values() else None


def _sparsity(table: Table) -> Sparsity:
    def vector(member: tuple[str, Table] | None) -> Any:
        return member and np.asarray(member[1].get("values", ()), INDEX_VECTORS[member[0]])

    dimensions = [Dimension.of(level, vector) for level in table.get("dim_metadata", ())]
    return Sparsity(table.get("traversal_order", ()), table.get("block_map", ()), dimensions)


def _signature(table: Table) -> Signature:
    take = table.pop
    inputs, outputs = (
        [(entry.get("name"), entry.get("tensor_index", 0)) for entry in take(side, ())]
        for side in ("inputs", "outputs")
    )
    return Signature(take("signature_key", None), take("subgraph_index", 0), inputs, outputs, table)
