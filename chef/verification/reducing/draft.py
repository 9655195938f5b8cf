"""A specimen that is being changed, and the words in which changes are offered."""

from collections.abc import Callable, Iterable, Iterator

from chef.analysis.inference import GraphShapes
from chef.arrays import Array
from chef.errors import ChefError, UnsupportedError
from chef.model import Operator, flow
from chef.ops.definition import KERNEL_ERRORS
from chef.ops.node import Node, Spec
from chef.ops.operands import Operand
from chef.ops.registry import definition_of
from chef.verification.specimen import Specimen, reshape

Edit = Callable[[Specimen], Iterable[Specimen]]
"""Simpler forms of one thing in a specimen, the simplest first."""

Move = Callable[[Specimen], Iterable[Edit]]
"""One kind of simplification. Its edits stay meaningful while it is applied."""


class Draft:
    """A copy in which constants and inputs are changed alike."""

    def __init__(self, specimen: Specimen) -> None:
        self._original, self.model = specimen.model, specimen.model.clone()
        self.graph = self.model.graph()
        self.given = dict(zip(self.graph.inputs, specimen.inputs))

    def values(self, index: int) -> Array:
        values = self.given[index] if index in self.given else self.graph.tensors[index].data
        assert values is not None
        return values

    def set_values(self, index: int, values: Array) -> None:
        tensor = self.graph.tensors[index]
        reshape(tensor, values.shape)
        if index in self.given:
            self.given[index] = values.copy()
        else:
            tensor.data = values

    def infer(self) -> int | None:
        """Brings computed shapes up to date, as far as the first operator that no longer fits."""
        graph, shapes = self.graph, GraphShapes(self.model, self.graph)
        shapes.signatures.clear()
        for index, values in self.given.items():
            shapes.specs[index] = Spec.of(graph.tensors[index])._replace(load=values.view)
        for position, operator in enumerate(graph.operators):
            try:
                results = shapes.outputs(operator)
            except UnsupportedError:
                continue
            except ChefError:
                return position
            for index, (spec, _) in zip(operator.outputs, results):
                tensor = graph.tensors[index]
                if 0 in spec.shape and 0 not in (tensor.shape or ()):
                    return position
                reshape(tensor, spec.shape)
                shapes.learn(index, spec._replace(type=tensor.type, quant=tensor.quant), None)
            if _is_misshapen(shapes.node(operator)) and not self._was_misshapen(position):
                return position
        return None

    def _was_misshapen(self, position: int) -> bool:
        graph = self._original.graph()
        return _is_misshapen(Node.declared(self._original, graph, graph.operators[position]))

    def inferred(self) -> Iterator[Specimen]:
        """The result with its shapes up to date, or nothing if they do not fit."""
        if self.infer() is None:
            yield self.done()

    def pruned(self) -> Specimen:
        """The result without what no output needs, even inputs."""
        graph = self.graph
        by_tensor = {graph.tensors[index]: values for index, values in self.given.items()}
        self.model.prune()
        read = {index for op in graph.operators for index in flow.sources(graph, op)}
        self.model.set_inputs([i for i in graph.inputs if i in read or i in graph.outputs])
        self.model.prune()
        return Specimen(self.model, [by_tensor[graph.tensors[index]] for index in graph.inputs])

    def done(self) -> Specimen:
        return Specimen(self.model, [self.given[index] for index in self.graph.inputs])


def _is_misshapen(node: Node) -> bool:
    """Whether the runtime asks more of the operands' sizes than inference does."""
    definition = definition_of(node.operator)
    try:
        objections = definition.objections(node) if definition else ()
        return any(objection.code == "runtime-shape" for objection in objections)
    except KERNEL_ERRORS:
        return False


def free_tensors(specimen: Specimen) -> dict[int, Operand | None]:
    """The inputs and then the plain constants, each with the part that it first plays."""
    graph = specimen.model.graph()
    roles: dict[int, Operand | None] = {}
    for operator in graph.operators:
        for position, index in enumerate(operator.inputs):
            roles.setdefault(index, operand_at(operator, position))
    constants = (index for index in roles if index >= 0 and _is_plain_constant(specimen, index))
    return {index: roles.get(index) for index in [*graph.inputs, *constants]}


def operand_at(operator: Operator, position: int) -> Operand | None:
    definition = definition_of(operator)
    return definition.operand(position) if definition else None


def _is_plain_constant(specimen: Specimen, index: int) -> bool:
    tensor = specimen.model.graph().tensors[index]
    try:
        return not tensor.sparsity and tensor.data is not None
    except ChefError:
        return False
