"""Models of one operator, for each operator and type that a runtime takes."""

import math
from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

from chef.arrays import Array
from chef.errors import ChefError
from chef.generation.catalog import drawable, random_shape, reads_only_shapes
from chef.generation.probes import Value
from chef.generation.sketch import Sketch
from chef.interpreter.inputs import seeded_inputs
from chef.interpreter.interpreter import Interpreter
from chef.model import Model, dtypes
from chef.ops.arithmetic import LITERT, Arithmetic
from chef.ops.definition import Definition
from chef.ops.drawing import Drawn, Flow
from chef.ops.operands import Range, Role
from chef.ops.registry import all_definitions
from chef.ops.specification import QUANTIZED
from chef.transforms.quantize import quantize_in_place
from chef.transforms.quantizing.calibration import Calibration
from chef.transforms.quantizing.schemes import NO_SCHEME, SCHEMES, has_hybrid_form, has_integer_form
from chef.values.real_units import to_stored

_ANY_TYPE = ("FLOAT32", "INT32")
_VALUES = range(8, 1500)
# After so many tries, an output that varies less will do.
_PATIENCE = 24
_TRIES = 400


class Form(NamedTuple):
    """An operator, the type of its main input, and the scheme that leads to that from floats."""

    operator: str
    type: str
    scheme: str = NO_SCHEME


def forms(arithmetic: Arithmetic = LITERT) -> Iterator[Form]:
    """But for the forms that only a recipe can give fitting scales or operands."""
    for name, definition in drawable(arithmetic).items():
        rule = definition.quantizing
        for type in filter(can_be_fed, definition.types_under(arithmetic) or _ANY_TYPE):
            schemes = [*_schemes(definition, type, arithmetic)]
            scaled = type in QUANTIZED and (rule or definition.multiply_adds)
            weights = definition.inputs[definition.main_input].role is Role.WEIGHT
            packed = weights and type in dtypes.PACKED_BITS
            if not (scaled or packed):
                yield Form(name, type)
            yield from (Form(name, type, scheme) for scheme in schemes)


def _instance(definition: Definition, dice: Random) -> Drawn | None:
    x = Flow(random_shape(dice) if dice.random() < 0.9 else ())
    return definition.draw(dice, x) if definition.draw else None


def can_be_fed(type: str) -> bool:
    """LiteRT's Python API has no arrays of 2-bit integers or of 8-bit floats."""
    return type != "INT2" and not type.startswith("FLOAT8")


def _schemes(definition: Definition, type: str, arithmetic: Arithmetic) -> Iterator[str]:
    """Schemes that differ only in their weights are for layers that have some."""
    if type == "FLOAT32":
        yield from ["dynamic"] * has_hybrid_form(definition)
    elif has_integer_form(definition, type, arithmetic):
        names = [name for name, scheme in SCHEMES.items() if scheme.activations == type]
        yield from names if any(o.channel_axis for o in definition.inputs) else names[:1]


def one_operator(
    form: Form,
    seed: int,
    number: int,
    arithmetic: Arithmetic = LITERT,
    float_range: Range = (-1, 1),
) -> tuple[Model, list[Array]]:
    """A model, and inputs for which its outputs vary if any such were found."""
    definition = all_definitions()[form.operator]
    dice = Random(f"{seed}/{'/'.join(form)}/{number}")
    type, unit = form.type if form.scheme == NO_SCHEME else "FLOAT32", max(map(abs, float_range))
    compares = False

    def judge(_read: Sequence[Value], results: Sequence[Value]) -> bool:
        nonlocal compares
        compares = results[0].type == "BOOL"
        varied = [value.measure(unit) and value.size in _VALUES for value in results]
        return all(value.reach < math.inf for value in results) and (varied[0] or not wanted)

    for attempt in range(_TRIES):
        # The number of distinct values that the first output should have.
        wanted = 0 if reads_only_shapes(definition) else max(4 - attempt // _PATIENCE, 0)
        sketch = Sketch(dice, arithmetic, float_range)
        sketch.coarse = compares and wanted < 3 and attempt % 2 == 1
        drawn = _instance(definition, dice)
        if not (drawn and sketch.add(definition, drawn, type, sketch.input_for, judge)):
            continue
        model, first = sketch.finished(), sketch.values[-drawn.outputs]
        settings = Calibration(dice.getrandbits(32), float_range, arithmetic=arithmetic)
        if quantize_in_place(model, form.scheme, settings):
            continue
        inputs, output = _inputs(sketch), first.probes[0]
        if any(sketch.graph.tensors[index].scaling for index in sketch.graph.inputs):
            if not sketch.coarse:
                inputs = seeded_inputs(sketch.graph, dice.getrandbits(32), float_range=float_range)
            output = Interpreter(model, 1, arithmetic=arithmetic).run(inputs)[0]
        enough = min(wanted, 2) if first.type == "BOOL" else wanted
        if len(set(output.ravel().tolist())) >= enough:
            return model, inputs
    raise ChefError(f"{arithmetic.title} took no {form.type} {form.operator} that was drawn")


def _inputs(sketch: Sketch) -> list[Array]:
    probes = {value.index: value.probes[0] for value in sketch.values}
    tensors = sketch.graph.tensors
    return [
        to_stored(probes[index], quant, tensors[index].type)
        if (quant := tensors[index].scaling)
        else probes[index].copy()
        for index in sketch.graph.inputs
    ]
