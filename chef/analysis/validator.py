"""Find what is wrong or suspicious in a model, without running it."""

from collections.abc import Iterator

from chef.analysis.inference import GraphShapes, indices_fit
from chef.analysis.structure import tensor_name
from chef.analysis.tensor_faults import tensor_faults
from chef.arrays import Shape
from chef.errors import Finding, InvalidError, Path, Severity, UnsupportedError, quoted
from chef.model import Model, Operator, Tensor
from chef.ops.node import Spec
from chef.schema.formats import OPERATORS

# These copy stored values, so they are right only if input and output mean the same by them.
_KEEP_QUANTIZATION = {"MAX_POOL_2D", "AVERAGE_POOL_2D", "PAD", "PADV2", "MIRROR_PAD"}
_SHAPE_FREE_CODES = ("type-mismatch", "operand-count", "bad-quantization")


def findings_of(model: Model) -> list[Finding]:
    findings = list(model.origin.findings)
    for number in range(len(model.graphs)):
        findings += _GraphCheck(model, number).run()
    findings += _signature_findings(model)
    return model.origin.placed(findings)


class _GraphCheck:
    def __init__(self, model: Model, number: int) -> None:
        self._model = model
        self._number = number
        self._graph = graph = model.graphs[number]
        self._shapes = GraphShapes(model, graph)
        self._findings: list[Finding] = []
        self._producers: dict[int, int] = {}
        # Tensors whose declared shape is a placeholder, on which no shape error may rest.
        self._unsure: set[int] = set()

    def run(self) -> list[Finding]:
        graph = self._graph
        for index, tensor in enumerate(graph.tensors):
            for severity, code, field, problem in tensor_faults(tensor):
                self._add(severity, code, ("tensors", index, field), index, problem)
                if severity == "error" and code != "bad-quantization":
                    self._shapes.specs[index] = None
        for position, operator in enumerate(graph.operators):
            for index in operator.outputs:
                self._producers.setdefault(index, position)
        given = set(graph.inputs)
        for slot, index in self._ends("inputs", graph.inputs):
            if _is_open(graph.tensors[index], self._number):
                self._unsure.add(index)
            if graph.tensors[index].buffer:
                problem = "is a constant, but also a graph input"
                self._add("warning", "constant-input", ("inputs", slot), index, problem)
        for position, operator in enumerate(graph.operators):
            if self._flow(position, operator, given):
                self._rules(position, operator)
        for slot, index in self._ends("outputs", graph.outputs):
            self._require_source(index, given, ("outputs", slot), len(graph.operators))
        return self._findings

    def _ends(self, side: str, indices: list[int]) -> Iterator[tuple[int, int]]:
        """The graph's inputs or outputs that exist, by slot; the others are reported."""
        for slot, index in enumerate(indices):
            if 0 <= index < len(self._graph.tensors):
                yield slot, index
            else:
                self._out_of_range((side, slot), index)

    def _out_of_range(self, path: Path, index: int) -> None:
        problem = f"there is no tensor {index}: the graph has {len(self._graph.tensors)}"
        self._add("error", "index-out-of-range", path, None, problem)

    def _flow(self, position: int, operator: Operator, given: set[int]) -> bool:
        """Check where the operands come from; False if some of them do not exist."""
        path = ("operators", position)
        count = len(self._graph.tensors)
        fits = indices_fit(self._graph, operator)
        for slot, index in enumerate(operator.inputs):
            if 0 <= index < count:
                self._require_source(index, given, (*path, "inputs", slot), position)
            elif index != -1:
                self._out_of_range((*path, "inputs", slot), index)
        for slot, index in enumerate(operator.outputs):
            if not 0 <= index < count:
                self._out_of_range((*path, "outputs", slot), index)
            elif self._producers[index] != position or index in operator.outputs[:slot]:
                problem = f"is already the output of operator {self._producers[index]}"
                self._add("error", "produced-twice", (*path, "outputs", slot), index, problem)
            elif index in given or self._graph.tensors[index].buffer:
                role = "a graph input" if index in given else "a constant"
                problem = f"is {role}, but {operator.label} writes to it"
                self._add("warning", "produced-twice", (*path, "outputs", slot), index, problem)
        for slot, index in enumerate(operator.intermediates):
            if not -1 <= index < count:
                self._out_of_range((*path, "intermediates", slot), index)
        return fits

    def _require_source(self, index: int, given: set[int], path: Path, position: int) -> None:
        producer = self._producers.get(index, -1)
        if 0 <= producer < position or index in given:
            return
        tensor = self._graph.tensors[index]
        if tensor.has_own_values:
            return
        if producer >= 0:
            problem = f"is used before operator {producer} makes it"
            self._add("error", "out-of-order", path, index, problem)
        elif 0 not in (tensor.shape or ()) and tensor.type not in ("RESOURCE", "VARIANT"):
            problem = "is not a graph input, a constant or any operator's output"
            self._add("error", "unproduced", path, index, problem)

    def _rules(self, position: int, operator: Operator) -> None:
        path = ("operators", position)
        self._conventions(path, operator)
        shapes = self._shapes
        sure = self._unsure.isdisjoint(operator.inputs)
        results = None
        try:
            if all(shapes.specs[index] for index in operator.inputs if index >= 0):
                results = shapes.outputs(operator)
        except InvalidError as error:
            if sure or error.code in _SHAPE_FREE_CODES:
                self._add("error", error.code, path, None, f"{operator.label}: {error}")
        except UnsupportedError:
            pass
        for slot, index in enumerate(operator.outputs):
            tensor = self._graph.tensors[index]
            if results is not None:
                self._compare(operator, index, *results[slot], sure)
            # Control flow and operators without a rule leave their outputs as declared.
            as_declared = results is None or operator.called_graphs()
            if not sure or (as_declared and (index in shapes.signatures or _is_open(tensor, 1))):
                self._unsure.add(index)

    def _compare(
        self, operator: Operator, index: int, spec: Spec, signature: Shape | None, sure: bool
    ) -> None:
        tensor = self._graph.tensors[index]
        if tensor.type != spec.type:
            problem = f"is declared {tensor.type}, but {operator.label} gives {spec.type}"
            self._add("error", "type-mismatch", ("tensors", index, "type"), index, problem)
        if not sure or (tensor.shape == spec.shape and not signature):
            return
        declared = self._shapes.signatures.get(index) or tensor.shape or ()
        inferred = signature or spec.shape
        if len(declared) != len(inferred) or any(
            a != b and min(a, b) >= 0 for a, b in zip(declared, inferred)
        ):
            # Converters leave the shape empty where they do not know it.
            severity: Severity = "error" if declared else "warning"
            said = "has no shape" if tensor.shape is None else f"is declared {list(declared)}"
            problem = f"{said}, but {operator.label} gives {list(inferred)}"
            self._add(severity, "shape-mismatch", ("tensors", index, "shape"), index, problem)
        self._shapes.learn(index, Spec(tensor.type, tuple(spec.shape), tensor.quant), signature)

    def _conventions(self, path: Path, operator: Operator) -> None:
        label, options = operator.label, operator.options
        if operator.type not in OPERATORS:
            self._add("warning", "unknown-operator", path, None, f"no schema has operator {label}")
        elif operator.type == "CUSTOM" and not operator.custom_code:
            self._add(
                "error", "invalid-operator", path, None, "a custom operator needs custom_code"
            )
        elif options is not None and options.table != OPERATORS[str(operator.type)].options_table:
            problem = f"{label} does not read {options.table}"
            self._add("warning", "foreign-options", path, None, problem)
        elif operator.type == "SOFTMAX" and (options is None or options.beta == 0):
            problem = "SOFTMAX has beta 0, ONE's default, so all its outputs are equal; 1 is usual"
            self._add("warning", "softmax-beta", path, None, problem)
        for callee in operator.called_graphs():
            if not 0 <= callee < len(self._model.graphs):
                problem = f"{label} calls graph {callee}, but there are {len(self._model.graphs)}"
                self._add("error", "index-out-of-range", path, None, problem)
        if operator.type in _KEEP_QUANTIZATION and operator.inputs and operator.outputs:
            first, result = (self._graph.tensors[i[0]] for i in (operator.inputs, operator.outputs))
            a, b = first.scaling, result.scaling
            if "INT" in str(first.type) and (a or b) and not (a and a.maps_like(b)):
                problem = f"is quantized unlike the input of {label}, which does not rescale"
                index = operator.outputs[0]
                self._add(
                    "warning", "bad-quantization", ("tensors", index, "quant"), index, problem
                )

    def _add(
        self, severity: Severity, code: str, path: Path, tensor: int | None, problem: str
    ) -> None:
        subject = "" if tensor is None else f"tensor {tensor_name(self._graph, tensor)} "
        full_path = ("graphs", self._number, *path)
        self._findings.append(Finding(severity, code, subject + problem, full_path))


