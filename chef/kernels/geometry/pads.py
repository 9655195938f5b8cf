"""The shape of a padded array, and what makes a padding invalid. Nothing here touches data."""

from chef.errors import InvalidError

Margins = tuple[tuple[int, int], ...]
"""For each axis, the cells added before and after."""

MIRROR_SKIPS = {"REFLECT": 1, "SYMMETRIC": 0}
"""How many cells at the edge each mirroring mode leaves out of the image."""


def padded_shape(shape: tuple[int, ...], margins: Margins, mode: str) -> tuple[int, ...]:
    """`mode` is CONSTANT, REFLECT or SYMMETRIC."""
    skip = MIRROR_SKIPS.get(mode)
    padded = []
    for axis, (length, (before, after)) in enumerate(zip(shape, margins)):
        if before < 0 or after < 0:
            raise InvalidError(f"axis {axis} has a negative padding: [{before}, {after}]")
        if skip is not None and max(before, after) > (most := max(0, length - skip)):
            raise InvalidError(
                f"{mode} can add at most {most} to each side of axis {axis}, "
                f"whose size is {length}, but the padding is [{before}, {after}]"
            )
        padded.append(before + length + after)
    return tuple(padded)


def require_margin_table(table_shape: tuple[int, ...], rank: int) -> None:
    if table_shape != (rank, 2):
        raise InvalidError(
            f"the paddings have the shape {list(table_shape)}, "
            f"but an input of rank {rank} needs [{rank}, 2]"
        )
