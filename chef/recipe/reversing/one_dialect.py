"""Hold a recipe tree to what ONE's own cookers read, and read as it is meant."""

import decimal
import functools
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from chef.errors import ChefError, Finding, Path, quoted
from chef.model import Graph, Model, Operator, Tensor
from chef.model.labels import RAW_INDEX
from chef.recipe import custom, operator_names
from chef.recipe.message import NESTING, ROOT, Tree, enum_members, fields_of
from chef.schema.formats import CIRCLE, OPERATORS, TFLITE
from chef.values import scalars

_SMALLEST_NORMAL = np.finfo(np.float32).tiny
_MEMBERS = "-"
_IN_WORDS = {
    "base64": "bytes that no list of values gives",
    "no_options": "a custom operator without its options",
    "custom_bytes": "these custom options",
    "custom_options": "these custom options",
    "options_table": "another operator's options",
    "no_graph": "a model without a graph",
    "metadata": "compressed constants",
    "buffer": "compressed constants",
}


def restrict(tree: Tree, model: Model) -> list[str]:
    """Respell the model's tree in place, and say what changes. Refuses what ONE cannot express."""
    dialect = _Dialect(model.format or TFLITE.name)
    tree.pop("format", None)
    graphs = [tree, *tree.get("graph", ())]
    for number, (graph, spelled) in enumerate(zip(model.graphs, graphs)):
        dialect.graph(graph, spelled, ("graphs", number))
    dialect.note((), "the model", dialect.lacking(tree, ROOT, ("operand", "operation")))
    if dialect.problems:
        raise ChefError.of(model.origin.placed(dialect.problems))
    return [*dialect.notes]


@functools.cache
def _messages(tool: str) -> dict[str, dict[str, str]]:
    """The type of each field of each message that the tool knows."""
    messages: dict[str, dict[str, str]] = {}
    with open(os.path.join(os.path.dirname(__file__), "one_fields.tsv"), encoding="utf-8") as file:
        for line in file.read().splitlines():
            if not line.startswith("#"):
                message, field, type, tools = line.split("\t")
                if tool in tools.split():
                    messages.setdefault(message, {})[field] = type
    return messages


class _Dialect:
    def __init__(self, format: str) -> None:
        self._format = format
        self._tool = "circlechef" if format == CIRCLE.name else "tflchef"
        self._messages = _messages(self._tool)
        self.problems: list[Finding] = []
        self.notes: dict[str, None] = {}

    def graph(self, graph: Graph, tree: Tree, path: Path) -> None:
        ends = {*graph.inputs, *graph.outputs}
        for index, (tensor, operand) in enumerate(zip(graph.tensors, tree.get("operand", ()))):
            lacks = [*self._operand(tensor, operand, index in ends)]
            self.note((*path, "tensors", index), f"tensor {quoted(graph.label(index))}", lacks)
        for at, (operator, operation) in enumerate(zip(graph.operators, tree.get("operation", ()))):
            self.note(
                (*path, "operators", at), operator.label, self._operation(operator, operation)
            )

    def note(self, path: Path, subject: str, lacks: Any) -> None:
        if listed := "; ".join(dict.fromkeys(lacks)):
            problem = f"{subject}: ONE's {self._tool} cannot express {listed}"
            self.problems.append(Finding("error", "not-in-dialect", problem, path))

    def lacking(self, tree: Tree, message: str, skipped: tuple[str, ...] = ()) -> Iterator[str]:
        known = self._messages.get(message, {})
        for name, value in tree.items():
            if name in skipped or name == NESTING:
                continue
            if name not in known:
                plain = isinstance(value, int | float | str) and name not in _IN_WORDS
                yield f"{name}: {quoted(value)}" if plain else _IN_WORDS.get(name, f"its {name}")
                continue
            type = known[name]
            members = self._messages.get(type, {}).get(_MEMBERS)
            for item in value if isinstance(value, list | tuple) else [value]:
                if isinstance(item, dict):
                    yield from self.lacking(item, type, skipped)
                elif (members and item not in members.split()) or (type == "uint32" and item < 0):
                    yield f"the {name} {item}"
                elif name in ("input", "output") and RAW_INDEX.fullmatch(item):
                    yield "a reference to a tensor that does not exist"

    def _operand(self, tensor: Tensor, operand: Tree, is_end: bool) -> Iterator[str]:
        if "data" in operand:
            operand["filler"] = {"tag": "explicit", "arg": operand.pop("data")}
            self.notes["ONE pads the values of sparse tensors with zeros"] = None
        if filler := operand.get("filler"):
            if is_end:
                yield "a constant as a graph's input or output"
            if filler["tag"] == "constant" and tensor.type == "FLOAT16":
                count = len(tensor.buffer or b"") // 2
                operand["filler"] = {"tag": "explicit", "arg": filler["arg"] * count}
            elif filler["tag"] != "gaussian" and tensor.type == "FLOAT32":
                _spell_subnormals(filler["arg"])
        yield from self.lacking(operand, "Operand")

    def _operation(self, operator: Operator, operation: Tree) -> Iterator[str]:
        if operator.is_custom:
            if self._format == CIRCLE.name or custom.ones_map(operator.custom_code, {}) is None:
                yield "this custom operator"
                return
            given = operation.get("max_pool_with_argmax_options", {})
            pairs = (("filter_width", "filter_height"), ("stride_w", "stride_h"))
            if any(given.get(width) != given.get(height) for width, height in pairs):
                yield "a window or stride that is not square, whose sides it swaps"
        elif not operator_names.one_cooks(operator.type, self._format):
            convertible = operator_names.one_cooks(operator.type, TFLITE.name)
            yield "this operator" + "; its tflchef can, so convert to TFLite first" * convertible
            return
        elif field := OPERATORS[str(operator.type)].options_field:
            self._options(operator, operation, field)
        yield from self.lacking(operation, "Operation")

    def _options(self, operator: Operator, operation: Tree, field: str) -> None:
        known = self._messages.get(self._messages["Operation"].get(field, ""), {})
        if not known and operation.get(field) == {}:
            del operation[field]
        elif known and operator.options is not None:
            # ONE asserts that the message is there, even if it says nothing.
            message = operation.setdefault(field, {})
            ours = fields_of(fields_of("Operation")[field].type)
            for name in message.keys() & known:
                if ours[name].kind == "enum" and known[name] == "int32":
                    message[name] = enum_members(ours[name].type).get(message[name], message[name])


def _spell_subnormals(words: list[str]) -> None:
    """With all their digits: ONE's `stof` throws on a tiny number that it has to round."""
    for position, word in enumerate(words):
        if "e-" in word and abs(value := scalars.parse_float(word)) <= _SMALLEST_NORMAL:
            words[position] = f"{decimal.Decimal(value):e}"
