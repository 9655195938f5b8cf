"""What a random graph may be made of, under one scheme and for one runtime."""

import functools
import itertools
from random import Random

from chef.generation.catalog import drawable, reads_only_shapes
from chef.model import dtypes
from chef.ops.arithmetic import Arithmetic
from chef.ops.definition import Definition
from chef.ops.definitions._chains import CHAINS, Chain
from chef.transforms.quantizing.schemes import Scheme, has_hybrid_form, has_integer_form

FLOAT = "FLOAT32"
# A new input has the first of these that its operator takes.
_TYPES = (FLOAT, "INT32", "INT64", "BOOL", "COMPLEX64")
_LAYER_WEIGHT, _STILL_WEIGHT = 3, 0.05


class Menu:
    """If operators are `named`, it has only those, and all are as likely."""

    def __init__(
        self, named: tuple[str, ...], scheme: Scheme | None, arithmetic: Arithmetic
    ) -> None:
        self._named, self._arithmetic = named, arithmetic
        self.definitions = {
            name: definition
            for name, definition in drawable(arithmetic).items()
            if (name in named or not named) and not definition.stateful
        }
        self.stored = stored = scheme.activations if scheme else None
        self._hybrid = bool(scheme and not stored and dtypes.integer_range(scheme.weights))
        # The operators that have no form in the scheme.
        self.floating = {
            name
            for name, definition in self.definitions.items()
            if stored and not has_integer_form(definition, stored, arithmetic)
        }
        self.chains = [*filter(self.allows, CHAINS)]
        # For each type, the operators that take it, and their cumulative weights.
        self.takers: dict[str, tuple[list[str], list[float]]] = {}
        self._first_types: dict[str, str] = {}
        for type in _TYPES:
            weights = {n: w for n, d in self.definitions.items() if (w := self._weight(d, type))}
            if weights:
                self.takers[type] = [*weights], [*itertools.accumulate(weights.values())]
            self._first_types = dict.fromkeys(weights, type) | self._first_types

    def allows(self, chain: Chain) -> bool:
        return all(n in self.definitions and n not in self.floating for n, *_ in chain)

    def choice(self, dice: Random, type: str | None) -> tuple[str, str]:
        """An operator for a value of this type; without one, also the type of a new input."""
        if type is None and self._named:
            return dice.choice(sorted(self._first_types.items()))
        names, weights = self.takers[type or FLOAT]
        return dice.choices(names, cum_weights=weights)[0], type or FLOAT

    def rounds_inputs(self, definition: Definition) -> bool:
        """As a layer with float inputs and integer weights does."""
        return self._hybrid and has_hybrid_form(definition)

    def jumps(self, definition: Definition) -> bool:
        return definition.jumps or self.rounds_inputs(definition)

    def _weight(self, definition: Definition, type: str) -> float:
        if type not in (definition.types_under(self._arithmetic) or (type,)):
            return 0
        if self._named:
            return 1
        if type == FLOAT and definition.name in self.floating:
            return 0
        if definition.updates and self.rounds_inputs(definition):
            return 0  # it rounds its own state, whose last bits differ between runtimes
        if reads_only_shapes(definition):
            return _STILL_WEIGHT
        return _LAYER_WEIGHT if definition.multiply_adds and definition.quantizing else 1


menu_for = functools.lru_cache(maxsize=32)(Menu)
