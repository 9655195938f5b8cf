"""Where a sliding window lies along one axis: how often it fits, and the padding that takes."""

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
        return Window(length, filter, stride, total // 2, total - total // 2, outputs)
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
    return Window(length, filter, stride, before, after, (padded - reach) // stride + 1)
