"""Choose how a change of input shapes or of the batch is carried through a graph."""

from collections.abc import Mapping

from chef.arrays import Shape
from chef.errors import ChefError, quoted
from chef.model import Graph, Model, Tensor
from chef.ops.operands import Role
from chef.ops.registry import definition_of
from chef.ops.settings import Settings
from chef.transforms.resizing.batch import batched
from chef.transforms.resizing.resizer import warn
from chef.transforms.resizing.sizes import follow

_SHARED = (Role.WEIGHT, Role.BIAS, Role.SHAPE, Role.AXIS, Role.SETTING)


def with_shapes(model: Model, number: int, shapes: Mapping[int, Shape], limits: Settings) -> Model:
    """The model, or a copy, with these shapes for the inputs of a graph, by their place in it."""
    graph = model.graphs[number]
    tensors = {slot: graph.tensors[graph.inputs[slot]] for slot in shapes}
    for slot, tensor in tensors.items():
        if tensor.shape and len(tensor.shape) != len(shapes[slot]):
            name, has = quoted(graph.label(graph.inputs[slot])), list(tensor.shape)
            raise ChefError(f"{name} has the shape {has}, so it needs {len(has)} sizes")
    # A fixed first size of 1 that grows is a batch, which only a trial can follow.
    grown = [s for s, tensor in tensors.items() if _stated(tensor)[:1] == (1,) != shapes[s][:1]]
    counts = {shapes[slot][0] for slot in grown}
    if len(counts) != 1:
        grown = []
    sizes = {s: (1, *shape[1:]) if s in grown else shape for s, shape in shapes.items()}
    fixed = {graph.inputs[slot]: (shape, None) for slot, shape in sizes.items()}
    follow(model, number, fixed, limits)
    inputs = [graph.inputs[slot] for slot in grown]
    return batched(model, number, inputs, counts.pop(), limits) if inputs else model


def with_batch(model: Model, number: int, count: int, limits: Settings) -> Model:
    """The model, or a copy, in which the inputs of a graph that share its batch have this one."""
    graph = model.graphs[number]
    flowing = [index for index in graph.inputs if not _only_configures(graph, index)]
    tensors = {index: graph.tensors[index] for index in flowing if graph.tensors[index].shape}
    if not tensors:
        raise ChefError(f"no input of graph {number} has an axis to hold a batch")
    widest = max(map(_stated, tensors.values()), key=lambda shape: (shape[0] == -1, len(shape)))
    before = widest[0] if widest[0] > 0 else None
    inputs = {
        index: tensor for index, tensor in tensors.items() if _stated(tensor)[0] in (widest[0], -1)
    }
    if count > 1 and all(tensor.shape and tensor.shape[0] == 1 for tensor in inputs.values()):
        try:
            return batched(model, number, inputs, count, limits)
        except ChefError as error:
            if before:
                raise
            # A dynamic batch is the converter's word that any size will do, loops included.
            note = (
                f"graph {number} declares its batch dynamic, so it is resized as by a runtime; "
                f"that it keeps the samples apart was not shown: {error.cause()}"
            )
            warn(model, note)
    outputs = [graph.tensors[index] for index in graph.outputs]
    outputs = [tensor for tensor in outputs if before and _stated(tensor)[:1] == (before,)]
    declared = {}
    for index, tensor in inputs.items():
        shape, signature = ((count, *sizes[1:]) for sizes in (tensor.shape or (), _stated(tensor)))
        declared[index] = shape, signature if -1 in signature else None
    follow(model, number, declared, limits)
    for tensor in outputs:
        if _stated(tensor)[:1] != (count,):
            name = quoted(graph.label(graph.index(tensor)))
            raise ChefError(
                f"the output {name} would be {list(_stated(tensor))}: it has no batch of {count}"
            )
    return model


def _only_configures(graph: Graph, index: int) -> bool:
    """Whether an input is weights or settings, which all samples share."""
    operands = [
        (definition := definition_of(operator)) and definition.operand(position)
        for operator in graph.consumers(index)
        for position, read in enumerate(operator.inputs)
        if read == index
    ]
    return bool(operands) and all(operand and operand.role in _SHARED for operand in operands)


def _stated(tensor: Tensor) -> Shape:
    """With -1 for each dynamic size."""
    shape, signature = tuple(tensor.shape or ()), tuple(tensor.shape_signature or ())
    return signature if len(signature) == len(shape) else shape
