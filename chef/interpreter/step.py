"""One operator of a running graph, and the kernel last prepared for it."""

import math
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from chef.analysis.operator_faults import fixed_size_fault, type_fault
from chef.analysis.structure import tensor_name
from chef.arrays import Array, Shape
from chef.errors import ChefError, InvalidError, UnsupportedError
from chef.interpreter.faults import located, refusal
from chef.model import Model, dtypes
from chef.ops.definition import Definition
from chef.ops.node import Node, Spec, ValueNeededError
from chef.ops.settings import Settings, frozen
from chef.ops.support import MISREAD, REFUSALS, Kernel

# A step of a small graph takes about as long as this many values, or multiply-adds, do.
_VALUES_A_STEP = 1 << 10
_MULTIPLY_ADDS_A_STEP = 1 << 17
# BLAS keeps to one thread for less work than this, in steps, so there is nothing to govern.
_LEAST_THREADED_WORK = 5
# All steps together keep earlier kernels up to these bytes, and each counts for some at least.
_MOST_KEPT_BYTES, _BYTES_A_KERNEL = 16 << 20, 2 << 10


class Plan(NamedTuple):
    """The input shapes and run-time values for which a kernel holds, and what it costs."""

    input_shapes: list[Shape | None]
    watched: tuple[tuple[int, bytes], ...]
    output_shapes: list[Shape]
    # Of its outputs and its temporaries.
    bytes: int
    # In steps of a small graph.
    work: int


def size_in_bytes(type: dtypes.TypeName, shape: Sequence[int]) -> int:
    dtype = dtypes.dtype_of(type)
    return math.prod(shape) * (1 if dtype is None else dtype.itemsize)


