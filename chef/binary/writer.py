"""A Model to the bytes of either format. The same model always gives the same bytes."""

import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import Any, TypeVar

from chef.binary import appended, archive
from chef.binary.flat_reader import Table
from chef.binary.flat_writer import FILE_ALIGNMENT, FlatWriter, LackingError
from chef.binary.reader import INDEX_VECTORS
from chef.errors import ChefError, Finding, Path, quoted
from chef.files import Bytes
from chef.model import (
    Buffer,
    Graph,
    Model,
    Operator,
    OperatorCode,
    Options,
    Signature,
    Sparsity,
    Tensor,
)
from chef.model.alike import Memo, operator_key
from chef.model.labels import shortened
from chef.model.misuse import explained
from chef.schema.formats import Format

FLATBUFFER_LIMIT = 2**31 - 1
_LAST_ONE_BYTE_CODE = 127
# In a graph with fewer tensors, too few are alike.
_WORTH_COPYING = 200
_INDEX_TABLES = {dtype: table for table, dtype in INDEX_VECTORS.items()}
_Item = TypeVar("_Item")
_CODE_OF = attrgetter(*OperatorCode._fields)
_INTEGERS = Memo(lambda count: struct.Struct(f"<{count}i").pack)


def write_model(model: Model, format: Format) -> list[Bytes]:
    """The file's pieces in order; constants are among them uncopied.

    Whatever the format cannot express is refused, all in one error.
    """
    with explained(model):
        return _pieces(model, format)


def _pieces(model: Model, format: Format) -> list[Bytes]:
    buffers = {id(t.buffer): len(t.buffer) for g in model.graphs for t in g.tensors if t.buffer}
    external = model.external_data or sum(buffers.values()) > FLATBUFFER_LIMIT
    size = FILE_ALIGNMENT
    # Positions after the FlatBuffer depend on its size, and its size a little on them.
    while True:
        tail = _Tail(size)
        positions = [tail.add(p.buffer, appended.position_for(p, tail.end)) for p in model.appended]
        writer = _Writer(appended.repointed(model, positions), format, external, tail)
        pieces = writer.flatbuffer()
        size = writer.flat.size
        if size > FLATBUFFER_LIMIT:
            if external:
                raise ChefError("the model passes 2 GiB even without its constants")
            external, size = True, FILE_ALIGNMENT
        elif size <= tail.start or not tail.pieces:
            break
    if tail.pieces:
        pieces += (bytes(tail.start - size), *tail.pieces)
        size = tail.end
    if model.archive:
        return [*pieces, archive.placed_at(model.archive.raw.data, size)]
    return pieces if tail.pieces else [*pieces, bytes(-size % 4)]


class _Tail:
    """What follows the FlatBuffer."""

    def __init__(self, start: int) -> None:
        self.start = self.end = start
        self.pieces: list[Bytes] = []

    def add(self, buffer: Buffer, position: int | None = None) -> int:
        position = position or self.end + -self.end % FILE_ALIGNMENT
        self.pieces += (bytes(position - self.end), buffer.raw.data)
        self.end = position + len(buffer)
        return position


