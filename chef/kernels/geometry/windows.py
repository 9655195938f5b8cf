"""Where sliding windows lie: how often they fit, and the padding that takes."""

from typing import NamedTuple

from chef.errors import InvalidError, quoted

AxisPadding = str | int | tuple[int, int]
"""SAME, VALID, or the cells before and after. A number is an enum member that nobody knows."""


class Window(NamedTuple):
    """A window along one axis. Output `i` starts at input cell `i * stride - before`."""

    length: int
    filter: int
    stride: int
    before: int
    after: int
    outputs: int
    dilation: int = 1

    def landings(self) -> list[tuple[int, slice, slice]]:
        """Each tap that meets the input: the outputs for which it does, and where."""
        found = []
        first_tap = max(0, (self.before - (self.outputs - 1) * self.stride) // self.dilation)
        for tap in range(
            first_tap, min(self.filter, (self.before + self.length) // self.dilation + 1)
        ):
            offset = tap * self.dilation - self.before
            first = max(0, -(offset // self.stride))
            last = min(self.outputs - 1, (self.length - 1 - offset) // self.stride)
            if first <= last:
                cells = slice(
                    first * self.stride + offset, last * self.stride + offset + 1, self.stride
                )
                found.append((tap, slice(first, last + 1), cells))
        return found

    def without_idle_taps(self) -> tuple["Window", slice]:
        """The window less the taps that only ever meet padding, and the taps that it keeps."""
        last_start = (self.outputs - 1) * self.stride
        if self.before <= last_start and self.after < self.length:
            return self, slice(None)
        taps = [tap for tap, _, _ in self.landings()] or [0]
        count = taps[-1] - taps[0] + 1
        # If no tap meets the input, the one that stays lies just in front of it.
        before = min(self.before - taps[0] * self.dilation, last_start + 1)
        dilation = self.dilation if count > 1 else 1
        after = max(0, last_start + (count - 1) * dilation + 1 - before - self.length)
        window = Window(self.length, count, self.stride, before, after, self.outputs, dilation)
        return window, slice(taps[0], taps[-1] + 1)


class Geometry(NamedTuple):
    """Windows over NHWC data, and the output's channels. NCHW is N * C planes of one channel."""

    planes: int
    rows: Window
    columns: Window
    channels: int

    @property
    def input_shape(self) -> tuple[int, int, int, int]:
        return self.planes, self.rows.length, self.columns.length, self.channels

    @property
    def output_shape(self) -> tuple[int, int, int, int]:
        return self.planes, self.rows.outputs, self.columns.outputs, self.channels

    @property
    def most_cells(self) -> int:
        """How many input cells the fullest window covers."""
        return _most_cells(self.rows) * _most_cells(self.columns)


def place_window(
    length: int,
    filter: int,
    stride: int,
    padding: AxisPadding,
    dilation: int = 1,
    axis: str = "size",
) -> Window:
    """A window on an axis of `length` cells; `axis` names it in errors, such as "height".

    SAME puts the odd cell of padding after the input.
    """
    if filter < 1 or stride < 1 or dilation < 1:
        value, name = min((filter, "filter"), (stride, "stride"), (dilation, "dilation"))
        raise InvalidError(f"the {name} {axis} is {value}, but must be at least 1")
    reach = (filter - 1) * dilation + 1
    if padding == "SAME":
        outputs = -(-length // stride)
        total = max(0, (outputs - 1) * stride + reach - length) if outputs else 0
        return Window(length, filter, stride, total // 2, total - total // 2, outputs, dilation)
    if padding == "VALID":
        before = after = 0
    elif isinstance(padding, tuple):
        before, after = padding
    else:
        raise InvalidError(f"the padding is {quoted(padding)}, but must be SAME or VALID")
    if length == 0:
        return Window(0, filter, stride, before, after, 0)
    padded = before + length + after
    if reach > padded:
        kind, room = ("VALID ", "input") if padding == "VALID" else ("", "padded input")
        raise InvalidError(f"a {kind}window of {axis} {reach} is larger than its {room} ({padded})")
    return Window(length, filter, stride, before, after, (padded - reach) // stride + 1, dilation)


def _most_cells(window: Window) -> int:
    # The fullest is the last window that starts in the padding, or the one after it.
    last_padded = min(window.before // window.stride, window.outputs - 1)
    start = last_padded * window.stride - window.before
    cells = min(start + window.filter, window.length)
    if last_padded + 1 < window.outputs:
        cells = max(cells, min(window.filter, window.length - start - window.stride))
    return cells if window.outputs else 0
