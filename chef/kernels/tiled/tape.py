"""NumPy calls recorded once for a tile's shape, then played for each tile of that shape."""

import math
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from chef.arrays import Array
from chef.kernels.bands import with_small_buffer
from chef.kernels.tiled.views import FIRST_SLOT, LONG_RUN_BYTES, View, bits_dtype, merged

_CACHE_LINE = 64
_PAGE = 4096
# Slots start at different places in a page, or loads would wait for unrelated stores.
_SLOT_STAGGER = 17 * _CACHE_LINE
_MOST_KEPT_BYTES = 8 << 20
# NumPy moves aligned items of 1, 2, 4 and 8 bytes inline, and calls memmove for any other.
_WIDEST_INLINE_ITEM = 8
_INLINE_MOVES_A_CALL = 5
_FEW_RUNS = 256
_BUFFER_ITEMS = LONG_RUN_BYTES // 4
_ITEMS_WORTH_A_BUFFER_CHANGE = 1 << 14


class _Bound(NamedTuple):
    """A tape with arrays for its scratch views. Other views are numbers into `late`."""

    late: list[View]
    # The function, its operands, its `out`, and which of these are late and by what number.
    steps: list[tuple[Callable[..., object], list[Any], Any, list[tuple[int, int]]]]


class _Workspace(threading.local):
    """One thread's scratch memory, which all tapes share so that it stays in the cache."""

    def __init__(self) -> None:
        self.memory: Array = np.empty(0, np.uint8)
        self.bound: weakref.WeakKeyDictionary[Tape, _Bound] = weakref.WeakKeyDictionary()

    def reserve(self, size: int) -> Array:
        if size > _MOST_KEPT_BYTES:
            return _aligned(size)
        if size > self.memory.size:
            # Freed first, so that the old block and the new are never held together.
            self.bound.clear()
            self.memory = np.empty(0, np.uint8)
            self.memory = _aligned(size)
        return self.memory


_workspace = _Workspace()


def assign(values: Any, out: Array) -> None:
    out[...] = values


class Tape:
    """A list of calls `function(*operands, out=out)`, in which a View stands for its array."""

    def __init__(self) -> None:
        self._steps: list[tuple[Callable[..., object], tuple[Any, ...]]] = []
        self._slot_bytes: dict[int, int] = {}
        self._wants_small_buffer = False

    def call(self, function: Callable[..., object], *operands: Any, out: View) -> None:
        self._steps.append((function, (*operands, out)))
        if isinstance(function, np.ufunc) and out.size >= _ITEMS_WORTH_A_BUFFER_CHANGE:
            views = (view for view in (*operands, out) if isinstance(view, View))
            self._wants_small_buffer |= not all(view.is_contiguous for view in views)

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
        if not any(source.strides):
            self.call(assign, source.laid_out((), ()), out=out)
            return
        run = source.shape[-1] * source.dtype.itemsize
        unbroken = all(view.strides[-1] == view.dtype.itemsize for view in (source, out))
        many_short_runs = run < LONG_RUN_BYTES and source.size >= _FEW_RUNS * source.shape[-1]
        if not (unbroken and many_short_runs and source.dtype == out.dtype):
            self.call(assign, source, out=out)
            return
        width = math.gcd(
            _WIDEST_INLINE_ITEM,
            run,
            source.offset,
            out.offset,
            *source.strides[:-1],
            *out.strides[:-1],
        )
        if run > min(_INLINE_MOVES_A_CALL * width, 3 * _WIDEST_INLINE_ITEM):
            width = run
        for start in range(0, run, width):
            self.call(assign, _items(source, start, width), out=_items(out, start, width))

    def converted(self, values: View, dtype: np.dtype[Any], *live: View) -> View:
        """A contiguous copy in scratch memory."""
        if values.dtype != dtype and not values.suits_vector_loops:
            values = self.converted(values, values.dtype, *live)
        out = self.scratch(values.shape, dtype, values, *live)
        self.copy(values, out)
        return out

    def play(self, arrays: Sequence[Array], origins: Sequence[int]) -> None:
        """`origins` are the bytes by which this tile's views of each array are moved."""
        if self._wants_small_buffer:
            with_small_buffer(self._play, _BUFFER_ITEMS)(arrays, origins)
        else:
            self._play(arrays, origins)

    def _play(self, arrays: Sequence[Array], origins: Sequence[int]) -> None:
        late, steps = _workspace.bound.get(self) or self._bind()
        made = [
            np.ndarray(shape, dtype, arrays[home], offset + origins[home], strides)
            for home, dtype, offset, shape, strides in late
        ]
        for function, operands, out, missing in steps:
            if missing:
                operands = [*operands, out]
                for position, number in missing:
                    operands[position] = made[number]
                out = operands.pop()
            function(*operands, out=out)

    def _bind(self) -> _Bound:
        starts, needed = {}, 0
        for slot, size in self._slot_bytes.items():
            starts[slot] = needed
            needed += size + -size % _PAGE + _SLOT_STAGGER
        memory = _workspace.reserve(needed)
        late: dict[View, int] = {}
        steps = []
        for function, recorded in self._steps:
            operands, missing = list(recorded), []
            for position, view in enumerate(recorded):
                if isinstance(view, View) and view.home in starts:
                    start = starts[view.home] + view.offset
                    array = np.ndarray(view.shape, view.dtype, memory, start, view.strides)
                    operands[position] = array
                elif isinstance(view, View):
                    missing.append((position, late.setdefault(view, len(late))))
            steps.append((function, operands[:-1], operands[-1], missing))
        bound = _Bound(list(late), steps)
        if needed <= _MOST_KEPT_BYTES:
            _workspace.bound[self] = bound
        return bound


def _items(view: View, start: int, width: int) -> View:
    """`width` bytes of each run along the last axis, as opaque items."""
    dtype = bits_dtype(width)
    return View(view.home, dtype, view.offset + start, view.shape[:-1], view.strides[:-1])


def _aligned(size: int) -> Array:
    block = np.empty(size + _CACHE_LINE, np.uint8)
    return block[-block.ctypes.data % _CACHE_LINE :][:size]
