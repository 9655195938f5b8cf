"""Make a graph that is written for one sample give the results of several at once.

Converters fold a batch of 1 into other axes, sum over it and index it, so no rule on shapes finds
it again. Each operator instead takes the first of its `Forms` that passes a `Trial`. The trials
use two samples whatever the batch, and their choices are then replayed at its real size.
"""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from chef.errors import ChefError, InvalidError, UnsupportedError, quoted
from chef.model import Model, Operator
from chef.model.alike import operator_key
from chef.ops.definition import KERNEL_ERRORS, Definition
from chef.ops.node import Node, Spec
from chef.ops.operands import Role
from chef.ops.registry import definition_of
from chef.ops.settings import Settings
from chef.transforms.resizing.batch_forms import Form, Forms, Layout, layout_of
from chef.transforms.resizing.batch_trial import SAMPLES, Trial
from chef.transforms.resizing.resizer import Resizer, arguments, refusals_of, value_of, warn

_LONGEST_KEY = 256
_WRONG_FORM = tuple(error for error in KERNEL_ERRORS if error is not MemoryError)


def batched(
    model: Model, number: int, inputs: Iterable[int], count: int, limits: Settings
) -> Model:
    """A copy in which these inputs of a graph, whose first size is 1, hold `count` samples."""
    tensors = model.graphs[number].tensors
    for index in model.graphs[number].inputs:
        if -1 in (tensors[index].shape_signature or ())[1:]:
            name = quoted(model.graphs[number].label(index))
            raise ChefError(f"the input {name} has dynamic sizes; fix them first, with --shape")
    samples = {index: tuple(tensors[index].shape or ())[1:] for index in inputs}

    def attempt(job: _Job) -> Model:
        layouts = {index: Layout((job.count, *rest)) for index, rest in samples.items()}
        _Batcher(result := model.clone(), number, limits, job).run(layouts, is_entry=True)
        return result

    try:
        attempt(search := _Job(SAMPLES, outermost=False))
    except ChefError as error:
        # An axis that was moved before the batch may have led to a dead end.
        try:
            attempt(search := _Job(SAMPLES, outermost=True))
        except ChefError:
            raise error from None
    return attempt(_Job(count, search.outermost, search.choices))


class _Job:
    """`choices` has the number of a form for each kind of operator; without it, they are tried."""

    def __init__(
        self, count: int, outermost: bool, choices: dict[object, int] | None = None
    ) -> None:
        self.count, self.outermost = count, outermost
        self.replays = choices is not None
        self.choices = choices or {}
        self.by_likeness: dict[object, int] = {}
        # For each graph that has been entered: the layouts that it takes, and those that it gives.
        self.calls: dict[int, tuple[object, list[Layout | None]]] = {}


