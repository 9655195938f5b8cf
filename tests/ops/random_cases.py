"""Random models of one operator, drawn from its definition, and how they fare on a runtime."""

import contextlib
import math
from random import Random
from typing import NamedTuple

import numpy as np

import chef
from chef.model import Quantization, Tensor
from chef.model.dtypes import dtype_of, integer_range, is_float, type_of
from chef.ops.arithmetic import OLDER_LITERT
from chef.ops.drawing import Drawn, Flow, Learned
from chef.ops.node import Node, Spec
from chef.ops.operands import Role
from chef.ops.registry import all_definitions
from chef.ops.specification import QUANTIZED
from chef.runtimes.agreement import mismatch, tolerances
from chef.runtimes.protocol import Call, RuntimeFaultError

# The widths of real ranges, as powers of two.
WIDTHS = {"usual": (-1, 6), "tiny": (-24, -1), "huge": (6, 24), "mixed": (-10, 14)}
WEIGHTS = {
    "FLOAT32": ("INT8", "INT8", "INT4"),
    "INT8": ("INT8", "INT8", "INT8", "INT4"),
    "UINT8": ("UINT8",),
    "INT16": ("INT8", "INT8", "INT8", "INT4", "INT16"),
}
# These have no quantized form of their own: they lead from one form to another.
CONVERSIONS = {"QUANTIZE": QUANTIZED, "DEQUANTIZE": ("FLOAT32",)}
FAULTS = ("differs", "check is silent", "false alarm")


class Operand(NamedTuple):
    type: str
    values: np.ndarray
    quant: Quantization | None = None
    constant: bool = False

    def real(self):
        if self.quant is None:
            return self.values
        shape = [1] * self.values.ndim
        if self.quant.scale.size > 1:
            shape[self.quant.quantized_dimension] = -1
        centred = self.values - self.quant.zero_point.reshape(shape)
        return np.asarray(centred * self.quant.scale.reshape(shape), np.float32)

    def in_floats(self):
        return self._replace(type="FLOAT32", values=self.real(), quant=None) if self.quant else self


class Case(NamedTuple):
    """`real` are the outputs in real numbers, or None where there is no float form."""

    model: chef.Model
    inputs: list[np.ndarray]
    real: list[np.ndarray] | None
    type: str


def forms(arithmetic, types=None):
    """For each operator that can be drawn, its main types: by default, the quantized ones."""
    found = {}
    for name, definition in all_definitions().items():
        support, rule = definition.support(arithmetic), definition.quantizing
        if support and (name in CONVERSIONS or definition.draw):
            usual = QUANTIZED if rule or name in CONVERSIONS else ()
            usual += ("FLOAT32",) * (name == "QUANTIZE" or bool(rule and rule.hybrid))
            taken = support.types or definition.types
            if chosen := [type for type in types or usual if type in taken or not taken]:
                found[name] = chosen
    return found


def random_case(name, type, seed, hybrid=True, shapes=()):
    """With `hybrid`, a float layer that can have integer weights gets them.

    The main input has the first of `shapes` that suits; if none does, there is no case.
    """
    return _Drawing(name, type, Random(seed), hybrid).case(shapes)


def judged(case, runtime, arithmetic):
    """A verdict, and its particulars."""
    errors = [f.message for f in chef.check(case.model, arithmetic) if f.severity == "error"]
    try:
        ours, refusal = chef.Interpreter(case.model, 1, arithmetic=arithmetic).run(case.inputs), ""
    except chef.ChefError as error:
        ours, refusal = None, str(error)
    try:
        (theirs,) = runtime.run(case.model, [Call(case.inputs)])
    except RuntimeFaultError as error:
        if "Didn't find op" in str(error) and arithmetic is OLDER_LITERT:
            return "not loaded", str(error)  # its reference kernels are fewer than its default ones
        # A runtime may also stop at a value, which no check can foresee.
        return "both refuse" if errors or refusal else "check is silent", str(error)
    if ours is None:
        return "refused, though right" if _is_right(case, theirs) else "refused nonsense", refusal
    for expected, got, tolerance in zip(theirs, ours, tolerances(case.model), strict=True):
        if difference := mismatch(expected, got, tolerance):
            kind = "right" if _is_right(case, theirs) else "nonsense"
            return "differs", f"{difference} (the runtime's result is {kind})"
    return ("false alarm", errors[0]) if errors else ("equal", "")