class _Writer:
    def __init__(self, model: Model, format: Format, external: bool, tail: _Tail) -> None:
        self._converting = model.format not in (None, format.name)
        self.flat = FlatWriter(format.schema, known_enums_only=self._converting)
        self._model = model
        self._format = format
        self._external = external
        self._tail = tail
        self._buffers: dict[int, Buffer] = dict(model.unreferenced_buffers)
        # Not a generator: its hold on `self` would keep the model alive until the collector ran.
        self._free_indices = itertools.filterfalse(self._buffers.__contains__, itertools.count(1))
        self._indices: dict[int, int] = {}
        self._empty_index = next(self._free_indices) if 0 in self._buffers else 0
        self._codes: dict[OperatorCode, int] = {}
        self._problems: list[Finding] = []

    def flatbuffer(self) -> list[Bytes]:
        model = self._model
        for graph in model.graphs:
            for tensor in graph.tensors:
                if tensor.buffer is not None:
                    self._index(tensor.buffer)
            for code in dict.fromkeys(map(_CODE_OF, graph.operators)):
                self._codes.setdefault(OperatorCode(*code), len(self._codes))
        constants = set(self._indices.values())
        root: Table = {
            "metadata": [{"name": n, "buffer": self._index(b)} for n, b in model.metadata] or None,
            "metadata_buffer": [self._index(buffer) for buffer in model.metadata_buffers] or None,
            # Written first, so the data lands at the end and reading the structure skips it.
            "buffers": self._buffer_tables(constants),
        }
        root["subgraphs"] = [self._graph(g, graph) for g, graph in enumerate(model.graphs)]
        root["signature_defs"] = [_signature(entry) for entry in model.signatures] or None
        unused = self._each((), "unused_codes", model.unused_codes, self._code)
        if not self._problems:
            root["operator_codes"] = [*map(self._code, self._codes), *unused]
        version = self._format.model_version if self._converting else model.version
        root |= {"version": version, "description": model.description, **model.extra}
        reference = self._attempt((), lambda: self.flat.table("Model", root))
        if self._problems:
            problems = sorted(self._problems, key=lambda problem: problem.path)
            raise ChefError.of(model.origin.placed(problems), most=len(problems))
        return self.flat.finish(reference, self._format.identifier)

    def _index(self, buffer: Buffer | None) -> int:
        if not buffer:
            return self._empty_index
        index = self._indices.get(id(buffer))
        if index is None:
            index = self._indices[id(buffer)] = next(self._free_indices)
            self._buffers[index] = buffer
        return index

    def _buffer_tables(self, constants: set[int]) -> list[int]:
        tables = {
            index: {"offset": self._tail.add(buffer), "size": len(buffer)}
            if index in constants and (self._external or buffer.external)
            else {"data": buffer.raw}
            for index, buffer in sorted(self._buffers.items())
        }
        written = {i: self.flat.table("Buffer", table) for i, table in reversed(tables.items())}
        empty = self.flat.table("Buffer", {})
        return [written.get(i, empty) for i in range(max([self._empty_index, *written]) + 1)]

    def _graph(self, number: int, graph: Graph) -> int:
        path = ("graphs", number)
        operator, tensor = self._operator, self._tensor
        if len(graph.tensors) < _WORTH_COPYING:
            operator, tensor = self._operator_table, self._tensor_table
        table = {
            "operators": self._each(path, "operators", graph.operators, operator),
            "tensors": self._each(path, "tensors", graph.tensors, tensor),
            "inputs": graph.inputs,
            "outputs": graph.outputs,
            "name": graph.name,
            **graph.extra,
        }
        return self._attempt(path, lambda: self.flat.table("SubGraph", table))

    def _tensor(self, tensor: Tensor) -> int:
        """Activations mostly differ only in their names, scales and zero points."""
        name, quant = tensor.name, tensor.quant
        if tensor.buffer is not None or tensor.sparsity or tensor.extra or not name:
            return self._tensor_table(tensor)
        try:
            holes = [name.encode("utf-8", "surrogateescape") + b"\0"]
        except ValueError:
            return self._tensor_table(tensor)
        if quant is not None:
            if quant.details or quant.min.size or quant.max.size or quant.quantized_dimension:
                return self._tensor_table(tensor)
            holes += quant.scale.tobytes(), quant.zero_point.tobytes()
        key = tensor.type, tensor.shape, tensor.shape_signature, tensor.is_variable, tensor.has_rank
        return self.flat.like_table(key, holes, self._tensor_table, tensor, name)

    def _tensor_table(self, tensor: Tensor) -> int:
        table: Table = {
            "shape": tensor.shape,
            "type": tensor.type,
            "buffer": self._index(tensor.buffer),
            "name": tensor.name,
            "is_variable": tensor.is_variable,
            "shape_signature": tensor.shape_signature,
            "has_rank": tensor.has_rank,
        }
        if tensor.quant is not None:
            quant = table["quantization"] = tensor.quant.values()
            if "details" in quant:
                quant["details"] = _member(quant["details"])
        if tensor.sparsity is not None:
            table["sparsity"] = _sparsity(tensor.sparsity)
        if tensor.extra:
            table |= tensor.extra
            if table.pop("reads_buffer_zero", False) and not tensor.buffer:
                table["buffer"] = 0
        return self.flat.table("Tensor", table)

    def _operator(self, operator: Operator) -> int:
        """Operators of a kind mostly differ only in their operands."""
        if operator.custom_options is not None:
            return self._operator_table(operator)
        inputs, outputs = operator.inputs, operator.outputs
        try:
            holes = _INTEGERS[len(inputs)](*inputs), _INTEGERS[len(outputs)](*outputs)
        except struct.error:
            return self._operator_table(operator)
        return self.flat.like_table(operator_key(operator), holes, self._operator_table, operator)

    def _operator_table(self, operator: Operator) -> int:
        if operator.type not in self._format.operators:
            self._operator_number(operator.type)
        table: Table = {
            "opcode_index": self._codes[operator.code],
            "inputs": operator.inputs,
            "outputs": operator.outputs,
            "intermediates": operator.intermediates or None,
            **operator.extra,
        }
        second_union = self._format.schema.unions["BuiltinOptions2"]
        for options in (operator.options, operator.second_options):
            if options is not None:
                field = "builtin_options2" if options.table in second_union else "builtin_options"
                if field in table:
                    raise ChefError("its two options tables belong to the same union")
                table[field] = _member(options)
        if custom := operator.custom_options:
            if operator.large_custom_options:
                table["large_custom_options_offset"] = self._tail.add(custom)
                table["large_custom_options_size"] = len(custom)
            else:
                table["custom_options"] = custom.raw
        return self.flat.table("Operator", table)

    def _operator_number(self, type: str | int) -> int:
        if isinstance(type, int) and not self._converting:
            return type
        if type not in self._format.operators:
            raise LackingError(f"the operator {type}")
        return self._format.operators[str(type)]

    def _code(self, code: OperatorCode) -> int:
        table = {
            "builtin_code": code.type,
            "deprecated_builtin_code": min(self._operator_number(code.type), _LAST_ONE_BYTE_CODE),
            "custom_code": code.custom_code,
            "version": code.version,
        }
        return self.flat.table("OperatorCode", table)

    def _each(
        self, path: Path, name: str, items: Sequence[_Item], write: Callable[[_Item], int]
    ) -> list[int]:
        """Write the items last to first, so that the file holds them in order."""
        references = [0] * len(items)
        for index in reversed(range(len(items))):
            try:
                references[index] = write(items[index])
            except ChefError as error:
                self._note((*path, name, index), error, items[index])
        return references

    def _attempt(self, path: Path, write: Callable[[], int]) -> int:
        try:
            return write()
        except ChefError as error:
            self._note(path, error, None)
            return 0

    def _note(self, path: Path, error: ChefError, item: object) -> None:
        subject = ""
        if isinstance(item, Tensor):
            subject = f"tensor {quoted(item.name and shortened(item.name))}: "
        elif isinstance(item, Operator):
            subject = f"{item.label}: "
        if isinstance(error, LackingError):
            code, problem = "not-in-format", f"{self._format.title} lacks {error}"
        else:
            code, problem = "bad-value", str(error)
        self._problems.append(Finding("error", code, subject + problem, path))


def _member(options: Options) -> tuple[str, Table]:
    # Runtimes read some option vectors without asking whether they are there: keep empty ones.
    return options.table, options.values()


def _sparsity(sparsity: Sparsity) -> Table:
    def vector(values: Any) -> tuple[str, Table] | None:
        if values is None:
            return None
        return _INDEX_TABLES.get(values.dtype.name, "Int32Vector"), {"values": values}

    levels = [
        {
            "format": level.format,
            "dense_size": level.dense_size,
            "array_segments": vector(level.segments),
            "array_indices": vector(level.indices),
        }
        for level in sparsity.dimensions
    ]
    return {
        "traversal_order": sparsity.traversal_order,
        "block_map": sparsity.block_map,
        "dim_metadata": levels,
    }


def _signature(signature: Signature) -> Table:
    def entries(pairs: list[tuple[str | None, int]]) -> Iterator[Table]:
        return ({"name": name, "tensor_index": index} for name, index in pairs)

    return {
        "inputs": list(entries(signature.inputs)),
        "outputs": list(entries(signature.outputs)),
        "signature_key": signature.key,
        "subgraph_index": signature.graph,
        **signature.extra,
    }
