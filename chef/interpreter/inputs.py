"""Inputs for a graph: seeded ones, or the user's own files."""

import math
from collections.abc import Sequence

import numpy as np

from chef import files
from chef.arrays import Array
from chef.errors import ChefError, LimitError, did_you_mean, printable, quoted
from chef.limits import MAX_BYTES
from chef.model import Graph, Tensor, dtypes
from chef.ops.operands import Range, Role
from chef.ops.registry import definition_of
from chef.values import array_files, random_values


def seeded_inputs(
    graph: Graph, key: object, max_bytes: int = MAX_BYTES, float_range: Range = (-1, 1)
) -> list[Array]:
    """Values that depend on the key and on each input's position, type and shape alone."""
    tensors = input_tensors(graph)
    size = sum(math.prod(t.shape or ()) * t.dtype.itemsize for t in tensors if t.dtype)
    if size > max_bytes:
        raise LimitError(
            f"the inputs need {size:,} bytes, over the limit of {max_bytes:,} (max_bytes)",
            "too-large",
        )
    ranges = value_ranges(graph, float_range)
    return [_seeded(t, *ranges[i], f"{key}/input {i}") for i, t in enumerate(tensors)]


def input_tensors(graph: Graph) -> list[Tensor]:
    tensors = [graph.tensors[index] for index in graph.inputs if 0 <= index < len(graph.tensors)]
    for tensor in tensors:
        if tensor.dtype is None or not dtypes.is_array_shape(tensor.shape or ()):
            form = f"{tensor.type} {list(tensor.shape or ())}"
            raise ChefError(f"no values can be made for the input {quoted(tensor.name)}, {form}")
    return tensors


def value_ranges(graph: Graph, float_range: Range) -> list[Range]:
    """For each input, the lowest and highest value that suits what the graph does with it."""
    uses: dict[int, set[tuple[Role | None, bool]]] = {index: set() for index in graph.inputs}
    for operator in graph.operators:
        for position, index in enumerate(operator.inputs):
            if index in uses:
                definition = definition_of(operator)
                operand = definition.operand(position) if definition else None
                uses[index].add(
                    (operand.role if operand else None, bool(definition and definition.exact))
                )

    def suitable(tensor: Tensor, used: set[tuple[Role | None, bool]]) -> Range:
        limits = dtypes.integer_range(tensor.type)
        if limits is None:
            return (0, 1) if tensor.type == "BOOL" else float_range
        if any(role in (Role.SHAPE, Role.AXIS, Role.INDEX) for role, _ in used):
            return 0, 1
        return limits if limits[1] < 2**16 or all(exact for _, exact in used) else (0, 1)

    return [suitable(t, uses[i]) for t, i in zip(input_tensors(graph), graph.inputs)]


def _seeded(tensor: Tensor, low: float, high: float, key: str) -> Array:
    shape = tensor.shape or ()
    if tensor.buffer and not tensor.sparsity:
        return np.array(tensor.data)
    if tensor.type == "STRING":
        numbers = random_values.uniform("INT32", math.prod(shape), 0, 999, key).tolist()
        return np.array([b"word%d" % number for number in numbers], object).reshape(shape)
    return random_values.uniform(tensor.type, math.prod(shape), low, high, key).reshape(shape)


def inputs_from_files(
    paths: Sequence[str], tensors: Sequence[Tensor], names: Sequence[Sequence[str | None]]
) -> list[Array]:
    """An .npy file for each input in order, or one .npz keyed by any of each one's `names`."""
    if len(paths) == 1 and paths[0].lower().endswith(".npz"):
        archive = array_files.Npz(paths[0], MAX_BYTES)
        keys = _keys(archive, names)
        arrays = [(f"{paths[0]}: {quoted(key)}", archive.array(key)) for key in keys]
    elif len(paths) != len(tensors):
        raise ChefError(f"the model takes {len(tensors)} input(s), but got {len(paths)} file(s)")
    else:
        arrays = [(path, array_files.parse_npy(files.read(path), path)) for path in paths]
    values = []
    for (source, array), tensor in zip(arrays, tensors):
        try:
            values.append(dtypes.convert(array, tensor.type))
        except ChefError as error:
            raise ChefError(f"{printable(source)}: input {quoted(tensor.name)}: {error}") from None
    return values


def _keys(archive: array_files.Npz, names: Sequence[Sequence[str | None]]) -> list[str]:
    members = archive.members
    keys = []
    for position, choices in enumerate(names):
        stored = [array_files.npz_key(name) for name in choices if name]
        sole = list(members) if len(members) == len(names) == 1 else []
        key = next((k for k in [*stored, f"arr_{position}", *sole] if k in members), None)
        if key is None:
            wanted = next(filter(None, choices), f"arr_{position}")
            hint = did_you_mean(wanted, members) or f"; it has {quoted(list(members))}"
            raise ChefError(f"{printable(archive.path)} has no entry {quoted(wanted)}{hint}")
        keys.append(key)
    return keys