class Step:
    """`fixed` is the graph's table of values that no run changes; `frees` die with this step.

    A run calls `kernel` on what `fetch` takes from its table of values. It need not call `ready`
    first if all before has gone as in the last run, unless the step is `watchful`.
    """

    __slots__ = (
        *("_always_watchful", "_earlier", "_fixed", "_model", "_place", "_settings"),
        *("definition", "fetch", "frees", "held", "inputs", "kernel", "operator", "plan"),
        *("targets", "watchful"),
    )

    def __init__(
        self,
        model: Model,
        place: tuple[int, int],
        definition: Definition,
        settings: Settings,
        fixed: list[Array | None],
        *,
        follows_state: bool,
    ) -> None:
        self._model, self._place, self._settings, self._fixed = model, place, settings, fixed
        self.operator = model.graphs[place[0]].operators[place[1]]
        self.definition = definition
        self.inputs = inputs = self.operator.inputs
        self.fetch = _fetcher(inputs)
        # The outputs, then the inputs that the operator updates.
        replaced = definition.replaces(self.operator) if definition.replaces else definition.updates
        self.targets = self.operator.outputs
        if replaced:
            self.targets = self.targets + [inputs[p] for p in replaced if p < len(inputs)]
        # A graph that it calls must know the bytes that are held.
        calls = definition.stateful and bool(self.operator.called_graphs())
        self.watchful = self._always_watchful = follows_state or calls
        self.frees: list[int] = []
        # The bytes that the last run held when it came here.
        self.held = 0
        self.plan: Plan | None = None
        self.kernel: Kernel
        self._earlier: dict[tuple[object, ...], tuple[Plan, Kernel]] = {}

    def ready(self, arguments: Sequence[Any]) -> bool:
        """Makes `kernel` suit the arguments, and says whether that took a new one."""
        shapes = [None if argument is None else argument.shape for argument in arguments]
        plan = last = self.plan
        if (
            plan is None
            or plan.input_shapes != shapes
            or (plan.watched and any(arguments[p].tobytes() != raw for p, raw in plan.watched))
        ):
            plan = self._recall(shapes, arguments)
        self._settings.require_memory(self.held + plan.bytes)
        return plan is not last

    def _recall(self, shapes: list[Shape | None], arguments: Sequence[Any]) -> Plan:
        """A loop meets the same shapes and positions in every run, so small kernels are kept."""
        watched = [(p, arguments[p].tobytes()) for p, _ in self.plan.watched] if self.plan else ()
        if known := self._earlier.get((*shapes, *watched)):
            self.plan, self.kernel = known
            self.watchful = self._always_watchful or bool(watched)
            return self.plan
        plan, session = self.prepare(shapes, arguments), self._settings.shared
        size = _BYTES_A_KERNEL + plan.bytes + sum([len(raw) for _, raw in plan.watched])
        # A layer's kernel would keep a copy of its weights.
        if session.kept_bytes + size <= _MOST_KEPT_BYTES and not self.definition.multiply_adds:
            session.kept_bytes += size
            self._earlier[(*shapes, *plan.watched)] = plan, self.kernel
        return plan

    def store(self, results: Any, values: list[Any]) -> None:
        """Puts what the kernel gave into a table of values."""
        several = isinstance(results, (list, tuple))
        for index, result in zip(self.targets, results if several else [results]):
            values[index] = np.asarray(result)

    def follow(self, twin: "Step") -> Plan:
        """Takes the kernel of a like operator, whose inputs have the same shapes."""
        assert twin.plan is not None
        self.plan, self.kernel = twin.plan, twin.kernel
        return self.plan

    def prepare(self, shapes: list[Shape | None], arguments: Sequence[Any] | None = None) -> Plan:
        """Without `arguments`, a definition that needs a run-time value raises ValueNeededError."""
        definition, values = self.definition, self.fetch(self._fixed)
        watched: tuple[tuple[int, bytes], ...] = ()
        while True:
            node = self._node(shapes, values)
            try:
                output_shapes = self._infer(node)
                size, work = self._validate(node)
                kernel = definition.kernel(node)
                break
            except ValueNeededError as error:
                if arguments is None or values[error.position] is not None:
                    raise
                # The kernel may keep the value, and the caller may then change its own array.
                value, values = frozen(arguments[error.position].copy()), list(values)
                values[error.position] = value
                watched += ((error.position, value.tobytes()),)
        # What is exact to the bit cannot go through BLAS.
        if work >= _LEAST_THREADED_WORK and not definition.exact:
            self._settings.shared.uses_blas = True
            if arguments is not None:  # The run under way may have begun without knowing.
                kernel = self._settings.governed(kernel)
        self.kernel, self.watchful = kernel, self._always_watchful or bool(watched)
        self.plan = Plan(shapes, watched, output_shapes, size, work)
        return self.plan

    def _node(self, shapes: list[Shape | None], values: Sequence[Array | None]) -> Node:
        graph = self._model.graphs[self._place[0]]
        tensors = graph.tensors
        inputs: list[Spec | None] = []
        for index, shape, value in zip(self.inputs, shapes, values):
            if shape is None:
                inputs.append(None)
            else:
                tensor, load = tensors[index], None if value is None else value.view
                inputs.append(Spec(tensor.type, shape, tensor.quant, load))
        declared = [Spec.of(tensors[index]) for index in self.operator.outputs]
        return Node(self._model, graph, self.operator, inputs, declared, self._settings).settled()

    def _infer(self, node: Node) -> list[Shape]:
        """The shapes of the outputs, which the node gets too."""
        operator, outputs, shapes = self.operator, [], []
        for index, spec, inferred in zip(
            operator.outputs, node.outputs, self.definition.output_specs(node)
        ):
            assert spec is not None
            if spec.type != inferred.type:
                problem = type_fault(operator, node.graph.tensors[index], inferred)
                name = tensor_name(node.graph, index)
                raise InvalidError(f"tensor {name} {problem}", "type-mismatch")
            if spec.shape != inferred.shape or spec.load:
                spec = Spec(spec.type, tuple(inferred.shape), spec.quant)
            outputs.append(spec)
            shapes.append(spec.shape)
        node.outputs = outputs
        return shapes

    def _validate(self, node: Node) -> tuple[int, int]:
        """Returns the node's bytes and its work."""
        definition, refused, node.unopposed = self.definition, False, True
        for objection in definition.objections(node):
            if objection.code == MISREAD:
                raise UnsupportedError(objection.message)
            refused, node.unopposed = refused or objection.code in REFUSALS, False
        if definition.stateful:
            return 0, 1
        if self._settings.arithmetic.fixes_sizes and not refused:
            _require_stated_sizes(node)
        size, values = definition.scratch_bytes(node), 0
        for spec in node.outputs:
            assert spec is not None
            size += size_in_bytes(spec.type, spec.shape)
        self._settings.require_memory(size)
        for spec in (*node.inputs, *node.outputs):
            if spec and not spec.load and (count := math.prod(spec.shape)) > values:
                values = count
        products = definition.multiply_adds(node) if definition.multiply_adds else 0
        return size, 1 + values // _VALUES_A_STEP + products // _MULTIPLY_ADDS_A_STEP

    def failure(self, error: BaseException) -> BaseException:
        """The error as a user should see it: with the file and the operator."""
        if isinstance(error, ChefError) and error.findings:
            return error
        message = f"{self.operator.label}: {str(error) or type(error).__name__}"
        if isinstance(error, UnsupportedError):
            return refusal(self._model, [message])
        path = ("graphs", self._place[0], "operators", self._place[1])
        return located(self._model, path, message, getattr(error, "code", "invalid-operator"))


def _require_stated_sizes(node: Node) -> None:
    """Inputs of other than their stated shapes never reach such a runtime, to be misread."""
    tensors, operator, title = node.graph.tensors, node.operator, node.arithmetic.title
    given = zip(operator.inputs, node.inputs)
    if all(not spec or spec.shape == (tensors[index].shape or ()) for index, spec in given):
        for slot, index in enumerate(operator.outputs):
            misfit = fixed_size_fault(tensors[index], node.output(slot).shape, title)
            if misfit and misfit.code == MISREAD:
                raise UnsupportedError(f"tensor {tensor_name(node.graph, index)} {misfit.message}")


def _fetcher(indices: Sequence[int]) -> Callable[[list[Any]], Sequence[Any]]:
    if len(indices) > 1:
        return itemgetter(*indices)
    # With one index, itemgetter would give the item itself.
    return itemgetter(slice(indices[0], indices[0] + 1 or None) if indices else slice(0))
