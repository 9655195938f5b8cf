"""A graph that is run as it grows, so that an operator can be judged by its values and taken back.

Values come from Python's own generator through exactly rounded arithmetic, and so are the same on
every machine.
"""

import math
from collections.abc import Callable, Sequence
from random import Random

import numpy as np

from chef.analysis.defaults import imply_options
from chef.arrays import Array, Shape
from chef.errors import UnsupportedError
from chef.generation.catalog import format_of
from chef.generation.probes import PROBES, Value
from chef.model import Graph, Model, Operator, Tensor, dtypes
from chef.ops.arithmetic import Arithmetic
from chef.ops.definition import KERNEL_ERRORS, Definition
from chef.ops.drawing import Drawn, Flow, Learned
from chef.ops.node import Node, Spec
from chef.ops.operands import Operand, Range, Role
from chef.ops.settings import Session, Settings, frozen
from chef.schema.formats import CUSTOM
from chef.transforms.builder import new_operator
from chef.transforms.quantizing.constants import refusal

# Small enough for any integer type to hold sums and products of two.
_WHOLE_NUMBERS = (-9, 9)
_BIASES = (-0.5, 0.5)
# Of a constant in a domain without end: its distance from the other end.
_CLEARANCE = (0.5, 2)
# The bound of a layer's weights, if a sum has one term. It makes up for what a ReLU takes away.
_GAIN = 2


Supply = Callable[[Flow, str, Range | None], Value | None]
"""Finds an operand of this type and within this domain. None leaves it to a new constant."""

Judge = Callable[[Sequence[Value], Sequence[Value]], bool]
"""Whether to keep an operator that reads the first values and gives the second."""


