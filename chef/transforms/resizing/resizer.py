"""What changing a size and changing the batch share: a graph as it was, and as it becomes."""

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from chef.analysis.inference import GraphShapes
from chef.arrays import Array, Shape
from chef.errors import ChefError, Finding, InvalidError, quoted
from chef.model import Model, Operator, Tensor, dtypes, flow
from chef.model.tables.compression import Compression
from chef.ops.definition import Definition
from chef.ops.definitions.shapes import RESHAPE
from chef.ops.node import Node, Spec
from chef.ops.operands import Role
from chef.ops.registry import definition_of
from chef.ops.settings import Settings
from chef.ops.versions import required_version

JOINED = (Role.DATA, Role.CONDITION)
"""The roles of operands whose shapes must fit each other."""


class Resizer:
    """Tensors and operators are only added until `finish`, so positions hold in both states."""

    def __init__(self, model: Model, number: int, limits: Settings) -> None:
        self.model, self.number, self.limits = model, number, limits
        self.graph = model.graphs[number]
        self.operators = list(self.graph.operators)
        self._before = self.graph.clone()
        self.old = GraphShapes(model, self._before)
        # What a compressed constant stores are not its values.
        for lookups in table.lookups[number:][:1] if (table := Compression.of(model)) else ():
            for index in {entry.tensor for entry in lookups} & {*range(len(self.graph.tensors))}:
                self.old.specs[index] = _known(self.old.specs[index])._replace(load=None)
        for operator in self._before.operators:
            if (definition := definition_of(operator)) and not definition.stateful:
                with contextlib.suppress(ChefError):
                    for index, (spec, _) in zip(operator.outputs, self.old.outputs(operator)):
                        self._learn(self.old, index, spec, self.old.signatures.get(index))
        self.new = GraphShapes(model, self.graph)
        self.new.specs = list(self.old.specs)
        # The tensors whose shape has changed, or whose value was worked out from such a shape.
        self.changed: set[int] = set()
        self._names = {tensor.name for tensor in self.graph.tensors}
        self._constants: dict[object, int] = {}
        self._views: dict[tuple[int, Shape], int] = {}
        # The first stand-in for each operand that has been replaced.
        self._replaced: dict[int, int] = {}

    def old_node(self, position: int) -> Node:
        return self.old.node(self._before.operators[position])

    def old_shape(self, index: int) -> Shape:
        return _known(self.old.specs[index]).shape

    def spec(self, index: int) -> Spec:
        return _known(self.new.specs[index])

    def resize(self, index: int, shape: Shape, signature: Shape | None = None) -> None:
        """Give a tensor a shape that no operator here works out."""
        self._set(index, Spec(self.graph.tensors[index].type, tuple(shape)), signature)

    def resize_state(self, index: int, rows: int) -> None:
        """A float16 model fills its states from constants, which need as many rows."""
        old = self.old_shape(index)
        self.resize(index, new := (rows, *old[1:]))
        filler = self.graph.producer(index)
        if filler and len(filler.inputs) == 1:
            start = value_of(self.spec(filler.inputs[0]))
            if start is not None:
                self.set_values(filler, {0: repeated(start, old, new, self.limits)})

    def infer(self, operator: Operator) -> None:
        for index, (spec, signature) in zip(operator.outputs, self.new.outputs(operator)):
            self._set(index, spec, signature)
        operator.version = max(operator.version, required_version(operator, self.graph) or 1)

    def with_outputs(self, node: Node, definition: Definition) -> Node:
        """The node as a runtime would see it, with the outputs that its inputs now give."""
        inferred = definition.output_specs(node)
        node.outputs = [
            Spec(o.type, new.shape, o.quant) for o, new in zip(node.outputs, inferred) if o
        ]
        # Some checks look at what the graph declares.
        node.graph = dataclasses.replace(self.graph, tensors=list(self.graph.tensors))
        for index, spec in zip(node.operator.outputs, inferred):
            tensor = self.graph.tensors[index]
            node.graph.tensors[index] = dataclasses.replace(tensor, shape=spec.shape)
        return node

    def set_values(self, operator: Operator, values: Mapping[Any, Any]) -> None:
        """New options, by name, and new constants, by position: the old ones may be shared."""
        for key, value in values.items():
            if isinstance(key, str):
                if operator.options is not None:
                    setattr(operator.options, key, value)
                continue
            index = operator.inputs[key]
            known, array = value_of(self.spec(index)), np.asarray(value)
            if known is None or not np.array_equal(known, array):
                operator.inputs[key] = self._constant(index, array)
                self._replaced.setdefault(index, operator.inputs[key])

    def view(self, index: int, shape: Shape) -> int:
        """A tensor with the same values in another shape."""
        if shape == self.spec(index).shape:
            return index
        if (index, shape) not in self._views:
            source = self.graph.tensors[index]
            name = f"{self.graph.label(index)}/reshaped"
            sizes = self._add(Tensor.constant(f"{name}/shape", np.array(shape, np.int32)))
            quant = source.quant and source.quant.clone()
            result = self._add(Tensor(name, source.type, shape, quant, has_rank=source.has_rank))
            operator = Operator(RESHAPE.name, [index, sizes], [result])
            self.model.insert(operator, len(self.graph.operators), self.number)
            self._views[index, shape] = result
        return self._views[index, shape]

    def refusal(self, position: int, cause: object) -> ChefError:
        if isinstance(cause, ChefError) and cause.findings:  # from a graph that it calls
            return cause
        if isinstance(cause, MemoryError):
            cause = "there is not enough memory for this"
        operator = self.operators[position]
        made = f" -> {quoted(self.graph.label(operator.outputs[0]))}" if operator.outputs else ""
        problem = f"cannot resize operator {position} ({operator.label}{made}): {cause}"
        path = ("graphs", self.number, "operators", position)
        return ChefError.of(
            self.model.origin.placed([Finding("error", "cannot-resize", problem, path)])
        )

    def finish(self) -> None:
        """Put the views in their places, and take out what is no longer needed."""
        if self._views:
            self.model.sort(self.number)
        if self._replaced:
            self._remove_replaced()
        self.model.refresh()

    def _remove_replaced(self) -> None:
        """The replaced operands go, with all that only they needed."""
        graph = self.graph
        signed = [i for s in self.model.signatures if s.graph == self.number for _, i in s.outputs]
        unused = set(self._replaced)
        suspects = flow.ancestors(graph, unused).difference(flow.with_effects(self.model, graph))
        others = (op for at, op in enumerate(graph.operators) if at not in suspects)
        needed = {*graph.inputs, *graph.outputs, *signed, *(i for op in others for i in op.inputs)}
        alive = flow.ancestors(graph, needed)
        dead = [graph.operators[at] for at in suspects - alive]
        unused.update(index for operator in dead for index in (*operator.inputs, *operator.outputs))
        operands = (
            i for at in alive for i in graph.operators[at].inputs + graph.operators[at].outputs
        )
        unused.difference_update(flow.with_scales(graph, [*needed, *operands]), [-1])
        for old, new in self._replaced.items():
            if old in unused:
                graph.tensors[new].name = graph.tensors[old].name
        self.model.remove(*dead, *(graph.tensors[index] for index in unused))

    def _set(self, index: int, spec: Spec, signature: Shape | None) -> None:
        tensor = self.graph.tensors[index]
        dynamic = self.old.signatures.get(index)
        if spec.shape != self.old_shape(index) or spec.load or signature != dynamic:
            self.changed.add(index)
            tensor.shape, tensor.shape_signature = tuple(spec.shape), signature
        self._learn(self.new, index, spec, signature)

    def _learn(self, shapes: GraphShapes, index: int, spec: Spec, signature: Shape | None) -> None:
        tensor = self.graph.tensors[index]
        shapes.learn(index, Spec(tensor.type, spec.shape, tensor.quant, spec.load), signature)

    def _constant(self, like: int, values: Array) -> int:
        key = like, values.shape, values.tobytes()
        if key not in self._constants:
            old = self.graph.tensors[like]
            tensor = Tensor(old.name, old.type, quant=old.quant and old.quant.clone())
            tensor.data, tensor.has_rank = values, old.has_rank
            self._constants[key] = self._add(tensor)
        return self._constants[key]

    def _add(self, tensor: Tensor) -> int:
        if tensor.name is not None and tensor.name in self._names:
            tensor.name += f"_{len(self.graph.tensors)}"
            while tensor.name in self._names:
                tensor.name += "_"
        self._names.add(tensor.name)
        self.new.specs.append(Spec.of(tensor))
        return self.model.insert(tensor, graph=self.number)


