"""Values that follow from shapes and constants, as when a Keras model works out a new shape."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from chef.arrays import Array
from chef.model.dtypes import dtype_of, is_array_shape
from chef.ops.definition import KERNEL_ERRORS, Definition
from chef.ops.node import Node, Spec
from chef.ops.settings import frozen

# Shapes are short. Anything longer is data, which inference does not compute.
_MOST_VALUES = 4096
# A value is computed only when it is asked for, but a longer chain would overflow the stack.
_LONGEST_CHAIN = 50

_Load = Callable[[], Array | None]


class ComputedValues:
    def __init__(self) -> None:
        self._chains: dict[_Load | None, int] = {}

    def attached(self, definition: Definition, node: Node, specs: Sequence[Spec]) -> Sequence[Spec]:
        """The outputs, each with a way to its value if the operator's inputs settle that."""
        loads = []
        for position, spec in enumerate(node.inputs):
            load = spec and _way_to(spec, definition, position)
            if spec and load is None:
                return _without_values(specs)
            loads.append(load)
        if definition.stateful or definition.updates or not all(map(_is_small, specs)):
            return _without_values(specs)
        compute = functools.cache(lambda: _computed(definition, node, specs, loads))
        chain = 1 + max((self._chains.get(load, 0) for load in loads), default=0)
        if chain > _LONGEST_CHAIN:
            chain = 0
            compute()

        def with_value(position: int) -> Spec:
            def load() -> Array | None:
                return compute()[position]

            self._chains[load] = chain
            return specs[position]._replace(load=load)

        return [*map(with_value, range(len(specs)))]


def _without_values(specs: Sequence[Spec]) -> Sequence[Spec]:
    """A user's definition may give an input's own Spec as its output."""
    return [spec._replace(load=None) if spec.load else spec for spec in specs]


def _is_small(spec: Spec) -> bool:
    return is_array_shape(spec.shape) and math.prod(spec.shape) <= _MOST_VALUES


def _way_to(spec: Spec, definition: Definition, position: int) -> _Load | None:
    if spec.load is not None and _is_small(spec):
        return spec.load
    operand = definition.operand(position)
    if (operand and operand.shape_only) or 0 in spec.shape:
        return lambda: np.broadcast_to(np.zeros((), dtype_of(spec.type)), spec.shape)
    return None


def _computed(
    definition: Definition, node: Node, specs: Sequence[Spec], loads: Sequence[_Load | None]
) -> Sequence[Array | None]:
    """Nones where the kernel fails: that is for a run to report."""
    node.outputs = [
        Spec(spec.type, spec.shape, declared.quant if declared else spec.quant)
        for spec, declared in zip(specs, node.outputs)
    ]
    try:
        values = [load() if load else None for load in loads]
        if all(value is not None for value, load in zip(values, loads) if load):
            with np.errstate(all="ignore"):
                results = definition.kernel(node)(*values)
            listed = results if isinstance(results, list | tuple) else [results]
            return [frozen(np.asarray(result)) for result in listed]
    except KERNEL_ERRORS:
        pass
    return [None] * len(specs)
