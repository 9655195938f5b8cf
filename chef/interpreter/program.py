"""One graph, made ready to run."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from chef.analysis.likeness import Likeness
from chef.analysis.numbered import compressed_tensors
from chef.analysis.structure import tensor_name, unranked_inputs
from chef.analysis.validator import SHAPE_FREE_CODES
from chef.arrays import Array, Shape
from chef.errors import ChefError, InvalidError, LimitError, UnsupportedError
from chef.interpreter.faults import located, missing_kernel
from chef.interpreter.step import Plan, Step, size_in_bytes
from chef.model import Model, Tensor, decompression
from chef.model.dtypes import is_array_shape
from chef.model.tables import compression
from chef.ops.definition import KERNEL_ERRORS, Definition
from chef.ops.node import ValueNeededError
from chef.ops.registry import Lookup
from chef.ops.settings import Settings, frozen

# So many steps count as one iteration. A loop's pass calls two graphs, so a call is half of one.
_STEPS_AN_ITERATION = 4
_LEAST_CALL = 0.5
# Longer constants are weights, not shapes or indices.
_LONGEST_TABLE = 1 << 12


class Program:
    """A graph's steps, its constants and its variable tensors. Its flow must be valid.

    Construction prepares every step that it can. What cannot run is left in `unsupported`, and
    what is invalid in `faults`, so that the caller can report on all graphs at once. A `dry` one
    only finds those out: it neither copies weights nor computes with them.
    """

    def __init__(
        self,
        model: Model,
        number: int,
        settings: Settings,
        lookup: Lookup,
        *,
        called: bool,
        dry: bool,
    ) -> None:
        self._model, self._number, self._settings = model, number, settings
        self._session, self._lookup, self._dry = settings.shared, lookup, dry
        self.graph = graph = model.graphs[number]
        self.unsupported: list[str] = []
        self.faults: list[BaseException] = []
        # The last slot stays None: it is what the index -1, an input left out, finds.
        self._fixed: list[Any] = [None] * (len(graph.tensors) + 1)
        self._starts: dict[int, Array] = {}
        self._variables: dict[int, Array] = {}
        self._steps: list[Step] = []
        self.computed: list[int] = []
        self._shapes: dict[int, Shape] = {}
        # Tensors whose shape only a run will tell; until then the declared one stands in.
        self._unsure: set[int] = set()
        self._compressed = compressed_tensors(model)
        self._given = set(graph.inputs)
        self._likeness = Likeness(graph)
        self._prepared: dict[Hashable, Step] = {}
        # Tensors whose shape may change while the graph's inputs keep theirs.
        self._from_state: set[int] = set()
        # How the last run began, if it ended well.
        self._last_start: object = None
        self.unranked = unranked_inputs(model, number)
        for index in graph.inputs:
            is_open = index in self.unranked or -1 in accepted_shape(graph.tensors[index])
            self._declare(index, sure=not (called or is_open))
            if graph.tensors[index].buffer:  # like a constant, but it is given
                self._likeness.set_apart(index)
        for position in range(len(graph.operators)):
            self._add(position)
        for index in graph.outputs:
            self._require_source(index, None)
        self._plan_frees()
        self.work = self._planned_work()
        self.reset()

    def reset(self) -> None:
        self._variables = dict(self._starts)

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        """A graph's first call in a run is part of the model; each further one counts as work."""
        session, held = self._session, self._session.held_bytes
        values = self.run(inputs, held)
        session.held_bytes = held
        if self._number in session.called:
            session.iterations += max(_LEAST_CALL, self.work / _STEPS_AN_ITERATION)
            if session.iterations > (limit := self._settings.max_iterations):
                problem = f"loops and calls still run at the limit of {limit:,} iterations"
                raise LimitError(f"{problem} (max_iterations)", "iteration-limit")
        session.called.add(self._number)
        return [values[index] for index in self.graph.outputs]

    def run(self, inputs: Sequence[Array], held: int, keep: bool = False) -> list[Any]:
        """Every tensor's value by index; unless `keep`, only the outputs are sure to be there."""
        values: list[Any] = self._fixed.copy()
        for index, value in self._variables.items():
            values[index] = value
        for index, value in zip(self.graph.inputs, inputs):
            values[index] = value
        # While all goes as in the last run, its kernels hold, and so does its count of memory.
        start = held, keep, [value.shape for value in inputs]
        changed, self._last_start = start != self._last_start, None
        try:
            for step in self._steps:
                arguments = step.fetch(values)
                if changed or step.watchful:
                    if changed:
                        step.held = held
                    self._session.held_bytes = step.held
                    changed |= step.ready(arguments)
                results = step.kernel(*arguments)
                if type(results) is np.ndarray:
                    values[step.targets[0]] = results
                elif step.targets:
                    step.store(results, values)
                if changed:
                    held = step.held
                    for index in step.targets:
                        held += values[index].nbytes
                for index in () if keep else step.frees:
                    if changed:
                        held -= values[index].nbytes
                    values[index] = None
        except KERNEL_ERRORS as error:
            raise step.failure(error) from error
        if changed:
            self.work = self._planned_work()
        self._last_start = start
        for index in self._variables:
            self._variables[index] = frozen(values[index].copy())
        return values

    def _planned_work(self) -> int:
        return sum([step.plan.work for step in self._steps if step.plan])

    def _declare(self, index: int, *, sure: bool) -> None:
        shape = self.graph.tensors[index].shape or ()
        self._shapes[index] = tuple([size if size >= 0 else 1 for size in shape])
        if not sure:
            self._unsure.add(index)

    def _add(self, position: int) -> None:
        graph, shapes = self.graph, self._shapes
        operator = graph.operators[position]
        for index in operator.inputs:
            if index not in shapes and index >= 0:
                self._require_source(index, position)
        for index in operator.outputs:
            if graph.tensors[index].is_variable:
                self._require_source(index, position)
            elif self._fixed[index] is not None:
                name = tensor_name(graph, index)
                self.unsupported.append(f"{operator.label}: it overwrites the constant {name}")
        self.computed += operator.outputs
        definition = self._lookup(operator)
        if (missing := missing_kernel(graph, operator, definition)) or definition is None:
            self.unsupported.append(missing or operator.label)
        elif self._add_step(position, definition):
            return
        for index in operator.outputs:
            self._declare(index, sure=False)

    def _add_step(self, position: int, definition: Definition) -> bool:
        """Whether that told the shapes of its outputs."""
        operator = self.graph.operators[position]
        step = Step(
            self._model,
            (self._number, position),
            definition,
            self._settings,
            self._fixed,
            follows_state=not self._from_state.isdisjoint(operator.inputs),
        )
        sure = self._unsure.isdisjoint(operator.inputs)
        shapes = [*map(self._shapes.get, operator.inputs)]
        try:
            if definition.stateful:
                self._from_state.update(operator.outputs)
                step.prepare(shapes)
            else:
                plan = self._prepare(step, shapes, sure)
                if not self._runs_ahead(step, plan):
                    self._steps.append(step)
                return True
        except ValueNeededError:
            pass
        except UnsupportedError as error:
            self.unsupported.append(f"{operator.label}: {error}")
        except KERNEL_ERRORS as error:
            if sure or getattr(error, "code", None) in SHAPE_FREE_CODES:
                self.faults.append(step.failure(error))
        self._steps.append(step)
        return False

    def _prepare(self, step: Step, shapes: list[Shape | None], sure: bool) -> Plan:
        outputs = step.operator.outputs
        key = self._likeness.key(step.operator), *shapes
        twin = self._prepared.get(key)
        plan = step.follow(twin) if twin else step.prepare(shapes)
        self._prepared[key] = step
        self._shapes.update(zip(outputs, plan.output_shapes))
        (self._unsure.difference_update if sure else self._unsure.update)(outputs)
        return plan

    def _runs_ahead(self, step: Step, plan: Plan) -> bool:
        """If all the step's inputs are constant, runs it for good and returns True."""
        outputs, definition = step.operator.outputs, step.definition
        for index in step.inputs:
            if self._fixed[index] is None and index >= 0:
                return False
        if (
            not self._given.isdisjoint(outputs)
            or not (definition.runs_once or self._starts.keys().isdisjoint(outputs))
            or definition.updates
            or self.unsupported
            or self.faults
            or (self._dry and plan.work > 1)
        ):
            return False
        self._settings.require_memory(self._session.fixed_bytes + plan.bytes)
        kernel = step.kernel if definition.exact else self._settings.governed(step.kernel)
        step.store(kernel(*step.fetch(self._fixed)), self._fixed)
        for index in outputs:
            value = self._fixed[index] = frozen(self._fixed[index])
            self._session.fixed_bytes += value.nbytes
            self._likeness.set_apart(index)
            if index in self._starts:
                self._starts[index], self._fixed[index] = value, None
        return True

    def _require_source(self, index: int, reader: int | None) -> None:
        """A tensor that no operator has written must be a constant or a variable.

        `reader` is the position of an operator, or None for the graph's outputs.
        """
        tensor = self.graph.tensors[index]
        if index in self._shapes:
            return
        try:
            value = self._initial_value(tensor, self._compressed.get((self._number, index)))
        except ChefError as error:
            path = ("outputs",) if reader is None else ("operators", reader)
            label = "a graph output" if reader is None else self.graph.operators[reader].label
            problem = f"{label}: tensor {tensor_name(self.graph, index)} {error}"
            if isinstance(error, InvalidError):
                self._fault(path, problem, error.code)
            else:
                self.unsupported.append(problem)
            self._declare(index, sure=False)
            self._likeness.set_apart(index)
            return
        if tensor.buffer is None:
            self._likeness.set_apart(index)
        self._shapes[index] = value.shape
        if value.flags.writeable:
            value = frozen(value)
        if tensor.is_variable:
            self._starts[index] = value
            self._from_state.add(index)
            self.computed.append(index)
        else:
            self._fixed[index] = value

    def _initial_value(self, tensor: Tensor, lookup: compression.Lookup | None) -> Array:
        shape = tensor.shape or ()
        if tensor.extra and tensor.extra.get("external_buffer"):
            raise UnsupportedError("has its data in an external buffer")
        if tensor.extra and tensor.extra.get("compression_type", "NONE") not in ("NONE", 0):
            raise UnsupportedError("is compressed")
        if tensor.dtype is None:
            raise UnsupportedError(f"is {tensor.type}")
        if not is_array_shape(shape):
            raise InvalidError(f"cannot have the shape {list(shape)}", "data-size")
        if self._dry and (tensor.is_variable or math.prod(shape) > _LONGEST_TABLE):
            return np.broadcast_to(np.zeros((), tensor.dtype), shape)
        data = None if lookup else tensor.data
        if data is not None and tensor.sparsity is None:
            # Old converters leave data unaligned, which slows NumPy down and keeps BLAS out.
            return data if data.flags.aligned else data.copy()
        self._session.fixed_bytes += size_in_bytes(tensor.type, [size or 1 for size in shape])
        self._settings.require_memory(self._session.fixed_bytes)
        if lookup:
            tables = self._model.unreferenced_buffers.get(lookup.buffer)
            if tables is None or tensor.buffer is None:
                raise InvalidError("lacks its indices or its table of values", "data-size")
            values = decompression.whole_values(tables.raw, tensor.dtype)
            return decompression.looked_up(
                tensor.buffer.raw, lookup.bits, values, shape, tensor.quant
            )
        if tensor.sparsity:
            return tensor.sparsity.densify(
                np.empty(0, tensor.dtype) if data is None else data, shape
            )
        start = np.zeros(shape, tensor.dtype)
        if tensor.type == "INT8" and tensor.quant is not None and tensor.quant.zero_point.size == 1:
            start[...] = tensor.quant.zero_point.astype(np.int8)[0]
        return start

    def _fault(self, path: tuple[str | int, ...], message: str, code: str) -> None:
        self.faults.append(located(self._model, ("graphs", self._number, *path), message, code))

    def _plan_frees(self) -> None:
        last_use: dict[int, Step] = {}
        for step in self._steps:
            for index in step.inputs:
                if index in last_use:
                    last_use[index] = step
            for index in step.operator.outputs:
                last_use[index] = step
        kept = {*self.graph.outputs, *self._starts}
        for index, step in last_use.items():
            if index not in kept:
                step.frees.append(index)


def accepted_shape(tensor: Tensor) -> Shape:
    """A graph input's shape, with -1 for each dimension that may have any size."""
    shape, signature = tensor.shape or (), tensor.shape_signature or ()
    if len(signature) != len(shape):
        signature = shape
    return tuple([-1 if min(pair) < 0 else pair[0] for pair in zip(shape, signature)])
