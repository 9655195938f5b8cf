"""Bring an edited model's types and shapes up to date."""

import copy

from chef.analysis.inference import GraphShapes
from chef.analysis.structure import order_findings, unranked_inputs
from chef.arrays import Shape
from chef.errors import ChefError, Finding, InvalidError
from chef.model import Graph, Model, Operator, Tensor
from chef.model.editing import require_model
from chef.ops.registry import definition_of
from chef.ops.specification import QUANTIZED


def infer_shapes(model: Model, graph: int = 0) -> None:
    """Infer again the type and shape of every operator output in a graph.

    If an operator has no rule or no longer fits, nothing is changed and ChefError names it.
    """
    original = require_model(model, "infer_shapes").graph(graph)
    problems = order_findings(model, graph)
    trial = copy.copy(original)
    trial.tensors = [copy.copy(tensor) for tensor in original.tensors]
    if problems := problems or _Reinference(model, graph, trial).run():
        raise ChefError.of(model.origin.placed(problems))
    for tensor, updated in zip(original.tensors, trial.tensors):
        tensor.type, tensor.quant = updated.type, updated.quant
        tensor.shape, tensor.shape_signature = updated.shape, updated.shape_signature
    model.refresh()


class _Reinference:
    """What the model leaves open on purpose, and is still true, stays as it is written."""

    def __init__(self, model: Model, number: int, graph: Graph) -> None:
        self._number, self._graph = number, graph
        self._shapes = shapes = GraphShapes(model, graph)
        # Tensors of which nothing can be said, as they follow from one of unknown rank.
        self._unranked = unranked_inputs(model, number)
        # Tensors whose sizes a runtime learns only as it runs. Converters leave those open.
        self._late: set[int] = set()
        self._constants = {index for index, t in enumerate(graph.tensors) if t.buffer}
        self._has_real_sizes = any(
            size > 1 and stated == -1
            for index in graph.inputs
            for size, stated in zip(
                graph.tensors[index].shape or (), shapes.signatures.get(index, ())
            )
        )

    def run(self) -> list[Finding]:
        problems, failed = [], set[int]()
        for position, operator in enumerate(self._graph.operators):
            try:
                if failed.isdisjoint(operator.inputs):
                    self._update(operator)
                    continue
            except ChefError as error:
                path = ("graphs", self._number, "operators", position)
                problems.append(
                    Finding("error", "cannot-infer", f"{operator.label}: {error}", path)
                )
            failed.update(operator.outputs)
        return problems

    def _update(self, operator: Operator) -> None:
        shapes, definition = self._shapes, definition_of(operator)
        if not operator.outputs:
            return
        if not self._unranked.isdisjoint(operator.inputs):
            self._unranked.update(operator.outputs)
            return
        try:
            results = shapes.outputs(operator)
        except InvalidError as error:
            if error.code != "type-mismatch":
                raise
            for index in operator.outputs:
                shapes.specs[index] = None
            results = shapes.outputs(operator)
        if (definition and (definition.stateful or definition.sized_late)) or any(
            map(self._is_late, operator.inputs)
        ):
            self._late.update(operator.outputs)
        for index, (spec, signature) in zip(operator.outputs, results):
            tensor = self._graph.tensors[index]
            if definition and definition.stateful and tensor.shape is not None:
                signature = shapes.signatures.get(index)
                if not tensor.shape and not tensor.has_rank:
                    self._unranked.add(index)
            if tensor.type != spec.type or (tensor.shape is None and tensor.quant is None):
                kept = tensor.quant if spec.type in QUANTIZED else None
                tensor.type, tensor.quant = spec.type, copy.copy(spec.quant) or kept
            self._reshape(tensor, spec.shape, signature, index in self._late)
            shapes.learn(index, spec._replace(quant=tensor.quant), signature)

    def _is_late(self, index: int) -> bool:
        spec = self._shapes.specs[index] if index >= 0 else None
        computed = spec and spec.load and index not in self._constants
        return bool(index in self._late or computed or (spec and 0 in spec.shape))

    def _reshape(self, tensor: Tensor, shape: Shape, signature: Shape | None, late: bool) -> None:
        old, stated = tuple(tensor.shape or ()), tensor.shape_signature
        unranked = tensor.shape is not None and not old and not tensor.has_rank
        if (unranked and (late or signature)) or (late and not old and not shape):
            return
        if len(old) != len(shape):
            tensor.shape, tensor.shape_signature = shape, signature
            return
        stated = stated if stated and len(stated) == len(old) else old
        pairs = zip(signature or shape, stated)
        merged = tuple(-1 if late and was == -1 else now for now, was in pairs)
        # A dynamic size of 1 is a placeholder, until the inputs have real sizes to go by.
        placeholders = [
            not self._has_real_sizes and now == was == -1 for now, was in zip(merged, stated)
        ]
        tensor.shape = tuple(
            1 if keep and was == 1 else now for now, was, keep in zip(shape, old, placeholders)
        )
        if -1 in merged or tensor.shape_signature != tensor.shape:
            tensor.shape_signature = merged if -1 in merged else None
