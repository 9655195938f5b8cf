"""A typed recipe tree to a Model."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from chef.errors import Path, did_you_mean, quoted
from chef.limits import MAX_BUFFER_INDEX
from chef.model import (
    Appendix,
    Buffer,
    Graph,
    Metadata,
    Model,
    Operator,
    OperatorCode,
    Quantization,
    Signature,
    Tensor,
)
from chef.model.labels import POSITION, RAW_INDEX
from chef.recipe import custom, operator_names, options
from chef.recipe.cooking.operands import OperandCook, extras
from chef.recipe.message import SCHEMES, Tree, fields_of
from chef.recipe.report import Report
from chef.schema.formats import CIRCLE, OPERATORS, TFLITE

RECIPE_VERSION = 1
# Stands in for an operator type that has been reported as wrong.
_UNKNOWN = "?"


class Gap(NamedTuple):
    """What a recipe leaves to inference for one tensor, whose shape is always among it."""

    type: bool
    quant: bool
    # Where in the recipe the tensor is declared, or else first written to.
    path: Path


class ModelCook:
    """Its public lists have an entry for each graph; `Draft` describes them."""

    def __init__(self, report: Report, operands: OperandCook) -> None:
        self.gaps: list[dict[int, Gap]] = []
        self.auto_versions: list[set[int]] = []
        self.stated_options: list[list[frozenset[str]]] = []
        self._report = report
        self._operands = operands
        self._graphs: list[Graph] = []
        self._names: list[dict[str, int]] = []
        self._operators: dict[object, tuple[Operator, frozenset[str]]] = {}

    def model(self, tree: Tree) -> Model:
        get = tree.get
        if get("version", RECIPE_VERSION) > RECIPE_VERSION:
            problem = f"recipe version {tree['version']} is newer than {RECIPE_VERSION}, this one"
            self._report.fatal(("version",), "recipe-version", problem)
        if not get("no_graph"):
            self._graph(tree, (), "main")
        elif tree.keys() & {"operand", "operation", "graph", "input", "output"}:
            self._report.fatal(("no_graph",), "bad-value", "no_graph is set, but there is a graph")
        for i, graph in enumerate(get("graph", ())):
            self._graph(graph, ("graph", i), f"sub_{i + 1}")
        model = Model(self._graphs, version=get("model_version", 3), description=get("description"))
        model.external_data = get("ext_offset", False)
        model.extra = {k: v for k, v in extras(tree, "ModelRecipe").items() if _is_models(k)}
        model.signatures = [
            self._signature(entry, ("signature_def", i))
            for i, entry in enumerate(get("signature_def", ()))
        ]
        self._attachments(tree, model)
        model.format = str(tree["format"]).lower() if "format" in tree else _needed_format(model)
        return model

    def scheme(self, tree: Tree) -> str | None:
        """How the recipe wants the model quantized."""
        scheme = str(tree.get("quantize", "none")).lower().replace("_", "-")
        if scheme not in (*SCHEMES, "none"):
            problem = f"quantize takes {', '.join(SCHEMES)} or none, not {quoted(tree['quantize'])}"
            self._report.error(("quantize",), "bad-value", problem)
        return scheme if scheme in SCHEMES else None

    def _attachments(self, tree: Tree, model: Model) -> None:
        def entries(field: str) -> list[tuple[Tree, Buffer | None, Path]]:
            listed = enumerate(tree.get(field, ()))
            return [(e, blob(e.get("data"), (field, i, "data")), (field, i)) for i, e in listed]

        blob = self._operands.blob
        model.metadata = [Metadata(e.get("name"), data) for e, data, _ in entries("metadata")]
        model.metadata_buffers = [
            blob(entry, ("metadata_buffer", i))
            for i, entry in enumerate(tree.get("metadata_buffer", ()))
        ]
        for entry, data, path in entries("buffer"):
            index = entry.get("index", 0)
            if index > MAX_BUFFER_INDEX or index in model.unreferenced_buffers:
                problem = f"a buffer's index must be its own, and at most {MAX_BUFFER_INDEX:,}"
                self._report.error((*path, "index"), "bad-value", problem)
            elif data:
                model.unreferenced_buffers[index] = data
        for entry, data, path in entries("appended"):
            self._operands.count_bytes(entry.get("position", 0), "this position", path)
            if data:
                model.appended.append(Appendix(data, entry.get("position")))
        model.archive = blob(tree.get("archive"), ("archive",))
        for i, entry in enumerate(tree.get("unused_code", ())):
            model.unused_codes.append(self._code(entry, ("unused_code", i)))

    def _graph(self, tree: Tree, path: Path, default_name: str) -> None:
        graph = Graph(name=None if tree.get("unnamed") else tree.get("name", default_name))
        graph.extra = extras(tree, "Graph")
        names: dict[str, int] = {}
        gaps: dict[int, Gap] = {}
        self._graphs.append(graph)
        self._names.append(names)
        self.gaps.append(gaps)
        for index, operand in enumerate(tree.get("operand", ())):
            here: Path = (*path, "operand", index)
            tensor = self._operands.tensor(operand, here)
            graph.tensors.append(tensor)
            if "same_data_as" in operand:
                self._share(tensor, operand, here)
            if "shape" in operand and operand["shape"].get("auto") and not tensor.buffer:
                untyped = "type" not in operand
                gaps[index] = Gap(untyped, untyped and tensor.quant is None, here)
            name = operand.get("name")
            if name is None:
                self._report.error(here, "missing-field", "an operand needs a name")
                continue
            if name in names:
                problem = f"{quoted(name)} is declared twice; operations get this later one"
                self._report.note((*here, "name"), "duplicate-name", problem)
            names[name] = index
        operations = tree.get("operation", ())
        for number, operation in enumerate(operations):
            for name in (outputs := operation.get("output", ())):
                if name not in names and name and not RAW_INDEX.fullmatch(name):
                    here = (*path, "operation", number, "output", outputs.index(name))
                    names[name] = len(graph.tensors)
                    gaps[names[name]] = Gap(True, True, here)
                    graph.tensors.append(Tensor(name))
        for index, tensor in enumerate(graph.tensors):
            if tensor.quant is not None and tensor.quant.details is not None:
                self._link_scales(tensor.quant, names, (*path, "operand", index, "quant"))
        self.stated_options.append([])
        graph.operators = [
            self._operator(operation, names, (*path, "operation", number))
            for number, operation in enumerate(operations)
        ]
        self.auto_versions.append(
            {
                number
                for number, (operation, operator) in enumerate(zip(operations, graph.operators))
                if operation.get("auto_version")
                or (
                    gaps
                    and "version" not in operation
                    and not gaps.keys().isdisjoint(operator.outputs)
                )
            }
        )
        graph.inputs = self._indices(tree, "input", names, path)
        graph.outputs = self._indices(tree, "output", names, path)

    def _share(self, tensor: Tensor, operand: Tree, path: Path) -> None:
        number = operand.get("same_data_graph", len(self._graphs) - 1)
        names = self._names[number] if number < len(self._names) else {}
        name = operand["same_data_as"]
        if name in names:
            self._operands.share(tensor, self._graphs[number].tensors[names[name]])
        else:
            problem = f"no earlier operand is named {quoted(name)}{did_you_mean(name, names)}"
            self._report.error((*path, "same_data_as"), "unknown-operand", problem)

    def _link_scales(self, quant: Quantization, names: dict[str, int], path: Path) -> None:
        """Turn the names of the operands with a tensor's scales into their positions."""
        given: dict[str, Any] = quant.scale_tensors()
        # Recipes that give a position have always had the schema's default, which is 0.
        named = given.get("scales") and not POSITION.fullmatch(given["scales"])
        for field, text in given.items():
            assert quant.details is not None
            if text is None:
                index = -1 if named else 0
            elif POSITION.fullmatch(text):
                index = int(text)
            elif (index := names.get(text, -1)) < 0:
                here = (*path, options.DETAILS_FIELDS[quant.details.table], field)
                index = self._undeclared(text, names, here)
            setattr(quant.details, field, index)

    def _indices(self, tree: Tree, field: str, names: dict[str, int], path: Path) -> list[int]:
        return [
            names[name] if name in names else self._undeclared(name, names, (*path, field, i))
            for i, name in enumerate(tree.get(field, ()))
        ]

    def _undeclared(self, name: str, names: dict[str, int], path: Path) -> int:
        if RAW_INDEX.fullmatch(name):
            return int(name[1:])
        if name:
            hint = did_you_mean(name, filter(None, names))
            self._report.error(path, "unknown-operand", f"no operand is named {quoted(name)}{hint}")
        return -1

    def _code(self, tree: Tree, path: Path) -> OperatorCode:
        name = tree.get("type")
        type = None if name is None else operator_names.operator_type(name)
        if name is None:
            self._report.error(path, "missing-field", "an operation needs a type")
        elif type is None:
            problem = operator_names.unknown_operator(name)
            self._report.error((*path, "type"), "unknown-operator", problem)
        elif type in _BY_NUMBER:
            type = _BY_NUMBER[type]
        return OperatorCode(
            type or _UNKNOWN, tree.get("version", 1), tree.get("custom_code") or None
        )

    def _operator(self, tree: Tree, names: dict[str, int], path: Path) -> Operator:
        # Equal values are mostly one object, so operations that differ only in operands meet here.
        settings = tree.copy()
        inputs, outputs = settings.pop("input", ()), settings.pop("output", ())
        type, version = settings.pop("type", None), settings.pop("version", None)
        key = type, version, *settings, *map(id, settings.values())
        if like := self._operators.get(key):
            operator, stated = like[0].clone(), like[1]
        else:
            count = self._report.count
            operator, stated = self._without_operands(tree, path)
            if count == self._report.count and "intermediate" not in tree:
                self._operators[key] = operator, stated
        self.stated_options[-1].append(stated)
        try:
            operator.inputs = [*map(names.__getitem__, inputs)]
            operator.outputs = [*map(names.__getitem__, outputs)]
        except KeyError:
            operator.inputs = self._indices(tree, "input", names, path)
            operator.outputs = self._indices(tree, "output", names, path)
        if "intermediate" in tree:
            operator.intermediates = tuple(self._indices(tree, "intermediate", names, path))
        return operator

    def _without_operands(self, tree: Tree, path: Path) -> tuple[Operator, frozenset[str]]:
        """The operator, and the options that its recipe states."""
        type, version, custom_code = self._code(tree, path)
        operator = Operator(type, version=version, custom_code=custom_code)
        operator.extra = extras(tree, "Operation")
        unused = {*operator_names.option_fields().intersection(tree)}
        names = (name for field in unused - {"custom_options"} for name in tree[field])
        stated = frozenset(map(options.schema_name, names))
        if "options_table" in tree:
            self._named_tables(operator, tree, unused, path)
        elif (traits := OPERATORS.get(str(type))) and traits.options_table:
            given = tree.get(traits.options_field or "")
            bare = given is None and type in operator_names.BARE_BY_DEFAULT
            if not bare and not tree.get("no_options"):
                operator.options = options.from_message(traits.options_table, given or {})
                unused.discard(traits.options_field or "")
        if operator.is_custom or "custom_options" in tree or "custom_bytes" in tree:
            self._custom(operator, tree, unused, path)
        if "attributes" in tree:
            self._attributes(operator, tree["attributes"], (*path, "attributes"))
        for field in sorted(unused):
            if tree[field] and type != _UNKNOWN:
                own = operator_names.options_field(type, custom_code)
                hint = f"; it takes {own}" if own and own != field else ""
                problem = f"{operator.label} ignores {field}{hint}"
                self._report.note((*path, field), "ignored-field", problem)
        return operator, stated

    def _named_tables(self, operator: Operator, tree: Tree, unused: set[str], path: Path) -> None:
        fields = fields_of("Operation")
        for slot, table in zip(("options", "second_options", ""), tree["options_table"]):
            if table not in _OPTION_TABLES or not slot:
                hint = did_you_mean(table, _OPTION_TABLES) if slot else "; two is the most"
                problem = f"{quoted(table)} cannot be this operator's options table{hint}"
                self._report.error((*path, "options_table"), "bad-value", problem)
                return
            field = min((name for name in unused if fields[name].type == table), default="")
            unused.discard(field)
            setattr(operator, slot, options.from_message(table, tree.get(field, {})))

    def _custom(self, operator: Operator, tree: Tree, unused: set[str], path: Path) -> None:
        operator.large_custom_options = tree.get("large_custom_options", False)
        if "custom_bytes" in tree:
            operator.custom_options = self._operands.blob(tree["custom_bytes"], path)
            return
        values: Any = tree.get(field := "custom_options")
        if values is None and not tree.get("no_options"):
            field = operator_names.CUSTOM_OPTION_FIELDS.get(operator.custom_code or "", field)
            values = custom.ones_map(operator.custom_code, tree.get(field) or {})
        if values is not None:
            unused.discard(field)
            try:
                operator.custom_options = Buffer(custom.encode(values))
            except ValueError as error:
                self._report.caught((*path, field), error)

    def _attributes(self, operator: Operator, values: Any, path: Path) -> None:
        table = operator.options
        try:
            if table is None or custom.ATTRIBUTES not in table.fields:
                raise ValueError(f"{operator.label} takes no attributes; only a composite does")
            if getattr(table, custom.ATTRIBUTES) is not None:
                raise ValueError(f"{custom.ATTRIBUTES} is given as well")
            setattr(table, custom.ATTRIBUTES, custom.encode({} if values is None else values))
        except ValueError as error:
            self._report.caught(path, error)

    def _signature(self, tree: Tree, path: Path) -> Signature:
        number = tree.get("subgraph_index", 0)
        names = self._names[number] if number < len(self._names) else {}

        def pairs(side: str) -> list[tuple[str | None, int]]:
            entries: Sequence[Tree] = tree.get(side, ())
            return [(e.get("name"), index(e, (*path, side, i))) for i, e in enumerate(entries)]

        def index(entry: Tree, here: Path) -> int:
            if "tensor_index" in entry:
                return int(entry["tensor_index"])
            if not (name := entry.get("tensor")):
                self._report.error(here, "missing-field", "give a tensor or a tensor_index")
                return 0
            return (
                names[name] if name in names else self._undeclared(name, names, (*here, "tensor"))
            )

        key, extra = tree.get("signature_key"), extras(tree, "SignatureDef")
        return Signature(key, number, pairs("inputs"), pairs("outputs"), extra)


_TYPE_OF = attrgetter("type")
_BY_NUMBER: dict[object, str] = {number: name for name, number in TFLITE.operators.items()}
_OPTION_TABLES = {
    table: None
    for union in ("BuiltinOptions", "BuiltinOptions2")
    for format in (TFLITE, CIRCLE)
    for table in format.schema.unions[union]
    if table != "NONE"
}
_CIRCLE_OPERATORS = CIRCLE.operators.keys() - TFLITE.operators.keys()
_CIRCLE_TYPES = CIRCLE.schema.enums["TensorType"].keys() - TFLITE.schema.enums["TensorType"].keys()


def _is_models(field: str) -> bool:
    return field not in fields_of("Graph")


def _needed_format(model: Model) -> str | None:
    """Circle, if a recipe that names no format uses an operator or type of Circle's own."""
    for graph in model.graphs:
        operators, types = map(_TYPE_OF, graph.operators), map(_TYPE_OF, graph.tensors)
        if not (_CIRCLE_OPERATORS.isdisjoint(operators) and _CIRCLE_TYPES.isdisjoint(types)):
            return CIRCLE.name
    return None
