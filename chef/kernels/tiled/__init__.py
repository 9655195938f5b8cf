"""Pools and pads as recorded tiles, which pay off on large images and windows.

Only `pooling` and `padding` are imported from outside.
"""

from collections.abc import Callable

from chef.arrays import Array

Pool = Callable[[Array], Array]
