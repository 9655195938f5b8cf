"""NumPy calls recorded once for a tile's shape, then played for each tile of that shape."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chef.kernels.views import FIRST_SLOT, LONG_RUN_BYTES, View, merged

Array = NDArray[Any]
_BoundStep = tuple[Callable[..., object], list[Any], list[tuple[int, View]]]

_CACHE_LINE = 64
_PAGE = 4096
# Slots start at different places in a page, or loads would wait for unrelated stores.
_SLOT_STAGGER = 17 * _CACHE_LINE
_MOST_KEPT_BYTES = 8 << 20
# NumPy moves items of 1, 2, 4, 8 and 16 bytes inline, and calls memmove for any other.
_WIDEST_INLINE_ITEM = 16
_FEW_RUNS = 256

_this_thread = threading.local()


def assign(values: Any, out: Array) -> None:
    out[...] = values


class Tape:
    """A list of calls `function(*operands, out=out)`, in which a View stands for its array."""

    def __init__(self) -> None:
        self._steps: list[tuple[Callable[..., object], tuple[Any, ...]]] = []
        self._slot_bytes: dict[int, int] = {}
        self._bound = threading.local()

    def call(self, function: Callable[..., object], *operands: Any, out: View) -> None:
        self._steps.append((function, (*operands, out)))

    def scratch(self, shape: tuple[int, ...], dtype: np.dtype[Any], *live: View) -> View:
        """Contiguous memory that may overwrite any earlier scratch but the `live` views."""
        slot, taken = FIRST_SLOT, [view.home for view in live]
        while slot in taken:
            slot += 1
        view = View.whole(slot, dtype, shape)
        self._slot_bytes[slot] = max(self._slot_bytes.get(slot, 0), view.size * dtype.itemsize)
        return view

    def fill(self, value: Any, out: View) -> None:
        if out.size:
            self.call(assign, value, out=out)

    def copy(self, source: View, out: View) -> None:
        """Copies, casting if need be. Short runs move as single items along the next axis."""
        source, out = merged(source, out)
        run = source.shape[-1] * source.dtype.itemsize
        unbroken = all(view.strides[-1] == view.dtype.itemsize for view in (source, out))
        many_short_runs = run < LONG_RUN_BYTES and source.size >= _FEW_RUNS * source.shape[-1]
        if not (unbroken and many_short_runs and source.dtype == out.dtype):
            self.call(assign, source, out=out)
            return
        # Up to twice the widest inline item is covered by two of them, which may overlap.
        inline = min(1 << run.bit_length() - 1, _WIDEST_INLINE_ITEM)
        width = inline if run <= 2 * inline else run
        for start in {0, run - width}:
            self.call(assign, _items(source, start, width), out=_items(out, start, width))

    def play(self, arrays: Sequence[Array], origins: Sequence[int]) -> None:
        """`origins` are the bytes by which this tile's views of each array are moved."""
        steps = getattr(self._bound, "steps", None) or self._bind()
        for function, template, late in steps:
            operands = template.copy()
            for position, (home, dtype, offset, shape, strides) in late:
                start = offset + origins[home]
                operands[position] = np.ndarray(shape, dtype, arrays[home], start, strides)
            out = operands.pop()
            function(*operands, out=out)

    def _bind(self) -> list[_BoundStep]:
        """The steps, with scratch views as arrays in this thread's memory."""
        starts, needed = {}, 0
        for slot, size in self._slot_bytes.items():
            starts[slot] = needed
            needed += size + -size % _PAGE + _SLOT_STAGGER
        memory = _scratch_memory(needed)
        steps: list[_BoundStep] = []
        for function, operands in self._steps:
            template, late = list(operands), []
            for position, view in enumerate(operands):
                if isinstance(view, View) and view.home in starts:
                    start = starts[view.home] + view.offset
                    array = np.ndarray(view.shape, view.dtype, memory, start, view.strides)
                    template[position] = array
                elif isinstance(view, View):
                    late.append((position, view))
            steps.append((function, template, late))
        if needed <= _MOST_KEPT_BYTES:
            self._bound.steps = steps
        return steps


def _items(view: View, start: int, width: int) -> View:
    """`width` bytes of each run along the last axis, as opaque items."""
    dtype = np.dtype(f"V{width}")
    return View(view.home, dtype, view.offset + start, view.shape[:-1], view.strides[:-1])


def _scratch_memory(needed: int) -> Array:
    """All tapes on one thread share this, so it stays in the cache."""
    memory: Array | None = getattr(_this_thread, "memory", None)
    if memory is None or memory.size < needed:
        kept = needed <= _MOST_KEPT_BYTES
        # Doubling bounds what tapes that are bound to an outgrown block keep alive.
        size = max(needed, 2 * memory.size) if kept and memory is not None else needed
        block = np.empty(size + _CACHE_LINE, np.uint8)
        memory = block[-block.ctypes.data % _CACHE_LINE :]
        if kept:
            _this_thread.memory = memory
    return memory
