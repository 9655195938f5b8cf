"""A model with the inputs to run it on, and the parts that can be cut from the two."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from chef import files
from chef.analysis.validator import blocking, findings_of
from chef.arrays import Array, Shape
from chef.errors import ChefError, LimitError
from chef.fixtures.steps import entries
from chef.interpreter.input_files import as_input, read_inputs
from chef.interpreter.inputs import input_tensors, seeded_inputs
from chef.model import Model, Tensor
from chef.ops.support import MISREAD
from chef.runtimes.protocol import Call
from chef.transforms.extract import Cutter
from chef.verification.parts import as_first_graph, graph_of
from chef.verification.rig import Reference, Tensors

Inputs = Sequence[Any] | Array | files.StrPath
"""An array or a file for each input, or one .npz. A single one needs no list."""


class Specimen(NamedTuple):
    """The inputs are those of the first graph. A model with state gets them at every step."""

    model: Model
    inputs: Sequence[Array]

    @classmethod
    def seeded(cls, model: Model, reference: Reference) -> "Specimen":
        inputs = seeded_inputs(model.graph(), reference.seed, reference.max_bytes, model=model)
        return cls(model, inputs)

    def calls(self, steps: int = 1) -> list[Call]:
        return [Call(self.inputs)] * steps


def specimens(
    model: Model, reference: Reference, inputs: Sequence[Any], signature: str | None
) -> Iterator[tuple[str | None, Specimen]]:
    """Each signature as a model of its own, with its key. Given inputs are for the first alone."""
    if signature is not None:
        chosen: dict[int, str | None] = {graph_of(model, signature): signature}
    else:
        chosen = {0: None} if inputs else entries(model)
    for number, key in chosen.items():
        entered = as_first_graph(model, number)
        if inputs:
            yield key, Specimen(entered, _given(inputs, model, number))
        else:
            yield key, Specimen.seeded(entered, reference)


def listed_inputs(inputs: Inputs | None) -> list[Any]:
    return [*inputs] if isinstance(inputs, list | tuple) else [] if inputs is None else [inputs]


def _given(listed: Sequence[Any], model: Model, number: int) -> list[Array]:
    if all(isinstance(item, str) or hasattr(item, "__fspath__") for item in listed):
        return read_inputs(listed, model, number)
    tensors = input_tensors(model.graph(number))
    if len(listed) != len(tensors):
        raise ChefError(f"the model takes {len(tensors)} input(s), but got {len(listed)}")
    return [as_input(np.asarray(item), tensor, "inputs") for item, tensor in zip(listed, tensors)]


def require_meaning(model: Model, reference: Reference) -> None:
    """Refuses what `run` refuses."""
    findings = findings_of(model, reference.arithmetic)
    if codes := {finding.code for finding in blocking(findings)}:
        hint = "\nto go by another runtime's results, choose its --arithmetic"
        raise ChefError(f"{ChefError.of(findings)}{hint * (codes == {MISREAD})}", findings)


class Parts:
    """Cuts operators out of a specimen, with the values that reach them at one step."""

    def __init__(self, whole: Specimen, reference: Reference, step: int = 0) -> None:
        self.whole, self._reference = whole, reference
        self._graph, self._cutter = whole.model.graph(), Cutter(whole.model, 0)
        self._values: Tensors = dict(zip(self._graph.inputs, whole.inputs))
        with unless_unrunnable():
            self._values = reference.tensors(whole.model, whole.calls(step + 1))[step]

    def part(self, positions: Sequence[int]) -> Specimen:
        graph, values = self._graph, self._values
        operators = [graph.operators[position] for position in positions]
        inner = {index for op in operators for index in op.inputs}.difference(graph.outputs)
        made = (index for op in operators for index in op.outputs)
        outputs = [i for i in made if i not in inner and graph.tensors[i].dtype is not None]
        inputs = self._cutter.needed_by(operators)
        model = self._cutter.assembled(list(positions), inputs, outputs)
        cut = model.graph()
        # Declared shapes may be placeholders; a part has the ones that really occurred.
        for whole, part in zip(operators, cut.operators):
            for old, new in zip([*whole.inputs, *whole.outputs], [*part.inputs, *part.outputs]):
                if old in values and graph.tensors[old].dtype is not None:
                    reshape(cut.tensors[new], values[old].shape)
        input_tensors(cut)  # refuses handles, which no runtime can be given
        if all(index in values for index in inputs):
            return Specimen(model, [values[index] for index in inputs])
        seeded = Specimen.seeded(model, self._reference).inputs
        return Specimen(model, [values.get(i, other) for i, other in zip(inputs, seeded)])


def largest_tensor(model: Model) -> int:
    tensors = (tensor for graph in model.graphs for tensor in graph.tensors)
    return max((math.prod(tensor.shape or ()) for tensor in tensors), default=0)


def reshape(tensor: Tensor, shape: Shape) -> None:
    """The sizes that were open stay open."""
    if tensor.shape != shape:
        stated = tensor.shape_signature or ()
        fits = len(stated) == len(shape) and -1 in stated
        merged = tuple(-1 if was == -1 else now for was, now in zip(stated, shape))
        tensor.shape, tensor.shape_signature = shape, merged if fits else None


@contextlib.contextmanager
def unless_unrunnable() -> Iterator[None]:
    """A runtime can crash on a model for which we have no results."""
    try:
        yield
    except LimitError:
        raise
    except ChefError:
        pass
