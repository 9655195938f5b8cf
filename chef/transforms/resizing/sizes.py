"""Follow new input sizes through a graph, by each operator's own rule."""

import collections
import contextlib
from collections.abc import Mapping

from chef.arrays import Shape
from chef.errors import ChefError, InvalidError, UnsupportedError
from chef.model import Model, Operator
from chef.ops.definition import KERNEL_ERRORS, Definition
from chef.ops.following import Change
from chef.ops.operands import Role
from chef.ops.registry import definition_of
from chef.ops.settings import Settings
from chef.transforms.resizing.resizer import (
    JOINED,
    Resizer,
    arguments,
    refusals_of,
    repeated,
    value_of,
)

Declared = tuple[Shape, Shape | None]
"""A shape, and its signature if some sizes are dynamic."""


def follow(model: Model, number: int, inputs: Mapping[int, Declared], limits: Settings) -> None:
    _Follower(model, number, limits, {number: None}).run(inputs)


class _Follower(Resizer):
    def __init__(
        self, model: Model, number: int, limits: Settings, visited: dict[int, object]
    ) -> None:
        super().__init__(model, number, limits)
        # For each graph that has been entered: the shapes that it was given.
        self._visited = visited
        self._sizes: dict[int, set[int]] = collections.defaultdict(set)

    def run(self, inputs: Mapping[int, Declared]) -> None:
        for index, declared in inputs.items():
            self.resize(index, *declared)
        self._note_sizes(list(inputs))
        for position, operator in enumerate(self.operators):
            try:
                self._operator(position, operator)
            except KERNEL_ERRORS as error:
                raise self.refusal(position, error) from None
            self._note_sizes(operator.outputs)
        self.finish()

    def _note_sizes(self, indices: list[int]) -> None:
        for index in self.changed.intersection(indices):
            old, new = self.old_shape(index), self.spec(index).shape
            for before, after in zip(self.old.signatures.get(index, old), new):
                if 1 < before != after and len(old) == len(new):
                    self._sizes[before].add(after)

    def _operator(self, position: int, operator: Operator) -> None:
        definition = definition_of(operator)
        if operator.called_graphs() and self._call(operator, bool(definition and definition.loops)):
            return
        inputs = list(operator.inputs)
        if definition and definition.follow:
            self._follow(position, operator, definition)
        if self.changed.isdisjoint(inputs) and inputs == operator.inputs:
            return
        try:
            if definition and definition.stateful and any(map(self._is_resized, inputs)):
                raise UnsupportedError("only a run tells what it does with another size")
            self._infer_with_constants(operator, definition)
        except UnsupportedError:
            # Runtimes size what is declared dynamic as they go.
            if not all(index in self.old.signatures for index in operator.outputs or inputs):
                raise

    def _follow(self, position: int, operator: Operator, definition: Definition) -> None:
        assert definition.follow is not None
        main = operator.inputs[definition.main_input]
        old, new = self.old_shape(main), self.spec(main).shape
        stated = self.old.signatures.get(main, old)
        # What was dynamic all along has no size written down, only a placeholder.
        if len(old) != len(new) or (old != new and all(s in (-1, n) for s, n in zip(stated, new))):
            return
        roles = [definition.operand(at) for at in range(len(operator.inputs))]
        sizing = [
            i for i, o in zip(operator.inputs, roles) if o and o.role is Role.SHAPE and i >= 0
        ]
        if any(value_of(self.old.specs[index]) is None for index in sizing):
            return
        if not self.changed.isdisjoint(sizing) and self._has_followed(position, definition):
            return
        if old != new or (sizing and self._sizes):
            change = Change(self.old_node(position), old, new, self._sizes)
            self.set_values(operator, definition.follow(change))

    def _has_followed(self, position: int, definition: Definition) -> bool:
        """Whether its computed sizes are right. Converters may compute the batch, and no other."""
        if not self._fits(operator := self.operators[position]):
            return False
        with contextlib.suppress(ChefError):
            node = self.with_outputs(self.new.node(operator), definition)
            return refusals_of(definition, node) <= refusals_of(definition, self.old_node(position))
        return True

    def _fits(self, operator: Operator) -> bool:
        try:
            self.new.outputs(operator)
        except ChefError:
            return False
        return True

    def _is_resized(self, index: int) -> bool:
        return index in self.changed and self.spec(index).shape != self.old_shape(index)

    def _infer_with_constants(self, operator: Operator, definition: Definition | None) -> None:
        """Constants and states that no longer fit the operands beside them are repeated."""
        resized = next(filter(self._is_resized, operator.inputs), None)
        if definition and resized is not None and not self._fits(operator):
            old, new = self.old_shape(resized), self.spec(resized).shape
            for at, index in enumerate(operator.inputs):
                operand = definition.operand(at)
                if index < 0 or operand is None or index in self.changed:
                    continue
                shape = self.spec(index).shape
                if operand.role is Role.STATE and shape[:1] == old[:1]:
                    self.resize_state(index, new[0])
                elif operand.role in JOINED and (values := value_of(self.spec(index))) is not None:
                    self.set_values(operator, {at: repeated(values, old, new, self.limits)})
        self.infer(operator)

    def _call(self, operator: Operator, loops: bool) -> bool:
        """Hand the new sizes to the graphs that it calls, if they take its operands whole."""
        calls = [(n, arguments(self, operator, n)) for n in operator.called_graphs()]
        for number, given in calls:
            if given is None:
                return False
            tensors = self.model.graphs[number].tensors
            declared = {
                inner: (self.spec(index).shape, self.new.signatures.get(index))
                for inner, index in given.items()
                if index in self.changed
            }
            if number in self._visited:
                if self._visited[number] != declared:
                    raise InvalidError(f"graph {number} is also called with other sizes")
                continue
            if any(len(tensors[i].shape or ()) != len(shape) for i, (shape, _) in declared.items()):
                return False
            self._visited[number] = declared
            if declared:
                _Follower(self.model, number, self.limits, self._visited).run(declared)
        callee = self.model.graphs[calls[-1][0]]
        if not self.changed.isdisjoint(operator.inputs):
            for index, inner in zip(operator.outputs, callee.outputs):
                result = callee.tensors[inner]
                grows = loops and index in self.old.signatures
                signature = self.old.signatures[index] if grows else result.shape_signature
                self.resize(index, result.shape or (), signature)
        return True