class _Batcher(Resizer):
    def __init__(self, model: Model, number: int, limits: Settings, job: _Job) -> None:
        super().__init__(model, number, limits)
        self._job = job
        self._layouts: dict[int, Layout] = {}

    def run(self, inputs: Mapping[int, Layout], is_entry: bool = False) -> list[Layout | None]:
        self._job.calls[self.number] = None, []
        for index, layout in inputs.items():
            self._hold(index, layout)
        with np.errstate(all="ignore"):
            for position, operator in enumerate(self.operators):
                try:
                    self._operator(position, operator)
                except KERNEL_ERRORS as error:
                    raise self.refusal(position, error) from None
        results = [self._layouts.get(index) for index in self.graph.outputs]
        for index in dict.fromkeys(self.graph.outputs) if is_entry else ():
            self._restore_rank(index)
        self.finish()
        return results

    def _hold(self, index: int, layout: Layout) -> None:
        self.resize(index, layout.shape)
        self._layouts[index] = layout

    def _operator(self, position: int, operator: Operator) -> None:
        definition = definition_of(operator)
        if operator.called_graphs() and self._call(operator, definition):
            return
        if self.changed.isdisjoint(operator.inputs):
            return
        if definition is None or definition.stateful:
            raise UnsupportedError("there is no telling what it does with a batch")
        operands = [definition.operand(at) for at in range(len(operator.inputs))]
        roles = [operand.role if operand else Role.DATA for operand in operands]
        for index, role in zip(operator.inputs, roles):
            if role is Role.STATE and index >= 0 and index not in self._layouts:
                self.resize_state(index, self.old_shape(index)[0] * self._job.count)
                self._layouts[index] = Layout(self.spec(index).shape)
        given = {at: self._layouts[i] for at, i in enumerate(operator.inputs) if i in self._layouts}
        if self._works_on_shapes(
            position, operator, [at for at in given if not (o := operands[at]) or not o.shape_only]
        ):
            self.infer(operator)
            return
        sample = self.old_node(position)
        known = {
            at: value_of(spec)
            for at, spec in enumerate(sample.inputs)
            if at not in given and roles[at] not in (Role.WEIGHT, Role.BIAS)
        }
        constants = {at: values for at, values in known.items() if values is not None}
        forms = Forms(sample, roles, constants, self._job.count, self.limits).all(given)
        if not self._job.replays:
            likeness = self._likeness(operator, sample, given)
            if likeness not in self._job.by_likeness:
                forms, tried = itertools.tee(forms)
                self._job.by_likeness[likeness] = self._search(
                    operator, definition, sample, tried, given
                )
            self._job.choices[self.number, position] = self._job.by_likeness[likeness]
        form = next(itertools.islice(forms, self._job.choices[self.number, position], None), None)
        if form is None:
            raise InvalidError("it does not take a batch of this size")
        self._apply(operator, form)

    def _works_on_shapes(self, position: int, operator: Operator, batched: list[int]) -> bool:
        """Whether it reads no batched values, and gives known values of the same size as before."""
        if not batched:
            with contextlib.suppress(ChefError):
                results = zip(self.new.outputs(operator), self.old_node(position).outputs)
                return all(old and new.load and new.shape == old.shape for (new, _), old in results)
        return False

    def _likeness(self, operator: Operator, sample: Node, given: Mapping[int, Layout]) -> object:
        """Equal for operators that need the same form."""

        def operand(index: int, old: Spec | None) -> object:
            known = [value_of(spec) for spec in (old, self.spec(index))] if old else []
            small = (
                v.tobytes() if v.size <= _LONGEST_KEY else index for v in known if v is not None
            )
            return old and old[:2], *small

        operands = map(operand, operator.inputs, sample.inputs)
        return (
            self.number,
            operator_key(operator),
            *given.items(),
            *operands,
        )

    def _search(
        self,
        operator: Operator,
        definition: Definition,
        sample: Node,
        forms: Iterator[Form | None],
        given: dict[int, Layout],
    ) -> int:
        trial = Trial(definition, sample, [*given], self.limits)
        refusals = refusals_of(definition, sample)
        second_best = None
        for number, form in enumerate(forms):
            if second_best is not None and (form is None or form.layouts != given):
                break
            with contextlib.suppress(*_WRONG_FORM):
                if form is None:
                    continue
                node = self._changed_node(operator, definition, form)
                outputs = self._output_layouts(
                    operator, [spec.shape for spec in node.outputs if spec]
                )
                is_best = all(layout is None or layout.is_outermost for layout in outputs)
                if not is_best and (self._job.outermost or second_best is not None):
                    continue
                if refusals_of(definition, node) <= refusals and trial.passes(
                    node, form.layouts, outputs
                ):
                    if is_best:
                        return number
                    second_best = number
        if second_best is None:
            raise InvalidError("no way was found to keep the samples of a batch apart in it")
        return second_best

    def _changed_node(self, operator: Operator, definition: Definition, form: Form) -> Node:
        node = self.new.node(operator)
        node.operator, inputs = operator.clone(), list(node.inputs)
        for at, layout in form.layouts.items():
            inputs[at] = node.input(at)._replace(shape=layout.shape, load=None)
        for key, value in form.values.items():
            if isinstance(key, str):
                setattr(node.operator.options, key, value)
            else:
                array = np.asarray(value, self.graph.tensors[operator.inputs[key]].dtype)
                inputs[key] = node.input(key)._replace(shape=array.shape, load=array.view)
        node.inputs = inputs
        return self.with_outputs(node, definition)

    def _output_layouts(
        self, operator: Operator, shapes: list[tuple[int, ...]]
    ) -> list[Layout | None]:
        """None for an output that all samples share."""
        olds = [self.old_shape(index) for index in operator.outputs]
        layouts = [layout_of(old, new, self._job.count) for old, new in zip(olds, shapes)]
        reads_batch = not self._layouts.keys().isdisjoint(operator.inputs)
        for layout, old, new in zip(layouts, olds, shapes):
            if layout is None and (old != new or reads_batch):
                raise InvalidError(f"its output {list(old)} would become {list(new)}")
        return layouts

    def _apply(self, operator: Operator, form: Form) -> None:
        self.set_values(operator, form.values)
        for at, layout in form.layouts.items():
            operator.inputs[at] = index = self.view(operator.inputs[at], layout.shape)
            self._layouts[index] = layout
        self.infer(operator)
        shapes = [self.spec(index).shape for index in operator.outputs]
        for index, result in zip(operator.outputs, self._output_layouts(operator, shapes)):
            if result:
                self._hold(index, result)
        # Some compilers read the option even where an operand gives the shape.
        if getattr(operator.options, "new_shape", None) and not set(form.values) <= {"new_shape"}:
            self.set_values(operator, {"new_shape": shapes[0]})

    def _call(self, operator: Operator, definition: Definition | None) -> bool:
        """Batch the one graph that stands for the operator, as a composite's does."""
        number, *others = operator.called_graphs()
        given = arguments(self, operator, number)
        if others or given is None or len(given) != len(operator.inputs) or definition is None:
            return False
        callee = self.model.graphs[number]
        layouts = {inner: self._layouts[i] for inner, i in given.items() if i in self._layouts}
        if number not in self._job.calls:
            pairs = (
                (callee.tensors[inner].shape or (), self.old_shape(i)) for inner, i in given.items()
            )
            if any(tuple(inner) != outer for inner, outer in pairs):
                return False
            parts = self.model, number, self.limits, self._job
            results = _Batcher(*parts).run(layouts) if layouts else []
            self._job.calls[number] = [*map(layouts.get, given)], results
        taken, results = self._job.calls[number]
        if taken != [self._layouts.get(index) for index in operator.inputs]:
            raise InvalidError(f"graph {number} is also called with other sizes")
        if not self.changed.isdisjoint(set(operator.inputs) - self._layouts.keys()):
            raise UnsupportedError("it is handed a value that is worked out from the batch's size")
        for index, layout in zip(operator.outputs, results):
            if layout:
                self._hold(index, layout)
        return True

    def _restore_rank(self, index: int) -> None:
        """An output has the batch as its first axis, in place of a 1 if it had one there."""
        layout, sample = self._layouts.get(index), self.old_shape(index)
        if layout and not layout.is_outermost:
            name, shape = quoted(self.graph.label(index)), list(layout.shape)
            note = f"the output {name}, {shape}, has its samples along axis {layout.axis}"
            warn(self.model, note)
        if layout is None or not layout.is_outermost or index in self.graph.inputs:
            return
        view = self.view(index, (self._job.count, *sample[sample[:1] == (1,) :]))
        if view != index:
            tensors = self.graph.tensors
            tensors[index].name, tensors[view].name = tensors[view].name, tensors[index].name
            self.model.replace_outputs(index, view, self.number)
