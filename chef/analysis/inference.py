"""Output types and shapes from the operators' definitions, dynamic dimensions included."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence

from chef.analysis.computed_values import ComputedValues
from chef.analysis.structure import indices_fit
from chef.arrays import Shape
from chef.errors import ChefError, InvalidError, UnsupportedError
from chef.model import Graph, Model, Operator, Quantization, Tensor
from chef.ops.arithmetic import Arithmetic, arithmetic_for
from chef.ops.definition import Definition
from chef.ops.node import Node, Spec
from chef.ops.registry import Lookup, definition_of
from chef.ops.settings import Settings
from chef.ops.specification import QUANTIZED

# Dynamic dimensions are found by scaling them and seeing which outputs follow. The factors are
# large enough to show through any stride, and divisible by the usual block sizes.
_FACTORS = (720, 1440)

_Specs = Sequence[Spec | None]
_Probe = Sequence[Sequence[Spec]]
"""An operator's outputs, for each of the factors."""


class GraphShapes:
    """What is known of each tensor of a graph, to be updated operator by operator."""

    def __init__(
        self,
        model: Model,
        graph: Graph,
        arithmetic: Arithmetic | None = None,
        lookup: Lookup = definition_of,
    ) -> None:
        self._model, self._graph, self._lookup = model, graph, lookup
        self._settings = Settings(arithmetic_for(arithmetic, model.format))
        self._values = ComputedValues()
        self.specs: list[Spec | None] = [*map(Spec.of, graph.tensors)]
        self.signatures = {
            index: tensor.shape_signature
            for index, tensor in enumerate(graph.tensors)
            if tensor.shape_signature
            and -1 in tensor.shape_signature
            and len(tensor.shape_signature) == len(tensor.shape or ())
        }
        # Each tensor that follows a dynamic size, as it is for each of the factors.
        self._probed: dict[int, Sequence[Spec]] = {}

    def node(self, operator: Operator, inputs: _Specs | None = None) -> Node:
        if inputs is None:
            inputs = [None if index < 0 else self.specs[index] for index in operator.inputs]
        outputs = [self.specs[index] for index in operator.outputs]
        return Node(self._model, self._graph, operator, inputs, outputs, self._settings)

    def outputs(self, operator: Operator) -> list[tuple[Spec, Shape | None]]:
        """Each output, with its shape signature if it has dynamic dimensions.

        Raises InvalidError if the operator is wrong, UnsupportedError if there is no telling.
        """
        definition = self._lookup(operator)
        if definition is None:
            raise UnsupportedError("there is no shape rule for it")
        node = self.node(operator)
        if not any(i in self.signatures or i in self._probed for i in operator.inputs):
            return [(spec, None) for spec in self._apply(definition, node)]
        probes = list(self._probes(definition, node))
        try:
            specs = self._apply(definition, node)
        except InvalidError:
            # A dynamic size of 1 is only a placeholder, and may be too small for the operator.
            if not probes:
                raise
            specs = [
                Spec(a.type, tuple(m if m == n else 1 for m, n in zip(a.shape, b.shape)), a.quant)
                for a, b in zip(*probes[0])
            ]
        return [
            (spec, _signature(spec.shape, [(a[i].shape, b[i].shape) for a, b in probes]))
            for i, spec in enumerate(specs)
        ]

    def learn(self, index: int, spec: Spec, signature: Shape | None) -> None:
        self.specs[index] = spec
        if signature:
            self.signatures[index] = signature
        elif self.signatures:
            self.signatures.pop(index, None)

    def _apply(self, definition: Definition, node: Node) -> Sequence[Spec]:
        return self._values.attached(definition, node, definition.output_specs(node))

    def _probes(self, definition: Definition, node: Node) -> Iterator[_Probe]:
        """The outputs at two other sizes: of all dynamic axes at once, else of each alone."""
        operator = node.operator

        def probe(vary: Callable[[int, Spec, int], Spec]) -> _Probe:
            operands = list(zip(operator.inputs, node.inputs))
            runs = ([s and vary(i, s, run) for i, s in operands] for run in range(len(_FACTORS)))
            return [self._apply(definition, self.node(operator, inputs)) for inputs in runs]

        def dynamic_axes(index: int) -> list[int]:
            return [axis for axis, size in enumerate(self.signatures.get(index, ())) if size == -1]

        def everywhere(index: int, spec: Spec, run: int) -> Spec:
            if index in self._probed:
                return self._probed[index][run]._replace(type=spec.type, quant=spec.quant)
            return _scaled(spec, dynamic_axes(index), run)

        def only(chosen: int, axis: int) -> _Probe:
            return probe(lambda index, spec, run: _scaled(spec, [axis] * (index == chosen), run))

        try:
            whole = probe(everywhere)
        except InvalidError:
            pass
        else:
            for index, (small, large) in zip(operator.outputs, zip(*whole)):
                if small.shape != large.shape or small.load:
                    self._probed[index] = small, large
            yield whole
            return
        for place in [(i, a) for i in dict.fromkeys(operator.inputs) for a in dynamic_axes(i)][:16]:
            try:
                yield only(*place)
            except InvalidError:
                continue