def _known(spec: Spec | None) -> Spec:
    assert spec is not None
    return spec


def value_of(spec: Spec | None) -> Array | None:
    """Its values, if they are a constant's or follow from shapes and constants."""
    if spec and 0 in spec.shape:
        return np.empty(spec.shape, dtypes.dtype_of(spec.type))
    values = spec.load() if spec and spec.load else None
    # A sparse constant gives only those that it stores.
    return values if spec and values is not None and values.shape == spec.shape else None


def arguments(resizer: Resizer, operator: Operator, callee: int) -> dict[int, int] | None:
    """For each input of a called graph, the operand that it is handed whole; None if none is."""
    if not 0 <= callee < len(resizer.model.graphs):
        return None
    inputs = resizer.model.graphs[callee].inputs
    given = operator.inputs[len(operator.inputs) - len(inputs) :]
    return dict(zip(inputs, given)) if len(given) == len(inputs) and -1 not in given else None


def repeated(values: Array, old: Shape, new: Shape, limits: Settings) -> Array:
    """The constant with its neighbour's new sizes, on axes along which it does not vary."""
    for axis in range(-min(values.ndim, len(old)), 0):
        if values.shape[axis] == old[axis] != new[axis]:
            first = values.take([0], axis)
            if (values != first).any():
                raise InvalidError(
                    f"its constant {list(values.shape)} varies along an axis that goes from "
                    f"{old[axis]} to {new[axis]}"
                )
            limits.require_memory(first.nbytes * new[axis])
            values = np.repeat(first, new[axis], axis)
    return values


def refusals_of(definition: Definition, node: Node) -> set[str]:
    """Runtimes refuse some operators that have a meaning, such as those of a high rank."""
    return {found.code for found in definition.objections(node) if found.severity == "error"}


def warn(model: Model, note: str) -> None:
    findings = (*model.origin.findings, Finding("warning", "edit", note))
    model.origin = model.origin._replace(findings=findings)
