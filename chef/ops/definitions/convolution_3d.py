"""CONV_3D and CONV_3D_TRANSPOSE, on batches of volumes with their channels last."""

from random import Random

from chef.arrays import Shape
from chef.errors import InvalidError
from chef.kernels.geometry.windows import Geometry, Window
from chef.kernels.weighted import convolutions
from chef.ops.definition import Definition
from chef.ops.definitions._convolutions import (
    checked_parts,
    draw_transposed_windows,
    draw_windows,
    filled_images,
    for_each_cell,
    output_size,
    requested_shape,
    windows,
)
from chef.ops.definitions._simple import FLOAT
from chef.ops.definitions._weighted import Layout, Parts, Scheme, weighted_kernel
from chef.ops.definitions._weighted_demands import (
    Pairing,
    ignored_curve,
    layer_check,
    paired_types,
)
from chef.ops.drawing import Drawn, Flow, Learned, ints, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import BIAS, INPUT, learned
from chef.ops.support import Kernel, Support

_FORWARD = Layout(axis=4)
_TRANSPOSED = Layout(input=2, bias=3, axis=3)
_SCHEME = Scheme(sample_axes=(1, 2, 3, 4))
_TYPES = paired_types({"FLOAT32": Pairing(FLOAT, FLOAT)})


def _checked(node: Node, layout: Layout) -> Parts:
    parts = checked_parts(node, layout, 5)
    found, wanted = parts.x.shape[4], parts.weights.shape[7 - layout.axis]
    if found != wanted:
        raise InvalidError(f"its input has {found} channels, its filter {wanted}")
    return parts


def _windows(node: Node, volume: Shape) -> list[Window]:
    return windows(node.options.values(), volume[1:4], node.input(1).shape[:3])


def _infer_forward(node: Node) -> Spec:
    parts = _checked(node, _FORWARD)
    x, channels = parts.x, parts.weights.shape[4]
    return Spec(x.type, (x.shape[0], *(w.outputs for w in _windows(node, x.shape)), channels))


def _infer_transposed(node: Node) -> Spec:
    parts = _checked(node, _TRANSPOSED)
    x, shape = parts.x, requested_shape(parts)
    sizes = [window.outputs for window in _windows(node, shape)]
    if sizes != list(x.shape[1:4]):
        wanted = f"needs an input of {sizes} cells, not {list(x.shape[1:4])}"
        raise InvalidError(f"its output size {list(shape)} {wanted}")
    return Spec(x.type, shape)


def _prepare_forward(node: Node) -> Kernel:
    depth, rows, columns = _windows(node, node.input(0).shape)
    planes = Geometry(1, rows, columns, node.output().shape[4])
    contraction = convolutions.volume_convolution(depth, planes)
    return weighted_kernel(Parts(node, _FORWARD), _SCHEME, contraction)


def _prepare_transposed(node: Node) -> Kernel:
    shape = node.output().shape
    depth, rows, columns = _windows(node, shape)
    planes = Geometry(1, rows, columns, shape[4])
    contraction = convolutions.transposed_volume_convolution(depth, planes)
    return weighted_kernel(Parts(node, _TRANSPOSED), _SCHEME, contraction)


@ranked(5, 5)
def _draw_forward(dice: Random, x: Flow) -> Drawn:
    (filter, options), channels = draw_windows(dice, x.shape[1:4]), dice.randint(1, 5)
    return Drawn([x, Learned((*filter, x.shape[4], channels)), Learned((channels,))], options)


@ranked(5, 5)
def _draw_transposed(dice: Random, x: Flow) -> Drawn:
    filter, sizes, options = draw_transposed_windows(dice, x.shape[1:4])
    channels = dice.randint(1, 5)
    shape, weights = ints([x.shape[0], *sizes, channels]), Learned((*filter, channels, x.shape[4]))
    return Drawn([shape, weights, x, Learned((channels,))], options)


DEFINITIONS = [
    Definition(
        "CONV_3D",
        _infer_forward,
        _prepare_forward,
        FLOAT,
        (INPUT, learned("filter", 4), BIAS),
        draw=_draw_forward,
        litert=Support(checks=[layer_check(_FORWARD, _TYPES, ignored_curve, filled_images)]),
        multiply_adds=for_each_cell(Node.output),
        scratch=20,
    ),
    Definition(
        "CONV_3D_TRANSPOSE",
        _infer_transposed,
        _prepare_transposed,
        FLOAT,
        (output_size(3, 0), learned("filter", 3), INPUT, BIAS),
        main_input=2,
        draw=_draw_transposed,
        litert=Support(checks=[layer_check(_TRANSPOSED, _TYPES, ignored_curve)]),
        multiply_adds=for_each_cell(lambda node: node.input(2)),
        scratch=20,
    ),
]