def complete(
    model: Model,
    graph: Graph,
    gaps: Mapping[int, tuple[bool, bool]],
    before: Callable[[int, Node], None] | None = None,
    unscaled: list[Tensor] | None = None,
) -> Iterator[tuple[int, Operator | None, ChefError | None]]:
    """Give the tensors in `gaps` their shapes, and their type and quantization where flagged.

    Yields each tensor that stays open, with its operator and the cause; but not those that stay
    open only because an earlier one did. `before` gets each operator that is about to be
    inferred, with its position. With `unscaled`, an output that needs a scale which does not follow
    from its operator gets a provisional one, and is added to that list.
    """
    shapes = GraphShapes(model, graph)
    left = dict(gaps)
    failed: set[int] = set()
    provisional: set[int] = set()
    for index, (needs_type, _) in gaps.items():
        if needs_type:
            shapes.specs[index] = None
    for position, operator in enumerate(graph.operators):
        wanted = [index for index in operator.outputs if index in left]
        flags = {index: left.pop(index) for index in dict.fromkeys(wanted)}
        if not failed.isdisjoint(operator.inputs):
            failed.update(wanted)
            continue
        try:
            if not indices_fit(graph, operator):
                raise InvalidError("it refers to a tensor that does not exist")
            if any(index in left or index in flags for index in operator.inputs):
                raise InvalidError("it comes before the operation that makes its input")
            if wanted and before:
                before(position, shapes.node(operator))
            results = shapes.outputs(operator) if left or wanted else []
        except ChefError as error:
            if wanted:
                failed.update(wanted)
                yield wanted[0], operator, error
            continue
        for index, (spec, signature) in zip(operator.outputs, results):
            tensor = graph.tensors[index]
            if index in flags:
                needs_type, needs_quant = flags[index]
                tensor.type = spec.type if needs_type else tensor.type
                tensor.quant = copy.copy(spec.quant) if needs_quant else tensor.quant
                is_open = needs_quant and _scale_is_open(graph, operator, spec, provisional)
                if is_open and unscaled is not None:
                    tensor.quant = Quantization(1, 0)
                    provisional.add(index)
                    unscaled.append(tensor)
                tensor.shape, tensor.shape_signature = tuple(spec.shape), signature
            elif not spec.load or (tensor.type, tensor.shape or ()) != spec[:2]:
                continue
            shapes.learn(index, Spec(tensor.type, spec.shape, tensor.quant, spec.load), signature)
    for index in left:
        yield index, None, None


def _scale_is_open(graph: Graph, operator: Operator, output: Spec, provisional: set[int]) -> bool:
    if output.type not in QUANTIZED:
        return False
    if output.quant is not None:
        sources = provisional.intersection(operator.inputs)
        return any(graph.tensors[index].quant is output.quant for index in sources)
    definition = definition_of(operator)
    if definition is None or definition.quantizing is None:
        return False
    return graph.tensors[operator.inputs[definition.main_input]].scaling is not None


def _scaled(spec: Spec, axes: Sequence[int], run: int) -> Spec:
    if not axes:
        return spec
    sizes = enumerate(spec.shape)
    shape = tuple(max(size, 1) * _FACTORS[run] if axis in axes else size for axis, size in sizes)
    return Spec(spec.type, shape, spec.quant)


def _signature(shape: Shape, probes: list[tuple[Shape, Shape]]) -> Shape | None:
    moved = {
        axis
        for small, large in probes
        if len(small) == len(large) == len(shape)
        for axis in range(len(shape))
        if small[axis] != large[axis]
    }
    return tuple(-1 if axis in moved else n for axis, n in enumerate(shape)) if moved else None