def _is_open(tensor: Tensor, graph: int) -> bool:
    """Whether the shape may be a placeholder. Only in the first graph is a scalar surely one."""
    if tensor.shape_signature and len(tensor.shape_signature) != len(tensor.shape or ()):
        return True
    return graph > 0 and not tensor.shape and not tensor.has_rank


def _signature_findings(model: Model) -> Iterator[Finding]:
    keys = set()
    for number, signature in enumerate(model.signatures):
        path: Path = ("signatures", number)
        subject = f"signature {quoted(signature.key)}"
        if signature.key in keys:
            yield Finding("warning", "duplicate-name", f"{subject} is defined twice", path)
        keys.add(signature.key)
        if not 0 <= signature.graph < len(model.graphs):
            problem = f"{subject} names graph {signature.graph}, which does not exist"
            yield Finding("error", "dangling-signature", problem, path)
            continue
        graph = model.graphs[signature.graph]
        for side in ("inputs", "outputs"):
            ends = set(getattr(graph, side))
            for slot, (name, index) in enumerate(getattr(signature, side)):
                if index not in ends:
                    exists = 0 <= index < len(graph.tensors)
                    cause = f"is none of the graph's {side}" if exists else "does not exist"
                    problem = f"{subject}: {quoted(name)} is tensor {index}, which {cause}"
                    severity: Severity = "warning" if exists else "error"
                    yield Finding(severity, "dangling-signature", problem, (*path, side, slot))
