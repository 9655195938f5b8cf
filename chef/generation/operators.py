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
from chef.model import Model
from chef.ops.arithmetic import LITERT, Arithmetic
from chef.ops.definition import Definition
from chef.ops.drawing import Flow
from chef.ops.operands import Range
from chef.ops.registry import all_definitions
from chef.transforms.quantize import quantize_in_place
from chef.transforms.quantizing.calibration import Calibration
from chef.transforms.quantizing.schemes import NO_SCHEME, SCHEMES, has_integer_form
from chef.values.real_units import to_stored

_ANY_TYPE = ("FLOAT32", "INT32")
_VALUES = range(8, 1500)
# After the first so many tries, floats are coarse; after the second, any valid instance will do.
_PATIENT, _CONTENT, _TRIES = 40, 120, 400


class Form(NamedTuple):
    """An operator, the type of its main input, and the scheme that leads to that from floats."""

    operator: str
    type: str
    scheme: str = NO_SCHEME


def forms(arithmetic: Arithmetic = LITERT) -> Iterator[Form]:
    for name, definition in drawable(arithmetic).items():
        for type in definition.types_under(arithmetic) or _ANY_TYPE:
            schemes = [*_schemes(definition, type, arithmetic)]
            if type == "FLOAT32" or not (schemes or definition.multiply_adds):
                yield Form(name, type)
            yield from (Form(name, type, scheme) for scheme in schemes)


def _schemes(definition: Definition, type: str, arithmetic: Arithmetic) -> Iterator[str]:
    """Schemes that differ only in their weights are for layers that have some."""
    rule = definition.quantizing
    if type == "FLOAT32":
        yield from ["dynamic"] * bool(rule and rule.hybrid)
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
    for attempt in range(_TRIES):
        sketch = Sketch(dice, arithmetic, float_range)
        sketch.coarse = _PATIENT <= attempt < _CONTENT
        x = Flow(random_shape(dice) if attempt % 8 < 7 else ())
        if definition.draw is None or (drawn := definition.draw(dice, x)) is None:
            continue
        content = attempt >= _CONTENT or reads_only_shapes(definition)

        def judge(
            _read: Sequence[Value], results: Sequence[Value], content: bool = content
        ) -> bool:
            varied = [value.measure(unit) and value.size in _VALUES for value in results]
            return all(value.reach < math.inf for value in results) and (content or varied[0])

        if not sketch.add(definition, drawn, type, sketch.input_for, judge):
            continue
        model = sketch.finished()
        settings = Calibration(dice.getrandbits(32), float_range, arithmetic=arithmetic)
        if not quantize_in_place(model, form.scheme, settings):
            return model, _inputs(sketch)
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
