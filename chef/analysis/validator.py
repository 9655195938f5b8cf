"""Find what is wrong or suspicious in a model, without running it."""

from collections.abc import Container, Hashable, Iterable, Iterator

from chef.analysis.inference import GraphShapes
from chef.analysis.likeness import Likeness
from chef.analysis.numbered import compressed_tensors, metadata_findings, scale_findings
from chef.analysis.operator_faults import (
    declaration_faults,
    fixed_size_fault,
    loading_faults,
    type_fault,
    version_advice,
)
from chef.analysis.structure import (
    call_findings,
    flow_findings,
    indices_fit,
    tensor_name,
    unranked_inputs,
)
from chef.analysis.tensor_faults import tensor_faults
from chef.arrays import Shape
from chef.errors import ChefError, Finding, InvalidError, Path, Severity, UnsupportedError, quoted
from chef.model import Model, Operator
from chef.ops.arithmetic import Arithmetic, arithmetic_for
from chef.ops.definition import KERNEL_ERRORS, Definition
from chef.ops.node import Node, Spec
from chef.ops.operands import Role
from chef.ops.registry import Lookup, extended
from chef.ops.support import REFUSALS
from chef.ops.versions import is_16x8
from chef.schema.formats import TFLITE

SHAPE_FREE_CODES = ("type-mismatch", "operand-count", "bad-quantization")
"""Faults that hold even where the shapes are only placeholders."""


def findings_of(
    model: Model,
    arithmetic: Arithmetic | str | None = None,
    definitions: Iterable[Definition] = (),
) -> list[Finding]:
    """By the rules of an arithmetic's runtime; by default, of the one for the model's format."""
    chosen, lookup = arithmetic_for(arithmetic, model.format), extended(definitions)
    findings = list(model.origin.findings)
    compressed, in_16x8 = compressed_tensors(model), is_16x8(model.graphs)
    for number in range(len(model.graphs)):
        findings += _GraphCheck(model, number, chosen, lookup, in_16x8).run(compressed)
    findings += call_findings(model, range(len(model.graphs)))[1]
    findings += _signature_findings(model)
    findings += _header_findings(model, chosen)
    findings += (*scale_findings(model), *metadata_findings(model))
    return model.origin.placed(findings)


def blocking(findings: Iterable[Finding]) -> list[Finding]:
    """The errors that leave a model without a meaning, and so without results."""
    return [f for f in findings if f.severity == "error" and f.code not in REFUSALS]


