"""Run a model with NumPy."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, overload

import numpy as np

from chef.analysis.structure import call_findings, flow_findings
from chef.analysis.validator import blocking
from chef.arrays import Array
from chef.collector import collector_paused
from chef.errors import ChefError, printable, quoted
from chef.interpreter.entry import Entry
from chef.interpreter.faults import invalid, located, refusal
from chef.interpreter.program import Program
from chef.kernels.bands import with_small_buffer
from chef.kernels.threads import usable_cores
from chef.limits import MAX_BYTES, MAX_ITERATIONS
from chef.model import Graph, Model, Signature
from chef.ops.arithmetic import Arithmetic, arithmetic_for
from chef.ops.definition import Definition
from chef.ops.registry import extended
from chef.ops.settings import Session, Settings

Inputs = Sequence[Any] | Mapping[str, Any]

# Copying less than this costs no more than finding out whether it must be copied.
_ALWAYS_COPIED = 1 << 15
_WORK_WORTH_A_SMALL_BUFFER = 512


def unsupported(model: Model) -> list[str]:
    """Why the interpreter would refuse the model, or one of its signatures; empty if it runs."""
    reasons = set()
    for key in {None, *(signature.key for signature in model.signatures if signature.graph)}:
        try:
            _Rehearsal(model, 1, signature=key)
        except ChefError as error:
            reasons.update([finding.message for finding in error.findings] or [str(error)])
    return sorted(reasons)


class Interpreter:
    """Runs a model's first graph, or the one that the signature with the key `signature` names.

    `threads` counts BLAS's too, and defaults to the cores that the process may use. `arithmetic`
    defaults to the usual one of the model's format. `max_bytes` limits the memory of a run, and
    `max_iterations` the work of its loops and calls. `seed` is for random operators that have none
    of their own. `definitions` add operators, or replace ours. Variables persist from run to run,
    until `reset`, and all signatures share them.
    """

    _dry = False

    def __init__(
        self,
        model: Model,
        threads: int | None = None,
        *,
        arithmetic: Arithmetic | str | None = None,
        signature: str | None = None,
        max_bytes: int = MAX_BYTES,
        max_iterations: int = MAX_ITERATIONS,
        seed: int = 0,
        definitions: Iterable[Definition] = (),
    ) -> None:
        if not isinstance(model, Model):
            raise ChefError(f"Interpreter takes a Model from chef.load, not {type(model).__name__}")
        self._model, self._lookup = model, extended(definitions)
        self._session = Session()
        self._settings = Settings(
            arithmetic_for(arithmetic, model.format),
            usable_cores() if threads is None else _at_least(1, "threads", threads),
            _at_least(0, "max_bytes", max_bytes),
            _at_least(0, "max_iterations", max_iterations),
            seed,
            self._session,
            blas_threads=threads and int(threads),
        )
        if not model.graphs:
            raise located(model, (), "the model has no graph to run", "no-graph")
        _keep_freed_pages()
        self._programs: dict[int, Program] = {}
        self._entries: dict[str | None, Entry] = {}
        self._usual = self._entries[None] = self._entries[signature] = self._open(signature)

    @property
    def graph(self) -> Graph:
        """The graph that runs, unless a run names another signature."""
        return self._usual.graph

    @property
    def arithmetic(self) -> Arithmetic:
        return self._settings.arithmetic

    @overload
    def run(self, inputs: Mapping[str, Any], signature: str | None = None) -> dict[str, Array]: ...
    @overload
    def run(self, inputs: Sequence[Any], signature: str | None = None) -> list[Array]: ...
    def run(self, inputs: Inputs, signature: str | None = None) -> list[Array] | dict[str, Array]:
        """A list in graph order gives a list; a dictionary by name gives a dictionary."""
        entry = self._usual if signature is None else self._entry(signature)
        if isinstance(inputs, (list, tuple)):
            return self._results(entry, inputs, entry.graph.outputs, keep=False)
        try:
            named = entry.named("output")
        except ChefError as error:
            raise self._error(str(error)) from None
        return dict(zip(named, self._results(entry, inputs, named.values(), keep=False)))

    def run_all(self, inputs: Inputs, signature: str | None = None) -> dict[int, Array]:
        """The graph's inputs, its variables and every tensor that it computes, by index."""
        entry = self._entry(signature)
        indices = sorted({*entry.graph.inputs, *entry.program.computed})
        return dict(zip(indices, self._results(entry, inputs, indices, keep=True)))

    def reset(self) -> None:
        """Puts every variable back to its start, so that initializers run again too."""
        self._session.resources.clear()
        self._session.state.clear()
        for program in self._programs.values():
            program.reset()

    def _results(
        self, entry: Entry, inputs: Inputs, wanted: Iterable[int], *, keep: bool
    ) -> list[Array]:
        try:
            arguments = entry.arguments(inputs)
        except ChefError as error:
            raise self._error(str(error)) from None
        session = self._session
        if session.called:
            session.iterations, session.called = 0, set()
        run = self._settings.governed(entry.run)
        if entry.program.work >= _WORK_WORTH_A_SMALL_BUFFER:
            run = with_small_buffer(run)
        values = run(arguments, session.fixed_bytes, keep)
        owners: set[int] = set()
        return [_unshared(values[index], owners) for index in wanted]

    def _entry(self, key: str | None) -> Entry:
        if key not in self._entries:
            self._entries[key] = self._open(key)
        return self._entries[key]

    def _open(self, key: str | None) -> Entry:
        """Prepares a signature's graph and all that it calls, or says why they cannot run."""
        model = self._model
        signature = None if key is None else self._find_signature(key)
        root = signature.graph if signature else 0
        reachable, findings = call_findings(model, [root])
        new = [number for number in reachable if number not in self._programs]
        findings += (
            finding for number in new for finding in flow_findings(model, number, self._lookup)
        )
        if errors := blocking(findings):
            raise invalid(model, errors)
        with np.errstate(all="ignore"), collector_paused():
            programs = {
                number: Program(
                    model,
                    number,
                    self._settings,
                    self._lookup,
                    called=number != root,
                    dry=self._dry,
                )
                for number in new
            }
        reasons = [reason for program in programs.values() for reason in program.unsupported]
        inputs = (model.graphs[root].tensors[index] for index in model.graphs[root].inputs)
        reasons += (f"an input of type {tensor.type}" for tensor in inputs if tensor.dtype is None)
        if reasons:
            raise refusal(model, reasons)
        for program in programs.values():
            if program.faults:
                raise program.faults[0]
        self._programs |= programs
        # Leaving the root out spares most interpreters a cycle that would keep weights alive.
        self._session.graphs.update((n, self._programs[n]) for n in reachable if n != root)
        return Entry(self._programs[root], signature)

    def _find_signature(self, key: str) -> Signature:
        for signature in self._model.signatures:
            if signature.key == key:
                if not 0 <= signature.graph < len(self._model.graphs):
                    problem = f"names graph {signature.graph}, which the model lacks"
                    raise self._error(f"signature {quoted(key)} {problem}")
                return signature
        keys = ", ".join(quoted(signature.key) for signature in self._model.signatures)
        raise self._error(f"no signature is named {quoted(key)}; the model has {keys or 'none'}")

    def _error(self, message: str) -> ChefError:
        file = self._model.origin.file
        return ChefError(f"{printable(file)}: {message}" if file else message)


class _Rehearsal(Interpreter):
    """Prepares every operator, but reads no weights and cannot run."""

    _dry = True


@functools.cache
def _keep_freed_pages() -> None:
    """Once glibc has freed a block, it keeps smaller ones instead of faulting them in anew.

    That saves up to a quarter of a network's time. This block is never touched.
    """
    np.empty(30 << 20, np.uint8)


def _unshared(value: Array, owners: set[int]) -> Array:
    """The value in memory of its own. Inputs, constants and variables are all read-only."""
    if value.nbytes >= _ALWAYS_COPIED and value.flags.writeable and value.flags.c_contiguous:
        owner = id(value if value.base is None else value.base)
        if owner not in owners:
            owners.add(owner)
            return value
    return value.copy()


def _at_least(least: int, name: str, value: Any) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise ChefError(f"{name} must be a whole number of at least {least}, not {quoted(value)}")
    return int(value)
