"""Random graphs whose results every correct runtime agrees on."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from chef.errors import ChefError
from chef.generation.catalog import random_shape, reads_only_shapes
from chef.generation.menu import FLOAT, Menu, menu_for
from chef.generation.probes import OFF_ROUND, Value
from chef.generation.sketch import Sketch
from chef.model import Model, dtypes
from chef.ops.arithmetic import LITERT, Arithmetic
from chef.ops.definition import Definition
from chef.ops.definitions._chains import Chain, Link, positive_chains
from chef.ops.drawing import Drawn, Flow
from chef.ops.operands import Range
from chef.transforms.quantize import quantize_in_place
from chef.transforms.quantizing.calibration import Calibration
from chef.transforms.quantizing.schemes import NO_SCHEME, scheme_named

_MOST_VALUES = 1500
# Fixed-point sums along a longer one can overflow.
_LONGEST_AXIS = 256
_FEWEST_VALUES = 4
_MOST_INPUTS = 3
# Beyond the first, in units of the inputs' range, a float may only be an output.
_LARGEST_READ, _LARGEST = 16, 1000
_CHAIN_SHARE, _BRANCH_SHARE, _JOIN_SHARE = 0.15, 0.2, 0.85
# An operator is looked for among the latest values, so that cost grows as the graph does.
_NEAR = 24
_TRIES_AN_OPERATOR, _SHAPES_AN_INPUT, _ATTEMPTS = 60, 20, 20


class Wishes(NamedTuple):
    """`size` is the least and the most operators; `operators`, if any, are the only ones to use."""

    size: tuple[int, int] = (2, 12)
    quantize: tuple[str, ...] = (NO_SCHEME,)
    operators: tuple[str, ...] = ()


def scheme_of(wishes: Wishes, number: int) -> str:
    return wishes.quantize[number % len(wishes.quantize)]


def random_graph(
    wishes: Wishes,
    seed: int,
    number: int,
    arithmetic: Arithmetic = LITERT,
    float_range: Range = (-1, 1),
) -> Model:
    """A model that the arithmetic's runtime takes, for float inputs within `float_range`."""
    name = scheme_of(wishes, number)
    menu = menu_for(wishes.operators, scheme_named(name), arithmetic)
    dice = Random(f"{seed}/graph {number}")
    size = dice.randint(*wishes.size)
    for _ in range(_ATTEMPTS if menu.takers else 0):
        sketch = Sketch(dice, arithmetic, float_range)
        if not _Growth(sketch, dice, menu, size, max(map(abs, float_range))).grow():
            continue
        model = sketch.finished()
        settings = Calibration(dice.getrandbits(32), float_range, arithmetic=arithmetic)
        # A refused operator stays in floats, and the rounding after it could go either way.
        if all(op.label in menu.floating for op in quantize_in_place(model, name, settings)):
            return model
    among = ", ".join(wishes.operators) or "any operators"
    raise ChefError(
        f"no graph of {size} operator(s) that {arithmetic.title} takes, and whose float inputs "
        f"from {float_range[0]:g} to {float_range[1]:g} move its outputs, was found among {among}"
    )