def _is_right(case, results):
    """Within two steps and 3% of the range of what real numbers give."""
    graph = case.model.graphs[0]
    for index, result, real in zip(graph.outputs, results, case.real or ()):
        tensor, step = graph.tensors[index], 0
        if tensor.quant is not None:
            limits = Operand(tensor.type, np.array(integer_range(tensor.type)), tensor.quant).real()
            result, real = Operand(tensor.type, result, tensor.quant).real(), np.clip(real, *limits)
            step = float(tensor.quant.scale.max())
        if result.shape != real.shape:
            return False
        result, real = result.astype(np.float64), real.astype(np.float64)
        if not np.all(np.abs(result - real) <= 2 * step + 0.03 * np.abs(real).max(initial=0)):
            return False
    return True


class _Drawing:
    def __init__(self, name, type, dice, hybrid):
        self.name, self.type, self.dice = name, type, dice
        self.definition = all_definitions()[name]
        self.rule = self.definition.quantizing
        self.scaled = type in QUANTIZED and bool(self.rule or name in CONVERSIONS)
        self.hybrid = hybrid and type == "FLOAT32" and bool(self.rule and self.rule.hybrid)
        self.rng = np.random.default_rng(dice.getrandbits(32))
        self.widths = WIDTHS[dice.choice(("usual", "usual", "usual", *WIDTHS))]
        # Scales of one decimal digit bring results near ties, where the last bit of a ratio shows.
        self.base = dice.choice((None, None, 2, 10))
        self.shared = bool(self.rule and self.rule.shared) and dice.random() < 0.95
        self.inputs_alike = dice.random() < 0.2
        self.main_quant = self._quant(type) if self.scaled else None

    def case(self, shapes):
        self.drawn = drawn = self._draw(shapes or self._shapes())
        if drawn is None:
            return None
        floats = [self._stand_in(given) for given in drawn.inputs]
        self.results = [Spec(drawn.output_type, self.shape)]
        node = self._node(self._model(floats, self._float_outputs())[0])
        operands, product = [], None
        for position, given in enumerate(drawn.inputs):
            operand = self.definition.operand(position)
            if isinstance(given, Learned) and operand.role is Role.BIAS:
                operands.append(self._bias(given.shape, product))
            elif isinstance(given, Learned) and operand.channel_axis and self.rule:
                operands.append(self._weights(given.shape, operand.channel_axis(node)))
                product = operands[-1].quant
            else:
                operands.append(self._operand(position, given, node))
        real = self._real(operands)
        outputs = [self._output(real and real[slot]) for slot in range(drawn.outputs)]
        return Case(*self._model(operands, outputs), real, self.type)

    def _shapes(self):
        dice = self.dice
        while True:
            longest = dice.choice((3, 6, 6, 12))
            rank = dice.choice((0, 1, 2, 2, 3, 3, 4, 4, 4, 5))
            yield tuple(dice.randint(1, longest if rank < 5 else 3) for _ in range(rank))

    def _draw(self, shapes):
        for shape in shapes:
            self.shape, x = shape, Flow(shape)
            if self.name in CONVERSIONS:
                return Drawn([x], output_type=self.dice.choice(CONVERSIONS[self.name]))
            if drawn := self.definition.draw(self.dice, x):
                return drawn
        return None

    def _scale(self, width, steps):
        scale = min(max(width / steps, 1e-30), 1e30)
        if self.base == 2:
            return 2.0 ** math.ceil(math.log2(scale))
        return float(f"{scale * 1.3:.0e}") if self.base == 10 else scale

    def _quant(self, type):
        low, high = integer_range(type)
        middle = (low + high + 1) // 2
        zero_point = self.dice.choice((low, middle, *self.rng.integers(low, high, 3).tolist()))
        scale = self._scale(2 ** self.dice.uniform(*self.widths), high - low)
        return Quantization(scale, 0 if type == "INT16" else zero_point)

    def _stand_in(self, given):
        """Has the shape of an operand, so that its domain and channels can be asked for."""
        if isinstance(given, Flow | Learned):
            type = getattr(given, "type", None) or ("FLOAT32" if self.scaled else self.type)
            return Operand(type, np.ones(given.shape, dtype_of(type)), None, False)
        return None if given is None else Operand(type_of(given.dtype), given, None, True)

    def _float_outputs(self):
        type = self.drawn.output_type or ("FLOAT32" if self.scaled else self.type)
        return [(type, None)] * self.drawn.outputs

    def _operand(self, position, given, node):
        if given is None:
            return None
        own_type = getattr(given, "type", None)
        type, quant = own_type or self.type, None
        if self.scaled and not own_type:
            is_main = position == self.definition.main_input
            if type == "INT16" and isinstance(given, Learned) and self._is_weight(position):
                type = "INT8"
            is_alike = type == self.type and (is_main or self.shared or self.inputs_alike)
            quant = self.main_quant if is_alike else self._quant(type)
        if isinstance(given, np.ndarray):
            if given.dtype.kind != "f":
                return Operand(type_of(given.dtype), given, None, True)
            if quant is not None:
                steps = np.rint(given / quant.scale[0]) + quant.zero_point[0]
                given = np.clip(steps, *integer_range(type))
            return Operand(type, np.asarray(given).astype(dtype_of(type)), quant, True)
        domain = self.definition.operand(position).domain
        values = self._values(type, given.shape, quant, domain(node) if domain else None)
        return Operand(type, values, quant, isinstance(given, Learned))

    def _is_weight(self, position):
        return self.definition.operand(position).role is Role.WEIGHT and not self.shared

    def _values(self, type, shape, quant, domain):
        low, high = domain or (-math.inf, math.inf)
        if type == "BOOL":
            return np.asarray(self.rng.random(shape) < 0.5)
        if not (limits := integer_range(type)):
            values = self.rng.uniform(max(low, -6), min(high, max(low, 0) + 6), shape)
            return np.asarray(values).astype(dtype_of(type))
        scale, zero_point = (float(quant.scale[0]), int(quant.zero_point[0])) if quant else (1, 0)
        if quant is None or self.dice.random() < 0.2:
            reach = 40 if quant is None else (limits[1] - limits[0]) // 16
            limits = max(limits[0], zero_point - reach), min(limits[1], zero_point + reach)
        first = max(limits[0], math.ceil(max(low / scale, -1e18)) + zero_point + (0 < low < scale))
        last = min(limits[1], math.floor(min(high / scale, 1e18)) + zero_point)
        values = self.rng.integers(min(first, last), last, shape, endpoint=True)
        return np.asarray(values).astype(dtype_of(type))

    def _weights(self, shape, axis):
        if not (self.scaled or self.hybrid):
            return Operand(self.type, self._values(self.type, shape, None, None), None, True)
        type = self.dice.choice(WEIGHTS[self.type])
        quant, high = self._quant(type), integer_range(type)[1]
        if type != "UINT8":
            count = shape[axis] if self.dice.random() < 0.6 else 1
            spread = self.rng.uniform(-2, 2, count) if count > 1 else np.zeros(1)
            scales = quant.scale * 2 ** (np.rint(spread) if self.base else spread)
            quant = Quantization(scales, [0] * count, axis * (count > 1))
        values = self.rng.integers(0 if type == "UINT8" else -high, high, shape, endpoint=True)
        return Operand(type, values.astype(dtype_of(type)), quant, True)

    def _bias(self, shape, weights):
        if not self.scaled or weights is None:
            values = self._values(self.type, shape, self.main_quant, None)
            return Operand(self.type, values, self.main_quant, True)
        type = "INT64" if self.type == "INT16" and self.dice.random() < 0.6 else "INT32"
        reach = 1 << (20 if self.type == "INT16" else 13)
        quant = Quantization(weights.scale * self.main_quant.scale, [0] * weights.scale.size)
        return Operand(type, self.rng.integers(-reach, reach, shape, dtype_of(type)), quant, True)

    def _real(self, operands):
        if self.name in CONVERSIONS:
            return [operands[0].real()]
        floats = [operand and operand.in_floats() for operand in operands]
        model, inputs = self._model(floats, self._float_outputs())
        try:
            return chef.Interpreter(model, 1, arithmetic="circle").run(inputs)
        except chef.ChefError:
            return None

    def _output(self, real):
        """Its type and quantization; as a rule, those that calibration would choose."""
        dice, type = self.dice, self.drawn.output_type or self.type
        if real is not None and self.scaled and not is_float(type_of(real.dtype)):
            return type_of(real.dtype), None
        if type not in QUANTIZED or not (self.scaled or self.name in CONVERSIONS):
            return type, None
        if self.shared:
            return type, self.main_quant
        if self.rule and type in self.rule.fixed and dice.random() < 0.9:
            return type, Quantization(*self.rule.fixed[type])
        if real is None or dice.random() < 0.1:
            return type, self._quant(type)
        finite = real[np.isfinite(real)]
        least, most = float(finite.min(initial=0)), float(finite.max(initial=0))
        low, high = integer_range(type)
        width = (2 * max(-least, most) if type == "INT16" else most - least) or 1
        scale = self._scale(width * 2 ** dice.choice((0, 0, 0, dice.uniform(-4, 4))), high - low)
        zero_point = 0 if type == "INT16" else min(low + round(-least / scale), high)
        return type, Quantization(scale, zero_point)

    def _model(self, operands, outputs):
        builder, inputs, reads = chef.Builder(), [], []
        for position, operand in enumerate(operands):
            name = f"in{position}"
            if operand is None:
                reads.append(None)
            elif position in self.definition.updates:
                state = Tensor(name, operand.type, operand.values.shape, operand.quant)
                state.is_variable = True
                reads.append(builder.add(state))
            elif operand.constant:
                values, type, quant = operand.values, operand.type, operand.quant
                reads.append(builder.constant(values, name, type=type, quant=quant))
            else:
                reads.append(builder.input(name, operand.type, operand.values.shape, operand.quant))
                inputs.append(operand.values)
        writes = [Tensor(f"out{n}", type, None, quant) for n, (type, quant) in enumerate(outputs)]
        kind, code = ("CUSTOM", self.name) if self.definition.key[0] else (self.name, None)
        builder.operator(kind, reads, writes, self.drawn.options, custom_code=code, infer=False)
        builder.output(*writes)
        self._complete(builder.model)
        return builder.model, inputs

    def _complete(self, model):
        """Gives the outputs their shapes, and the operator what follows from its operands."""
        graph, node = model.graphs[0], self._node(model)
        # An invalid case keeps the outputs of its float form.
        with contextlib.suppress(chef.ChefError):
            self.results = self.definition.output_specs(node)
        for index, spec in zip(graph.outputs, self.results):
            tensor = graph.tensors[index]
            tensor.shape = tuple(spec.shape)
            tensor.type = tensor.type if tensor.quant else spec.type
        node = self._node(model)
        if self.definition.implied_options and self.dice.random() < 0.7:
            for name, value in self.definition.implied_options(node).items():
                setattr(node.operator.options, name, value)
        node.operator.version = self.definition.version(node)

    @staticmethod
    def _node(model):
        return Node.declared(model, model.graphs[0], model.graphs[0].operators[0])
