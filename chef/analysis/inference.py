"""Output types and shapes from the operators' own rules, dynamic dimensions included."""

import copy
from collections.abc import Iterator, Mapping, Sequence

from chef.arrays import Shape
from chef.errors import ChefError, InvalidError, UnsupportedError
from chef.model import Graph, Model, Operator
from chef.ops.node import Node, Spec
from chef.ops.registry import Rule, rule_for

Axes = Sequence[tuple[int, int]]

# Dynamic dimensions are found by scaling them and seeing which outputs follow. The factors are
# large enough to show through any stride, and divisible by the usual block sizes.
_PROBES = (720, 1440)


class GraphShapes:
    """What is known of each tensor of a graph, to be updated operator by operator."""

    def __init__(self, model: Model, graph: Graph) -> None:
        self._model = model
        self._graph = graph
        self.specs: list[Spec | None] = [*map(Spec.of, graph.tensors)]
        self.signatures = {
            index: tensor.shape_signature
            for index, tensor in enumerate(graph.tensors)
            if tensor.shape_signature
            and -1 in tensor.shape_signature
            and len(tensor.shape_signature) == len(tensor.shape or ())
        }

    def outputs(self, operator: Operator) -> list[tuple[Spec, Shape | None]]:
        """Each output, with its shape signature if it has dynamic dimensions.

        Raises InvalidError if the operator is wrong, UnsupportedError if there is no telling.
        """
        rule = rule_for(operator)
        if rule is None:
            raise UnsupportedError("there is no shape rule for it")
        inputs = [None if index < 0 else self.specs[index] for index in operator.inputs]
        dynamic = [
            (position, axis)
            for position, index in enumerate(operator.inputs)
            for axis, size in enumerate(self.signatures.get(index, ()))
            if size == -1
        ]
        if not dynamic:
            return [(spec, None) for spec in self._apply(rule, operator, inputs)]
        probes = list(self._probes(rule, operator, inputs, dynamic))
        try:
            specs = self._apply(rule, operator, inputs)
        except InvalidError:
            # A dynamic size of 1 is only a placeholder, and may be too small for the operator.
            if not probes:
                raise
            small, large = probes[0]
            specs = [
                a._replace(shape=tuple(m if m == n else 1 for m, n in zip(a.shape, b.shape)))
                for a, b in zip(small, large)
            ]
        return [
            (spec, _signature(spec.shape, [(a[i].shape, b[i].shape) for a, b in probes]))
            for i, spec in enumerate(specs)
        ]

    def learn(self, index: int, spec: Spec, signature: Shape | None) -> None:
        self.specs[index] = spec
        if signature:
            self.signatures[index] = signature
        else:
            self.signatures.pop(index, None)

    def _apply(
        self, rule: Rule, operator: Operator, inputs: Sequence[Spec | None]
    ) -> Sequence[Spec]:
        outputs = [self.specs[index] for index in operator.outputs]
        try:
            return rule.output_specs(Node(self._model, self._graph, operator, inputs, outputs))
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            # What NumPy and Python raise on sizes and values that the rule did not foresee.
            raise InvalidError(f"its operands make no sense ({error})") from None

    def _probes(
        self, rule: Rule, operator: Operator, inputs: Sequence[Spec | None], dynamic: Axes
    ) -> Iterator[list[Sequence[Spec]]]:
        """The outputs at two other sizes: of all dynamic axes at once, else of each alone."""
        for axes in [dynamic, *([axis] for axis in dynamic[:16])]:
            try:
                yield [self._apply(rule, operator, _scaled(inputs, axes, by)) for by in _PROBES]
            except InvalidError:
                continue
            if axes is dynamic:
                return


def complete(
    model: Model, graph: Graph, gaps: Mapping[int, tuple[bool, bool]]
) -> Iterator[tuple[int, Operator | None, ChefError | None]]:
    """Give the tensors in `gaps` their shapes, and their type and quantization where flagged.

    Yields each tensor that stays open, with its operator and the cause; but not those that stay
    open only because an earlier one did.
    """
    shapes = GraphShapes(model, graph)
    left = dict(gaps)
    failed: set[int] = set()
    for index, (needs_type, _) in gaps.items():
        if needs_type:
            shapes.specs[index] = None
    for operator in graph.operators:
        wanted = [index for index in operator.outputs if index in left]
        if not wanted:
            continue
        flags = {index: left.pop(index) for index in dict.fromkeys(wanted)}
        if not failed.isdisjoint(operator.inputs):
            failed.update(wanted)
            continue
        try:
            if not indices_fit(graph, operator):
                raise InvalidError("it refers to a tensor that does not exist")
            if any(index in left or index in flags for index in operator.inputs):
                raise InvalidError("it comes before the operation that makes its input")
            results = shapes.outputs(operator)
        except ChefError as error:
            failed.update(wanted)
            yield wanted[0], operator, error
            continue
        for index, (spec, signature) in zip(operator.outputs, results):
            if index in flags:
                tensor = graph.tensors[index]
                needs_type, needs_quant = flags[index]
                tensor.type = spec.type if needs_type else tensor.type
                tensor.quant = copy.copy(spec.quant) if needs_quant else tensor.quant
                tensor.shape, tensor.shape_signature = tuple(spec.shape), signature
                shapes.learn(index, Spec.of(tensor), signature)
    for index in left:
        yield index, None, None


def indices_fit(graph: Graph, operator: Operator) -> bool:
    count = len(graph.tensors)
    return (
        min(operator.inputs, default=0) >= -1
        and min(operator.outputs, default=0) >= 0
        and max([-1, *operator.inputs, *operator.outputs]) < count
    )


def _scaled(inputs: Sequence[Spec | None], axes: Axes, factor: int) -> list[Spec | None]:
    def scaled(position: int, spec: Spec) -> Spec:
        sizes = enumerate(spec.shape)
        shape = tuple(max(n, 1) * factor if (position, a) in axes else n for a, n in sizes)
        return spec._replace(shape=shape)

    return [spec and scaled(position, spec) for position, spec in enumerate(inputs)]


def _signature(shape: Shape, probes: list[tuple[Shape, Shape]]) -> Shape | None:
    moved = {
        axis
        for small, large in probes
        if len(small) == len(large) == len(shape)
        for axis in range(len(shape))
        if small[axis] != large[axis]
    }
    return tuple(-1 if axis in moved else n for axis, n in enumerate(shape)) if moved else None