class _Growth:
    """`unit` is the size of the float inputs."""

    def __init__(self, sketch: Sketch, dice: Random, menu: Menu, size: int, unit: float) -> None:
        self._sketch, self._dice, self._menu, self._size = sketch, dice, menu, size
        self._unit = unit

    @property
    def _room(self) -> int:
        return self._size - len(self._sketch.graph.operators)

    def grow(self) -> bool:
        failures = 0
        while (room := self._room) and failures < _TRIES_AN_OPERATOR:
            self._step(stuck=failures > _TRIES_AN_OPERATOR // 2)
            failures = failures + 1 if self._room == room else 0
        return not self._room

    def _step(self, stuck: bool) -> None:
        dice, menu = self._dice, self._menu
        open = [v for v in self._sketch.values[-_NEAR:] if not v.final and v.type in menu.takers]
        tips = [value for value in open if not value.read]
        source: Value | None = None
        if open and not stuck:
            source = dice.choice(tips if tips and dice.random() > _BRANCH_SHARE else open)
        name, type = menu.choice(dice, source.type if source else None)
        chain: Chain = (Link(name),)
        if type == FLOAT and menu.chains and dice.random() < _CHAIN_SHARE:
            chain = dice.choice(menu.chains)
        definition, guarded = menu.definitions[chain[0].name], len(chain) > 1
        if source and not source.exact and menu.jumps(definition):
            source = dice.choice([v for v in open if v.exact and v.type == type] or [None])
        if source and type == FLOAT and definition.inputs[definition.main_input].domain:
            guard = dice.choice(positive_chains(source.reach * OFF_ROUND))
            if guarded := menu.allows(guard):
                chain = *guard, *chain
            else:
                source = None
        if len(chain) <= self._room:
            self._follow(chain, source, type, guarded)

    def _follow(self, chain: Chain, source: Value | None, type: str, guarded: bool) -> None:
        """From `source`, or from a new input. A `guarded` chain keeps its own values in domain."""
        seen = [Flow(source.shape) if source else self._start(chain[0])]
        values = [source]
        for link in chain:
            definition = self._menu.definitions[link.name]
            drawn = link.join(self._dice, seen) if link.join else self._drawn(link, seen[-1])
            given = {id(flow): value for flow, value in zip(seen, values)}
            results = drawn and self._add(definition, drawn, type, given, guarded)
            if not results or results[0].final or results[0].type != type:
                return
            values[0] = given[id(seen[0])]
            seen.append(Flow(results[0].shape))
            values.append(results[0])

    def _start(self, link: Link) -> Flow:
        """A new input, if possible of a shape that suits the operator."""
        shapes = (Flow(random_shape(self._dice)) for _ in range(_SHAPES_AN_INPUT))
        return next((x for x in shapes if self._drawn(link, x)), Flow(()))

    def _drawn(self, link: Link, x: Flow) -> Drawn | None:
        draw = self._menu.definitions[link.name].draw
        drawn = draw(self._dice, x) if draw else None
        if drawn and link.linear:
            return drawn._replace(options={**drawn.options, "fused_activation_function": "NONE"})
        return drawn

    def _add(
        self,
        definition: Definition,
        drawn: Drawn,
        type: str,
        given: dict[int, Value | None],
        guarded: bool,
    ) -> Sequence[Value]:
        """`given` has the value for each Flow that the drawing was handed; None for a new input."""
        sketch, dice = self._sketch, self._dice
        taken = {value for value in given.values() if value}
        unbounded = False

        def supply(flow: Flow, type: str, domain: Range | None) -> Value | None:
            nonlocal unbounded
            if id(flow) not in given:
                return None if domain else self._partner(definition, flow, type, taken)
            if (value := given[id(flow)]) is None:
                # Seeded inputs may come as near to a domain's end as they like.
                unbounded = unbounded or domain is not None
                value = given[id(flow)] = sketch.input(type, flow.shape, domain)
            elif domain and not guarded:
                raise ChefError("nothing keeps it in the domain")
            return value

        def judge(read: Sequence[Value], results: Sequence[Value]) -> bool:
            kept = self._settled(definition, read, results)
            for value in results:
                value.final = value.final or unbounded
            if any(value.size < _FEWEST_VALUES for value in results):
                return kept and dice.random() < 0.2
            return kept

        return sketch.add(definition, drawn, type, supply, judge)

    def _partner(
        self, definition: Definition, flow: Flow, type: str, taken: set[Value]
    ) -> Value | None:
        """A value to join with, by preference one that nothing reads yet; or else a new input."""
        sketch, dice, picky = self._sketch, self._dice, self._menu.jumps(definition)
        fitting = [
            value
            for value in sketch.values[-_NEAR:]
            if value.shape == flow.shape and value.type == type and value not in taken
            if not value.final and (value.exact or not picky)
        ]
        if fitting and dice.random() < _JOIN_SHARE:
            value = dice.choice([value for value in fitting if not value.read] or fitting)
            taken.add(value)
            return value
        # Seeded wide integers are only 0 or 1, so constants make better partners.
        if len(sketch.graph.inputs) < _MOST_INPUTS and not dtypes.integer_range(type):
            taken.add(value := sketch.input(type, flow.shape))
            return value
        return None

    def _settled(
        self, definition: Definition, read: Sequence[Value], results: Sequence[Value]
    ) -> bool:
        """Marks what may be done with the results, and says whether they are of any use."""
        menu, exact = self._menu, all(value.exact for value in read)
        stored, jumps = bool(menu.stored), menu.jumps(definition)
        if not exact and (jumps or any(value.is_whole for value in results)):
            return False
        still, unit = reads_only_shapes(definition), max(self._unit, 1) * OFF_ROUND
        in_integers = stored and definition.name not in menu.floating
        keeps_bits = in_integers or (definition.exact and not menu.rounds_inputs(definition))
        for value in results:
            if value.size > _MOST_VALUES or max(value.shape, default=0) > _LONGEST_AXIS:
                return False
            if not (value.measure(self._unit) or still):
                return False
            if value.reach > _LARGEST * unit and not value.is_whole:
                return False
            value.exact = value.is_whole or (exact and keeps_bits)
            # Floats among integers are rounded next, which makes a step of a last bit.
            value.final = (
                still or value.reach > _LARGEST_READ * unit or (stored and not value.exact)
            )
        return True
