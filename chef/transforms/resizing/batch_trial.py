"""Run one operator on two samples, apart and together, to see whether it keeps them apart."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from chef.arrays import Array
from chef.errors import UnsupportedError
from chef.kernels.numerics.overflow import UndefinedResultError
from chef.model import dtypes
from chef.ops.arithmetic import CIRCLE
from chef.ops.definition import Definition
from chef.ops.node import Node, Spec
from chef.ops.settings import Settings
from chef.ops.support import Kernel
from chef.transforms.resizing.batch_forms import Layout
from chef.transforms.resizing.resizer import value_of

SAMPLES = 2
# Few values may agree by chance, so small operators get several rounds.
_SMALL, _ROUNDS = 256, 6
# Each value is held for both samples, apart and together, and once more to be compared.
_VALUE_BYTES = 64

# For each input, and for each output, the two samples' values.
_Round = tuple[list[tuple[Array | None, Array | None]], list[tuple[Array, ...]]]


class Trial:
    """Random values for the operator as it was, and what it makes of each sample."""

    def __init__(
        self, definition: Definition, sample: Node, batched: Sequence[int], limits: Settings
    ) -> None:
        specs = [*(sample.input(at) for at in batched), *filter(None, sample.outputs)]
        sizes = [math.prod(spec.shape) for spec in specs]
        limits.require_memory(
            _VALUE_BYTES * sum(sizes) + SAMPLES * definition.scratch_bytes(sample)
        )
        rounds = _ROUNDS if any(size < _SMALL for size in sizes) else 1
        self._definition, self._sample = definition, sample
        self._random = np.random.default_rng(0)
        self._settings = sample.settings
        try:
            self._rounds = [*self._single_results(batched, rounds)]
        except UndefinedResultError:
            # The runtime fails on these values, which says nothing of the user's.
            self._settings = self._settings._replace(arithmetic=CIRCLE)
            self._rounds = [*self._single_results(batched, rounds)]

    def _single_results(self, batched: Sequence[int], rounds: int) -> Iterator[_Round]:
        sample = self._sample
        kernel = self._kernel(sample)
        for _ in range(rounds):
            first = [self._values(at, spec) for at, spec in enumerate(sample.inputs)]
            second = [self._drawn(at) if at in batched else v for at, v in enumerate(first)]
            results = [_listed(kernel(*values)) for values in (first, second)]
            yield [*zip(first, second)], [*zip(*results)]

    def _kernel(self, node: Node) -> Kernel:
        parts = node.model, node.graph, node.operator, node.inputs, node.outputs
        return self._definition.kernel(Node(*parts, self._settings))

    def passes(
        self, node: Node, inputs: Mapping[int, Layout], outputs: Sequence[Layout | None]
    ) -> bool:
        """Whether the changed operator gives the samples' results. None is a shared output."""
        kernel = self._kernel(node)
        for given, expected in self._rounds:
            values = [
                _together(pair, inputs[at]) if at in inputs else _first(value_of(spec), pair[0])
                for at, (pair, spec) in enumerate(zip(given, node.inputs))
            ]
            for result, pair, layout in zip(_listed(kernel(*values)), expected, outputs):
                if not all(
                    _agree(result, v) for v in ([_together(pair, layout)] if layout else pair)
                ):
                    return False
        return True

    def _values(self, position: int, spec: Spec | None) -> Array | None:
        known = value_of(spec)
        return self._drawn(position) if spec and known is None else known

    def _drawn(self, position: int) -> Array:
        spec, random = self._sample.input(position), self._random
        dtype, limits = dtypes.dtype_of(spec.type), dtypes.integer_range(spec.type)
        operand = self._definition.operand(position)
        low, high = operand.domain(self._sample) if operand and operand.domain else (-99, 99)
        if dtype is None:
            raise UnsupportedError(f"a {spec.type} tensor cannot hold a batch")
        values: Array
        if limits:
            if spec.quant is None or not spec.quant.zero_point.size:
                limits = math.ceil(low) if low >= 0 else 1, math.floor(min(high, 99))
            elif low >= 0:
                limits = min(int(spec.quant.zero_point.max()) + 1, limits[1]), limits[1]
            values = random.integers(*limits, spec.shape, dtype, endpoint=True)
        elif spec.type == "STRING":
            values = random.integers(0, 99, spec.shape).astype(bytes)
        else:
            values = random.uniform(max(low, -1), min(high, 1), spec.shape)
        return np.asarray(values > 0 if spec.type == "BOOL" else values).astype(dtype, copy=False)


def _first(known: Array | None, otherwise: Array | None) -> Array | None:
    return otherwise if known is None else known


def _listed(results: Array | Sequence[Array]) -> list[Array]:
    return [*map(np.array, results if isinstance(results, list | tuple) else [results])]


def _together(samples: Sequence[Array | None], layout: Layout) -> Array:
    shape = [*layout.shape]
    shape[layout.axis] //= SAMPLES
    return np.concatenate([np.asarray(sample).reshape(shape) for sample in samples], layout.axis)


def _agree(result: Array, expected: Array) -> bool:
    if result.shape != expected.shape or result.dtype.kind in "biuO":
        return np.array_equal(result, expected)
    # A matrix product may add in another order when it has more rows.
    result, expected = (values.astype(np.complex64) for values in (result, expected))
    size = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.allclose(result, expected, 2e-3, 1e-4 * size, equal_nan=True)