class _GraphCheck:
    def __init__(
        self, model: Model, number: int, arithmetic: Arithmetic, lookup: Lookup, in_16x8: bool
    ) -> None:
        self._model, self._number, self._lookup = model, number, lookup
        self._graph = graph = model.graphs[number]
        self._arithmetic, self._in_16x8 = arithmetic, in_16x8
        self._shapes = GraphShapes(model, graph, arithmetic, lookup)
        self._findings: list[Finding] = []
        # Tensors whose declared shape is a placeholder, on which no shape error may rest.
        self._unsure = unranked_inputs(model, number)
        self._likeness = Likeness(graph)
        # For each operator that left no trace, what there is to say of its version, if anything.
        self._plain: dict[Hashable, str | None] = {}
        self._low_versions: dict[str, list[int]] = {}

    def run(self, compressed: Container[tuple[int, int]]) -> list[Finding]:
        graph = self._graph
        self._tensors(compressed)
        flow = flow_findings(self._model, self._number, self._lookup)
        self._findings += flow
        all_fit = all(finding.code != "index-out-of-range" for finding in flow)
        for index in self._unsure:
            self._likeness.set_apart(index)
        for position, operator in enumerate(graph.operators):
            fits = all_fit or indices_fit(graph, operator)
            if fits and (low := self._once(position, operator)):
                self._low_versions.setdefault(low, []).append(position)
        for message, (first, *more) in self._low_versions.items():
            also = f" (and so for {len(more):,} more)" if more else ""
            self._add("warning", "low-version", ("operators", first), message + also)
        return self._findings

    def _tensors(self, compressed: Container[tuple[int, int]]) -> None:
        """Checks each tensor by itself, unless one like it was sound."""
        sound = set[int]()
        for index, tensor in enumerate(self._graph.tensors):
            if (kind := self._likeness.kind(index)) in sound:
                continue
            faults = tensor_faults(self._model, tensor, self._arithmetic)
            for severity, code, field, problem in faults:
                self._likeness.set_apart(index)
                if field == "data" and (self._number, index) in compressed:
                    self._shapes.specs[index] = Spec.of(tensor)._replace(load=None)
                    continue
                self._about(index, field, severity, code, problem)
                is_fatal = severity == "error" and code not in REFUSALS
                if is_fatal and field in ("type", "shape", "data"):
                    self._shapes.specs[index] = None
                elif code == "bad-shape-signature":
                    self._shapes.signatures.pop(index, None)
                    if len(tensor.shape_signature or ()) != len(tensor.shape or ()):
                        self._unsure.add(index)
            if self._likeness.kind(index) == kind:
                sound.add(kind)

    def _once(self, position: int, operator: Operator) -> str | None:
        """`_operator`, unless one like it was all that it declared."""
        key, count = self._likeness.key(operator), len(self._findings)
        if key in self._plain:
            return self._plain[key]
        low_version = self._operator(("operators", position), operator)
        if len(self._findings) == count and self._likeness.key(operator) == key:
            self._plain[key] = low_version
        return low_version

    def _operator(self, path: Path, operator: Operator) -> str | None:
        """Gives the warning of a low version, which is shown once for all that share it."""
        definition, shapes = self._lookup(operator), self._shapes
        unloadable = [*loading_faults(operator, definition, self._arithmetic)]
        for fault in unloadable or declaration_faults(operator):
            self._add(fault.severity, fault.code, path, fault.message)
        sure = self._unsure.isdisjoint(operator.inputs)
        if sure and definition and shapes.signatures:
            sure = not self._has_open_list(operator, definition)
        results, valid = None, all(shapes.specs[index] for index in operator.inputs if index >= 0)
        try:
            results = shapes.outputs(operator) if valid and definition else None
        except InvalidError as error:
            valid = False
            if sure or error.code in SHAPE_FREE_CODES:
                self._add("error", error.code, path, f"{operator.label}: {error}")
        except UnsupportedError:
            pass
        except ChefError as error:  # from a user's own definition
            valid = False
            self._add("error", "invalid-operator", path, f"{operator.label}: {error}")
        # Control flow and operators without a definition leave their outputs as declared.
        as_declared = results is None or (definition and definition.stateful)
        inferred_surely = sure and not as_declared
        for slot, index in enumerate(operator.outputs):
            tensor = self._graph.tensors[index]
            is_open = index in shapes.signatures or not (tensor.shape or tensor.has_rank)
            if self._arithmetic.fixes_sizes and definition:
                known = results[slot][0].shape if results and inferred_surely else None
                if misfit := fixed_size_fault(tensor, known, self._arithmetic.title):
                    self._about(index, "shape", "error", misfit.code, misfit.message)
            if results is not None:
                valid &= self._compare(operator, index, *results[slot], inferred_surely)
            if not sure or (as_declared and is_open):
                self._unsure.add(index)
            if index in self._unsure or index in shapes.signatures:
                self._likeness.set_apart(index)
        if valid and definition:
            node = shapes.node(operator).settled()
            return self._objections(path, definition, node, sure, bool(unloadable))
        return None

    def _has_open_list(self, operator: Operator, definition: Definition) -> bool:
        """Whether it is given sizes or axes of which even the number is a placeholder."""
        return any(
            index in self._shapes.signatures
            and index in self._graph.inputs
            and (operand := definition.operand(position)) is not None
            and operand.role in (Role.SHAPE, Role.AXIS)
            for position, index in enumerate(operator.inputs)
        )

    def _objections(
        self, path: Path, definition: Definition, node: Node, sure: bool, refused: bool
    ) -> str | None:
        label = node.operator.label
        try:
            for code, message, severity in definition.objections(node):
                if sure or code != "runtime-shape":
                    self._add(severity, code, path, f"{label}: {message}")
                    refused |= severity == "error"
            if not refused:  # or advice would mostly repeat an error in other words
                for code, message, severity in definition.advice(node):
                    self._add(severity, code, path, f"{label}: {message}")
                return version_advice(definition, node, self._in_16x8)
        except InvalidError as error:
            if sure or error.code in SHAPE_FREE_CODES:
                self._add("error", error.code, path, f"{label}: {error}")
        except KERNEL_ERRORS:
            pass  # The rule rests on a value or a rank that only a run will tell.
        return None

    def _compare(
        self, operator: Operator, index: int, spec: Spec, signature: Shape | None, sure: bool
    ) -> bool:
        """Whether the output has the right type."""
        tensor = self._graph.tensors[index]
        if problem := type_fault(operator, tensor, spec):
            self._about(index, "type", "error", "type-mismatch", problem)
        if not sure or (tensor.shape == spec.shape and not (signature or spec.load)):
            return not problem
        declared = self._shapes.signatures.get(index) or tensor.shape or ()
        inferred = signature or spec.shape
        if len(declared) != len(inferred) or any(
            a != b and min(a, b) >= 0 for a, b in zip(declared, inferred)
        ):
            # Converters leave a shape empty if they do not know it; and axes of 1 move no value.
            alike = [n for n in declared if n != 1] == [n for n in inferred if n != 1]
            severity: Severity = "warning" if alike or not declared else "error"
            said = "has no shape" if tensor.shape is None else f"is declared {list(declared)}"
            mismatch = f"{said}, but {operator.label} gives {list(inferred)}"
            self._about(index, "shape", severity, "shape-mismatch", mismatch)
        load = None if problem else spec.load
        self._likeness.set_apart(index)
        self._shapes.learn(index, Spec(tensor.type, spec.shape, tensor.quant, load), signature)
        return not problem

    def _about(self, index: int, field: str, severity: Severity, code: str, problem: str) -> None:
        message = f"tensor {tensor_name(self._graph, index)} {problem}"
        self._add(severity, code, ("tensors", index, field), message)

    def _add(self, severity: Severity, code: str, path: Path, message: str) -> None:
        self._findings.append(Finding(severity, code, message, ("graphs", self._number, *path)))


def _header_findings(model: Model, arithmetic: Arithmetic) -> Iterator[Finding]:
    if arithmetic.rules != "litert":
        return
    if not model.graphs:
        yield Finding(
            "error", "runtime-operator", f"{arithmetic.title} refuses a model without a graph"
        )
    # Converting a Circle model sets the version.
    if model.version != TFLITE.model_version and model.format != "circle":
        problem = (
            f"{arithmetic.title} loads model version {TFLITE.model_version}, not {model.version}"
        )
        yield Finding("error", "runtime-version", problem, ("model_version",))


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
