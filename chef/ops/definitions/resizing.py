"""Image resizing."""

from collections.abc import Callable, Iterator
from random import Random
from typing import Any

from chef.kernels import resize
from chef.ops import following
from chef.ops.definition import Definition
from chef.ops.definitions._demands import constant_input, input_types
from chef.ops.definitions._real_forms import with_real_form
from chef.ops.definitions._simple import FLOAT, dtype, like_input, require, require_rank, sizes
from chef.ops.drawing import Drawn, Flow, ints, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import INPUT, Operand, Role
from chef.ops.specification import KEPT, QUANTIZED
from chef.ops.support import Check, Kernel, Objection, Prepare, Support, misreads, refuses
from chef.ops.versioning import by_type, first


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
    rows, columns, output = _sampling(node, 1), _sampling(node, 2), node.output()
    # Floats that stand in for another type are rounded to it, which would show their last bits.
    declared = node.graph.tensors[node.operator.outputs[0]].type
    kernel = resize.bilinear(
        rows,
        columns,
        output.shape,
        dtype(output),
        single_rounding=node.arithmetic.single_rounding,
        repeatable=declared != output.type,
    )
    return lambda x, _size: kernel(x)


def _check_overshoot(node: Node) -> Iterator[Objection]:
    if node.input(0).type not in ("INT8", "INT16"):
        return
    for axis, name in enumerate(("rows", "columns"), 1):
        if (sampling := _sampling(node, axis)).overshoots():
            sizes = f"{sampling.size} {name} to {sampling.new_size}"
            how = f"reads past the edge as it resizes {sizes}, since its step has ten bits"
            yield misreads(node, f"{how}; a factor that is a power of two would fit")


def _check_size_vector(node: Node) -> Iterator[Objection]:
    if (shape := node.input(1).shape) != (2,):
        yield refuses(node, "shape", f"needs the shape [2] for the new size, not {list(shape)}")


def _prepare_nearest(node: Node) -> Kernel:
    kernel = resize.nearest_neighbour(_sampling(node, 1), _sampling(node, 2))
    return lambda x, _size: kernel(x)


@ranked(4, 4)
def _draw(dice: Random, x: Flow) -> Drawn:
    size = ints([dice.randint(1, 2 * old) for old in x.shape[1:3]])
    return Drawn(
        [x, size], dice.choice(({}, {"align_corners": True}, {"half_pixel_centers": True}))
    )


def _resize(
    name: str,
    infer: Callable[[Node], Spec],
    prepare: Prepare,
    newer_options: tuple[str, ...],
    micro_types: tuple[str, ...],
    *checks: Check,
    **others: Any,
) -> Definition:
    def version(node: Node) -> int:
        newer = any(getattr(node.options, option) for option in newer_options)
        return max(by_type(INT16=4, INT8=2)(node), first((newer, 3)))

    checks += (input_types(1, "the new size", "INT32"), _check_size_vector)
    definition = Definition(
        name,
        infer,
        prepare,
        inputs=(INPUT, Operand("new size", Role.SHAPE)),
        quantizing=KEPT,
        follow=following.resampled,
        version=version,
        draw=_draw,
        litert=Support(checks=checks),
        micro=Support(micro_types, (*checks, constant_input(1, "the new size"))),
        scratch=24,
        **others,
    )
    return with_real_form(definition)


DEFINITIONS = [
    _resize(
        "RESIZE_BILINEAR",
        _infer_bilinear,
        _prepare_bilinear,
        ("half_pixel_centers",),
        (*FLOAT, "INT8"),
        _check_overshoot,
        types=(*FLOAT, *QUANTIZED),
    ),
    _resize(
        "RESIZE_NEAREST_NEIGHBOR",
        _infer,
        _prepare_nearest,
        ("half_pixel_centers", "align_corners"),
        (*FLOAT, "INT8", "INT16"),
        types=(*FLOAT, *QUANTIZED, "FLOAT16", "BFLOAT16", "UINT16", "INT32", "UINT32", "BOOL"),
        exact=True,
    ),
]
