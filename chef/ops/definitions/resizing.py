"""Image resizing."""

from chef.kernels import resize
from chef.ops.definitions._simple import (
    FLOAT,
    QUANTIZED,
    dtype,
    like_input,
    require,
    require_rank,
    rule,
    sizes,
)
from chef.ops.node import Node, Spec
from chef.ops.registry import Kernel


def _infer(node: Node) -> Spec:
    require_rank(node.input(0), 4, 4)
    batch, height, width, channels = node.input(0).shape
    require(height and width, "an image without rows or columns cannot be resized")
    new_size = sizes(node, 1, "the new size", 2)
    require(all(new_size), f"the new size must be positive: {list(new_size)}")
    return like_input(node, (batch, *new_size, channels))


def _infer_bilinear(node: Node) -> Spec:
    both = node.options.align_corners and node.options.half_pixel_centers
    require(not both, "align_corners and half_pixel_centers exclude each other")
    return _infer(node)


def _sampling(node: Node, axis: int) -> resize.Sampling:
    old, new, options = node.input(0).shape[axis], node.output().shape[axis], node.options
    return resize.Sampling(old, new, bool(options.align_corners), bool(options.half_pixel_centers))


def _prepare_bilinear(node: Node) -> Kernel:
    kernel = resize.bilinear(_sampling(node, 1), _sampling(node, 2), dtype(node.input(0)))
    return lambda x, _size: kernel(x)


def _prepare_nearest(node: Node) -> Kernel:
    kernel = resize.nearest_neighbour(_sampling(node, 1), _sampling(node, 2))
    return lambda x, _size: kernel(x)


RULES = {
    "RESIZE_BILINEAR": rule(_infer_bilinear, _prepare_bilinear, (*FLOAT, *QUANTIZED), 2),
    "RESIZE_NEAREST_NEIGHBOR": rule(_infer, _prepare_nearest, (*FLOAT, *QUANTIZED), 2),
}