class Sketch:
    """`float_range` bounds the values of float inputs."""

    def __init__(self, dice: Random, arithmetic: Arithmetic, float_range: Range) -> None:
        self.graph = Graph(name="main")
        self.model = Model([self.graph])
        format = format_of(arithmetic)
        self.model.format, self.model.version = format.name, format.model_version
        self.values: list[Value] = []
        # Floats are whole halves, so that some of them are equal.
        self.coarse = False
        self._dice, self._float_range = dice, float_range
        self._settings = Settings(arithmetic, session=Session())

    def input(self, type: str, shape: Shape, domain: Range | None = None) -> Value:
        index = self._added(Tensor(f"input{len(self.graph.inputs)}", type, shape))
        self.graph.inputs.append(index)
        usual = _WHOLE_NUMBERS if dtypes.integer_range(type) else self._float_range
        probes = self._random(type, (PROBES, *shape), _within(domain, usual))
        reach = max(map(abs, usual))
        self.values.append(Value(index, type, shape, _rows(probes), reach=reach))
        return self.values[-1]

    def input_for(self, flow: Flow, type: str, domain: Range | None) -> Value:
        return self.input(type, flow.shape, domain)

    def add(
        self, definition: Definition, drawn: Drawn, type: str, supply: Supply, judge: Judge
    ) -> Sequence[Value]:
        """The outputs of a new operator whose main input has this type; none if it is not kept."""
        graph = self.graph
        tensors, inputs, values = len(graph.tensors), len(graph.inputs), len(self.values)
        operators = len(graph.operators)
        custom = definition.name if definition.key[0] else None
        try:
            operator = new_operator(CUSTOM if custom else definition.name, drawn.options, custom)
            node = self._node(operator, definition, drawn, type)
            read, arguments = self._operands(node, definition, drawn, supply)
            graph.operators.append(operator)
            results = self._run(node, definition, arguments)
        except KERNEL_ERRORS:
            results = []
        if results and judge(read, results):
            self.values += results
            for value in read:
                value.read = True
            return results
        del graph.tensors[tensors:], graph.inputs[inputs:], graph.operators[operators:]
        del self.values[values:]
        return ()

    def finished(self) -> Model:
        """What nothing reads is an output."""
        self.graph.outputs = [value.index for value in self.values if not value.read]
        return self.model

    def _node(self, operator: Operator, definition: Definition, drawn: Drawn, type: str) -> Node:
        """Its operands have shapes, so that their domains can be asked for, but few have values."""
        stem = f"{definition.name.lower()}_{len(self.graph.operators)}"
        inputs: list[Spec | None] = []
        for position, given in enumerate(drawn.inputs):
            if given is None:
                operator.inputs.append(-1)
                inputs.append(None)
                continue
            if isinstance(given, np.ndarray):
                own = type if given.dtype.kind == "f" else dtypes.type_of(given.dtype)
                values = given.astype(dtypes.dtype_of(own), copy=False)
                operator.inputs.append(self._constant(stem, position, own, values))
                inputs.append(_known(own, values))
            else:
                operator.inputs.append(-1)
                inputs.append(Spec(given.type or type, given.shape))
        names = [stem] if drawn.outputs == 1 else [f"{stem}_{n}" for n in range(drawn.outputs)]
        operator.outputs = [self._added(Tensor(name)) for name in names]
        outputs: list[Spec | None] = [None] * drawn.outputs
        if drawn.output_type:
            outputs[0] = Spec(drawn.output_type, ())
        return Node(self.model, self.graph, operator, inputs, outputs, self._settings)

    def _operands(
        self, node: Node, definition: Definition, drawn: Drawn, supply: Supply
    ) -> tuple[list[Value], list[Sequence[Array | None]]]:
        """The values that it reads, and each operand's array for each probe."""
        operator, specs = node.operator, list(node.inputs)
        stem = f"{definition.name.lower()}_{len(self.graph.operators)}"
        read: list[Value] = []
        arguments: list[Sequence[Array | None]] = []
        for position, (given, spec) in enumerate(zip(drawn.inputs, specs)):
            operand = definition.operand(position)
            if spec is None or spec.load or operand is None:
                arguments.append([spec.load() if spec and spec.load else None] * PROBES)
                continue
            type, domain = str(spec.type), operand.domain(node) if operand.domain else None
            if operand.role is Role.STATE:
                state = Tensor(f"{stem}/{position}", type, spec.shape, is_variable=True)
                operator.inputs[position] = self._added(state)
                arguments.append([frozen(np.zeros(spec.shape, state.dtype))] * PROBES)
            elif isinstance(given, Flow) and (value := supply(given, type, domain)):
                operator.inputs[position] = value.index
                read.append(value)
                arguments.append(value.probes)
            else:
                usual = _usual(node, definition, operand, spec, isinstance(given, Learned))
                values = frozen(self._random(type, spec.shape, _within(domain, usual)))
                operator.inputs[position] = self._constant(stem, position, type, values)
                specs[position] = _known(type, values)
                arguments.append([values] * PROBES)
        node.inputs = specs
        imply_options(node, drawn.options)
        return read, arguments

    def _run(
        self, node: Node, definition: Definition, arguments: Sequence[Sequence[Array | None]]
    ) -> list[Value]:
        specs = node.outputs = [Spec(s.type, tuple(s.shape)) for s in definition.output_specs(node)]
        for index, spec in zip(node.operator.outputs, specs):
            self.graph.tensors[index].type, self.graph.tensors[index].shape = spec[:2]
        if reason := refusal(node, definition) or next(definition.advice(node), None):
            raise UnsupportedError(str(reason))
        node.operator.version = definition.version(node)
        kernel = definition.kernel(node)
        with np.errstate(all="ignore"):
            runs = [kernel(*given) for given in zip(*arguments)]
        listed = [run if isinstance(run, list | tuple) else [run] for run in runs]
        return [
            Value(index, str(spec.type), spec.shape, [np.asarray(probe) for probe in probes])
            for index, spec, probes in zip(node.operator.outputs, specs, zip(*listed))
        ]

    def _added(self, tensor: Tensor) -> int:
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def _constant(self, stem: str, position: int, type: str, values: Array) -> int:
        tensor = Tensor(f"{stem}/{position}", type)
        tensor.data = values
        return self._added(tensor)

    def _random(self, type: str, shape: Shape, span: Range) -> Array:
        dtype = dtypes.dtype_of(type)
        if dtype is None:
            raise UnsupportedError(f"{type} has no values")
        count = math.prod(shape) * (2 if dtype.kind == "c" else 1)
        bits = np.frombuffer(self._dice.randbytes(4 * count), "<u4")
        if dtype.kind == "O":
            return np.array([b"word%d" % (n % 5) for n in bits.tolist()], object).reshape(shape)
        if dtype.kind == "b":
            return (bits >= 2**31).reshape(shape)
        if limits := dtypes.integer_range(type):
            low, high = max(math.ceil(span[0]), limits[0]), min(math.floor(span[1]), limits[1])
            return (bits.astype(np.int64) % (high - low + 1) + low).astype(dtype).reshape(shape)
        values = bits * ((span[1] - span[0]) * 2.0**-32) + span[0]
        if self.coarse:
            values = np.clip(np.rint(values * 2) / 2, *span)
        paired: Array = values.view(complex) if dtype.kind == "c" else values
        return paired.astype(dtype).reshape(shape)


def _known(type: str, values: Array) -> Spec:
    return Spec(type, values.shape, None, lambda: values)


def _rows(stacked: Array) -> list[Array]:
    return [frozen(stacked[row, ...]) for row in range(PROBES)]


def _usual(
    node: Node, definition: Definition, operand: Operand, spec: Spec, learned: bool
) -> Range:
    """A constant's values. Those of weights keep a layer's outputs about as large as its inputs."""
    if dtypes.integer_range(spec.type):
        return _WHOLE_NUMBERS
    if operand.role is Role.BIAS:
        return _BIASES
    if not (learned and definition.multiply_adds and spec.shape):
        return -1, 1
    terms = spec.shape[-1]
    if operand.channel_axis:
        terms = math.prod(spec.shape) // spec.shape[operand.channel_axis(node)]
    return -_GAIN / math.sqrt(terms), _GAIN / math.sqrt(terms)


def _within(domain: Range | None, usual: Range) -> Range:
    """A domain's one end is where its operator's results grow without bound."""
    if domain is None:
        return usual
    low, high = domain
    if low > -math.inf and high == math.inf:
        return low + _CLEARANCE[0], low + max(_CLEARANCE[1], usual[1])
    return (low, high) if high - low < math.inf else (usual[0], min(high, usual[1]))
