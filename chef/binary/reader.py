"""Model bytes to a Model."""

import itertools
from typing import Any

import numpy as np

from chef.binary import appended
from chef.binary.flat_reader import FlatReader, Table, Tables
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
from chef.model.dtypes import Raw
from chef.model.tables.compression import Compression
from chef.schema.formats import Format
from chef.schema.layout import float32_from_bits

INDEX_VECTORS = {"Int32Vector": "int32", "Uint16Vector": "uint16", "Uint8Vector": "uint8"}


def read_model(data: memoryview, format: Format, drop_unknown: bool = False) -> Model:
    """Constants stay views of `data`."""
    flat = FlatReader(data, format.schema, drop_unknown)
    reader = _Reader(data, format)
    model: Model = flat.root("Model", reader.models)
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

    def models(self, root: Tables) -> list[Model]:
        def take(name: str, make: Any = None) -> Any:
            return root.take(name, make)[0]

        self._buffers = take("buffers", self._stored) or [None]
        self._codes = [*map(self._code, take("operator_codes") or ())]
        model = Model(take("subgraphs", self._graphs) or [], self._format.name)
        model.version, model.description = take("version"), take("description")
        model.signatures = [*map(_signature, take("signature_defs") or ())]
        model.metadata = [
            Metadata(entry.get("name"), self._buffer(entry.get("buffer", 0), "a metadata entry"))
            for entry in take("metadata") or ()
        ]
        model.metadata_buffers = [
            self._buffer(index, "metadata_buffer") for index in take("metadata_buffer") or ()
        ]
        model.extra = _drop_empty(root.rest()[0])
        # Writing numbers buffers anew, but a table of values is known by its number.
        if compression := Compression.of(model):
            self._used_buffers -= compression.buffers()
        _mark_external(model)
        model.unreferenced_buffers = {
            index: buffer
            for index, buffer in enumerate(self._buffers)
            if buffer is not None and index not in self._used_buffers
        }
        used = {self._codes[index] for index in self._used_codes}
        model.unused_codes = [code for code in dict.fromkeys(self._codes) if code not in used]
        return [model]

    def _stored(self, tables: Tables) -> list[Buffer | None]:
        rows = zip(tables.take("data"), tables.take("offset"), tables.take("size"))
        # Offset 1 is the converter's placeholder for "none".
        return [
            self._external(offset, size) if offset > 1 else self._inline(raw)
            for raw, offset, size in rows
        ]

    def _inline(self, raw: Raw | None) -> Buffer | None:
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

    def _graphs(self, tables: Tables) -> list[Graph]:
        take = tables.take
        lists = take("tensors", self._tensors), take("operators", self._operators)
        columns = [*map(_lists, (*lists, take("inputs"), take("outputs")))]
        return [*map(Graph, *columns, take("name"), tables.rest())]

    def _tensors(self, tables: Tables) -> list[Tensor]:
        take, buffers = tables.take, self._buffers
        names, indices = take("name"), take("buffer")
        last = max(indices)
        self._buffer(last, f"tensor {names[indices.index(last)]!r}")
        self._used_buffers.update(filter(None, indices))
        tensors = [
            *map(
                Tensor,
                names,
                take("type"),
                take("shape"),
                take("quantization", _quantizations),
                [buffers[index] if index else None for index in indices],
                [signature or None for signature in take("shape_signature")],
                take("is_variable"),
                take("has_rank"),
                take("sparsity", lambda sparse: [*map(_sparsity, sparse.rest())]),
                [extra and _drop_empty(extra) for extra in tables.rest()],
            )
        ]
        for tensor, index in zip(tensors, indices) if buffers[0] else ():
            if not index:
                tensor.extra["reads_buffer_zero"] = True
        return tensors

    def _operators(self, tables: Tables) -> list[Operator]:
        take, codes = tables.take, self._codes
        indices = take("opcode_index")
        if (last := max(indices)) >= len(codes):
            raise ChefError(f"an operator uses code {last}, but there are {len(codes)}")
        self._used_codes.update(indices)
        types, versions, custom_codes = zip(*map(codes.__getitem__, indices))
        operands = _lists(take("inputs")), _lists(take("outputs"))
        options = map(_options, take("builtin_options"))
        operators = [*map(Operator, types, *operands, options, versions, custom_codes)]
        for operator, rest in zip(operators, tables.rest()):
            if rest:
                self._add_rare_fields(operator, rest)
        return operators

    def _add_rare_fields(self, operator: Operator, table: Table) -> None:
        take = table.pop
        second = _options(take("builtin_options2", None))
        if operator.options is None:
            operator.options = second
        else:
            operator.second_options = second
        operator.intermediates = take("intermediates", ())
        operator.custom_options = self._inline(take("custom_options", None))
        offset = take("large_custom_options_offset", 0)
        size = take("large_custom_options_size", 0)
        if offset > 1 and size:
            operator.custom_options = self._external(offset, size)
            operator.large_custom_options = True
        operator.extra = _drop_empty(table)


def _lists(column: list[Any]) -> list[list[Any]]:
    return [[*items] if items else [] for items in column]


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


def _quantizations(tables: Tables) -> list[Quantization | None]:
    rows = zip(
        *map(tables.take, ("scale", "zero_point", "quantized_dimension", "min", "max")),
        [details and _options(details) for details in tables.take("details")],
    )
    return [*itertools.starmap(_quantization, rows)]


def _quantization(
    scale: Any, zero_point: Any, dimension: int, low: Any, high: Any, details: Options | None
) -> Quantization | None:
    """Converters write an empty table for each float tensor."""
    if scale is zero_point is low is high is details is None and not dimension:
        return None
    quant = Quantization.adopt(scale, zero_point, dimension, low, high, details)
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
