"""A Model to a recipe tree that says only what differs from the defaults."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from chef.model import (
    Buffer,
    Dimension,
    Graph,
    Model,
    Operator,
    OperatorCode,
    Quantization,
    Signature,
    Tensor,
    flex,
)
from chef.model.alike import Memo, operator_key, quantization_key
from chef.model.labels import POSITION, labels_of, references, unique_names
from chef.recipe import custom, operator_names, options
from chef.recipe.cooking.operands import INDEX_TYPES, QUANT_VECTORS
from chef.recipe.message import Tree, fields_of
from chef.recipe.reversing.constants import INLINE_TEXT, ConstantSpeller
from chef.schema.formats import OPERATORS

_INDEX_NAMES = {dtype: name for name, dtype in INDEX_TYPES.items()}


class Omitted(NamedTuple):
    """What cooking gives back, though the recipe does not say it."""

    shapes: Collection[Tensor] = ()
    # Operators with an inferred output that must therefore state even a version of 1.
    versioned: Collection[Operator] = ()


class Reverser:
    """`fillers` stand in for the buffers whose identities are its keys.

    Equal shapes, quantizations and options are one object in the tree, and so are spelled once.
    """

    def __init__(
        self,
        model: Model,
        speller: ConstantSpeller,
        fillers: Mapping[int, Tree],
        full_names: bool,
        omitted: Omitted,
    ) -> None:
        self._model = model
        self._speller = speller
        self._fillers = fillers
        self._omitted = omitted
        naming = unique_names if full_names else labels_of
        self._labels = [naming(graph.tensors) for graph in model.graphs]
        self._metadata_names = {buffer: name for name, buffer in reversed(model.metadata)}
        # For each buffer that has been spelled: its graph and operand.
        self._owners: dict[int, tuple[int, str]] = {}
        self._shapes = Memo(lambda sizes: {"dim": sizes})
        self._quantizations: dict[Hashable, Tree] = {}
        self._operations: dict[Hashable, tuple[Tree, Tree]] = {}

    def tree(self) -> Tree:
        model, blob = self._model, self._speller.blob
        graphs = [self._graph(number, graph) for number, graph in enumerate(model.graphs)]
        tree = {
            "format": "CIRCLE" if model.format == "circle" else None,
            "model_version": None if model.version == 3 else model.version,
            "description": model.description,
            "ext_offset": model.external_data or None,
            **(graphs[0] if graphs else {"no_graph": True}),
            "graph": graphs[1:],
            "signature_def": [self._signature(signature) for signature in model.signatures],
            "metadata": [
                _said({"name": name, "data": self._metadata(buffer, name) or None})
                for name, buffer in model.metadata
            ],
            "metadata_buffer": [self._nameless(buffer) for buffer in model.metadata_buffers],
            "buffer": [
                {"index": index, "data": blob(buffer, "buffer")}
                for index, buffer in sorted(model.unreferenced_buffers.items())
            ],
            "unused_code": [_code(code) for code in model.unused_codes],
            **_sorted(model.extra),
            "appended": [
                _said({"position": part.position, "data": blob(part.buffer, "appended")})
                for part in model.appended
            ],
            "archive": blob(model.archive, "archive") or None,
        }
        return _said(tree)

    def _nameless(self, buffer: Any) -> Tree:
        # Under the same key as its named twin, the two cook to one buffer again.
        return self._metadata(buffer, self._metadata_names.get(buffer))

    def _metadata(self, buffer: Buffer | None, name: str | None) -> Tree:
        return self._speller.blob(buffer, name or "metadata", longest_text=INLINE_TEXT)

    def _graph(self, number: int, graph: Graph) -> Tree:
        labels = self._labels[number]
        usual = f"sub_{number}" if number else "main"
        tree = {
            "name": None if graph.name == usual else graph.name,
            "unnamed": graph.name is None or None,
            **_sorted(graph.extra),
            "operand": [self._operand(t, label, number) for t, label in zip(graph.tensors, labels)],
            "operation": [self._operation(operator, labels) for operator in graph.operators],
            "input": references(graph.inputs, labels),
            "output": references(graph.outputs, labels),
        }
        return _said(tree)

    def _operand(self, tensor: Tensor, label: str, graph: int) -> Tree:
        tree: Tree = {"name": label}
        if tensor.name != label:
            tree |= {"unnamed": True} if tensor.name is None else {"tensor_name": tensor.name}
        tree["type"] = tensor.type
        if tensor in self._omitted.shapes:
            tree["shape"] = {"auto": True}
        else:
            if tensor.shape is not None:
                tree["shape"] = self._shapes[tuple(tensor.shape)]
            if tensor.shape_signature:
                tree |= self._dynamic_sizes(tensor.shape or (), tensor.shape_signature)
        if tensor.buffer:
            tree |= self._data(tensor, label, graph)
        if tensor.quant is not None:
            key = quantization_key(tensor.quant), graph
            if (quant := self._quantizations.get(key)) is None:
                quant = self._quantizations[key] = self._quantization(tensor.quant, graph)
            tree |= quant
        if sparsity := tensor.sparsity:
            tree["sparsity"] = _said(
                {
                    "traversal_order": {"dim": sparsity.traversal_order},
                    "block_map": {"dim": sparsity.block_map} if sparsity.block_map else None,
                    "dim_metadata": [self._dimension(level) for level in sparsity.dimensions],
                }
            )
        if tensor.is_variable:
            tree["is_variable"] = True
        if tensor.has_rank:
            tree["has_rank"] = True
        return tree | _sorted(tensor.extra) if tensor.extra else tree

    def _dynamic_sizes(self, shape: Sequence[int], signature: Sequence[int]) -> Tree:
        """Where shapes follow from the inputs, an input's sizes must stand in one place."""
        axes = [axis for axis, size in enumerate(signature) if size == -1]
        same = [-1 if axis in axes else size for axis, size in enumerate(shape)] == [*signature]
        if self._omitted.shapes and axes and same:
            return {"dynamic_axes": axes}
        return {"shape_signature": self._shapes[tuple(signature)]}

    def _data(self, tensor: Tensor, label: str, graph: int) -> Tree:
        assert tensor.buffer is not None
        owner_graph, owner = self._owners.setdefault(id(tensor.buffer), (graph, label))
        if owner_graph != graph:
            return {"same_data_as": owner, "same_data_graph": owner_graph}
        if owner != label:
            return {"same_data_as": owner}
        place = {"ext_offset": True} if tensor.buffer.external else {}
        if id(tensor.buffer) in self._fillers:
            return {"filler": self._fillers[id(tensor.buffer)]} | place
        return self._speller.constant(tensor, tensor.buffer, label) | place

    def _quantization(self, given: Quantization, graph: int) -> Tree:
        quant: Tree = {}
        tree: Tree = {"quant": quant}
        for name, value in given.values().items():
            if name in QUANT_VECTORS:
                quant |= self._speller.vector(name, f"stored_{name}", value)
            elif name != "details":
                quant[name] = value
            elif value.table == "MXQuantization":
                tree["mx_quant"] = options.to_message(value, None, "TensorMXQuantization")
            else:
                details = options.to_message(value, None) | _scale_names(given, self._labels[graph])
                quant[options.DETAILS_FIELDS[value.table]] = _said(details)
        return tree if quant else _said(tree | {"quant": None})

    def _dimension(self, level: Dimension) -> Tree:
        tree: Tree = {"format": level.format, "dense_size": level.dense_size or None}
        for name, values in (("array_segments", level.segments), ("array_indices", level.indices)):
            if values is not None:
                type = _INDEX_NAMES.get(values.dtype.name, "INT32VEC")
                stored = values.astype(INDEX_TYPES[type], copy=False)
                tree[name] = self._speller.vector("dim", "stored", stored) | {"type": type}
        return _said(tree)

    def _operation(self, operator: Operator, labels: list[str]) -> Tree:
        if (like := self._operations.get(key := operator_key(operator))) is None:
            like = self._operations[key] = _code(operator.code), self._settings(operator)
        tree = like[0].copy()
        if operator in self._omitted.versioned:
            tree["version"] = operator.version
        if operator.inputs:
            tree["input"] = references(operator.inputs, labels)
        if operator.outputs:
            tree["output"] = references(operator.outputs, labels)
        if operator.intermediates:
            tree["intermediate"] = references(operator.intermediates, labels)
        tree |= like[1]
        return tree

    def _settings(self, operator: Operator) -> Tree:
        """What an operation says after its operands."""
        tree: Tree = {}
        self._options(operator, tree)
        if operator.is_custom or operator.custom_options:
            self._custom(operator, tree)
        return tree | _sorted(operator.extra) if operator.extra else tree

    def _options(self, operator: Operator, tree: Tree) -> None:
        _, own_table, own_field = OPERATORS.get(str(operator.type), (None, None, None))
        present = [o for o in (operator.options, operator.second_options) if o is not None]
        tables = [table.table for table in present]
        bare_by_default = operator.type in operator_names.BARE_BY_DEFAULT
        if not present and own_table and not bare_by_default:
            tree["no_options"] = True
        elif present and tables != [own_table]:
            tree["options_table"] = tables
        for table in present:
            message = options.to_message(table, self._model.format)
            attributes = None
            if custom.ATTRIBUTES in message and table is operator.options:
                attributes = custom.readable_attributes(message[custom.ATTRIBUTES])
            if attributes is not None:
                del message[custom.ATTRIBUTES]
            if message or bare_by_default:
                own = table.table == own_table
                if field := own_field if own else operator_names.table_field(table.table):
                    tree[field] = message
            if attributes is not None:
                tree["attributes"] = attributes

    def _custom(self, operator: Operator, tree: Tree) -> None:
        name, buffer = operator.custom_code, operator.custom_options
        if not buffer:
            if custom.ones_map(name, {}) is not None:
                tree["no_options"] = True
            return
        if operator.large_custom_options:
            tree["large_custom_options"] = True
        raw = bytes(buffer) if len(buffer) <= flex.LARGEST_MAP else b""
        values = custom.readable(raw)
        usual = operator.is_custom and "options_table" not in tree
        if values is None:
            tree["custom_bytes"] = self._speller.blob(buffer, operator.label)
        elif not usual or (ones := custom.ones_options(name, raw, values)) is None:
            tree["custom_options"] = values
        elif field := operator_names.CUSTOM_OPTION_FIELDS.get(name or ""):
            fields = fields_of(fields_of("Operation")[field].type)
            if message := {k: v for k, v in ones.items() if v != fields[k].default}:
                tree[field] = message

    def _signature(self, signature: Signature) -> Tree:
        labels = self._labels[signature.graph] if signature.graph < len(self._labels) else []

        def entry(name: str | None, index: int) -> Tree:
            known = 0 <= index < len(labels)
            target: Tree = {"tensor": labels[index]} if known else {"tensor_index": index}
            return _said({"name": name, **target})

        tree = {
            "signature_key": signature.key,
            "subgraph_index": signature.graph or None,
            "inputs": [entry(*pair) for pair in signature.inputs],
            "outputs": [entry(*pair) for pair in signature.outputs],
        }
        return _said(tree | signature.extra)


def _scale_names(quant: Quantization, labels: list[str]) -> Tree:
    positions = quant.scale_tensors()
    names: Tree = {}
    for field, name in zip(positions, references(positions.values(), labels)):
        # A name that looks like a number would be read as a position.
        names[field] = f"#{positions[field]}" if POSITION.fullmatch(name) else name or None
    return names | {"scales": "#-1"} if positions.get("scales") == -1 else names


def _code(code: OperatorCode) -> Tree:
    tree: Tree = {"type": operator_names.recipe_name(code.type)}
    if code.custom_code:
        tree["custom_code"] = code.custom_code
    if code.version != 1:
        tree["version"] = code.version
    return tree


def _sorted(extra: Any) -> Any:
    """A file's own order of fields must not show in the text."""
    if isinstance(extra, dict):
        return {key: _sorted(extra[key]) for key in sorted(extra) if extra[key] != ()}
    return [_sorted(item) for item in extra] if isinstance(extra, list) else extra


def _said(tree: Tree) -> Tree:
    return {key: value for key, value in tree.items() if value is not None and value != []}
