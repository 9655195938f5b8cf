"""What survives `--weights random`: python -m benchmarks.sharing MODEL...

A leak is a run of four differing values, from anything but a shape, an axis or a scale, that is
found in the shared recipe's text or in the model cooked from it. Each model that ran in one of the
runtimes, with finite outputs, must still do so.
"""

import contextlib
import itertools
import re
import sys
from pathlib import Path

import numpy as np

import chef
from benchmarks.refusals import inputs_of
from chef.ops.operands import Role
from chef.ops.registry import definition_of
from chef.runtimes.protocol import Call

RUNTIMES = ("litert", "xnnpack", "tflm")
RUN = 4
RUNS_A_TENSOR = 8


def learned(model):
    """Each array of the model that is no shape, axis or scale, with its name."""
    for graph in model.graphs:
        public = {i for t in graph.tensors if t.quant for i in t.quant.scale_tensors().values()}
        for operator in graph.operators:
            definition = definition_of(operator)
            for position, index in enumerate(operator.inputs):
                operand = definition and definition.operand(position)
                if operand and operand.role in (Role.SHAPE, Role.AXIS):
                    public.add(index)
            for name, value in operator.options.values().items() if operator.options else ():
                if isinstance(value, tuple) and any(isinstance(item, float) for item in value):
                    yield name, np.float32(value)
        for index, tensor in enumerate(graph.tensors):
            if tensor.quant:
                yield from (
                    (f"{tensor.name} range", v) for v in (tensor.quant.min, tensor.quant.max)
                )
            if tensor.buffer and index not in public and tensor.type != "STRING":
                with contextlib.suppress(chef.ChefError):
                    yield tensor.name, tensor.data.reshape(-1)


def blobs(model):
    for operator in (operator for graph in model.graphs for operator in graph.operators):
        if not definition_of(operator):
            yield operator.label, operator.custom_options
    yield from (
        (name, data)
        for name, data in model.metadata
        if len(data or b"") > 64 and name != "OfflineMemoryAllocation"
    )
    yield from (("buffer", data) for data in (model.archive, *model.unreferenced_buffers.values()))
    yield from (("appended", part.buffer) for part in model.appended)


def runs(values, length):
    starts = (
        np.linspace(0, values.size - length, RUNS_A_TENSOR, dtype=int)
        if values.size >= length
        else ()
    )
    found = (values[at : at + length] for at in starts)
    # Counting numbers stand in any recipe.
    return [run for run in found if len(set(run.tolist())) >= RUN and (np.diff(run) != 1).any()]


def leaks(model, text, cooked):
    numbers = [float(word) for word in re.findall(r"(?<![\w.])-?\d+\.?\d*(?:e[-+]?\d+)?", text)]
    with np.errstate(over="ignore"):
        written = set(zip(*(np.float32(numbers)[i:].tolist() for i in range(RUN))))
    stored = chef.to_bytes(cooked)
    for name, values in learned(model):
        # Four random bytes turn up anywhere by chance, so narrow types need a longer run.
        found = any(
            run.tobytes() in stored for run in runs(values, max(RUN, 12 // values.itemsize))
        )
        if values.dtype.kind != "c":
            found |= any(tuple(np.float32(run).tolist()) in written for run in runs(values, RUN))
        if found:
            yield f"{name}: {values[:8]}"
    for name, data in blobs(model):
        if data and any(
            len(set(r.tolist())) > 24 and r.tobytes() in stored for r in runs(data.raw, 64)
        ):
            yield name


def fault(run, model, inputs):
    try:
        outputs = run(model, inputs)
    except chef.ChefError as error:
        return error.cause()[:200]
    finite = (np.isfinite(x).all() for x in outputs if x.dtype.kind in "fc")
    return None if all(finite) else "an output is not finite"


def main():
    models = ran = broken = leaked = 0
    with contextlib.ExitStack() as stack:
        runners = {"ours": lambda model, inputs: chef.Interpreter(model, 1).run(inputs)}
        for name in RUNTIMES:
            runtime = stack.enter_context(chef.open_runtime(name, timeout=20))
            runners[name] = lambda model, inputs, on=runtime: on.run(model, [Call(inputs)])[0]
        for path in map(Path, sys.argv[1:]):
            model = chef.load(path)
            text = chef.to_recipe(model, weights="random")
            cooked, models = chef.from_recipe(text), models + 1
            for leak in itertools.islice(leaks(model, text, cooked), 3):
                leaked += 1
                print("leak", path.stem, leak)
            try:
                inputs = inputs_of(path, model)
            except (chef.ChefError, IndexError, KeyError):
                continue
            for name, run in runners.items():
                if not fault(run, model, inputs):
                    ran += 1
                    if problem := fault(run, cooked, inputs):
                        broken += 1
                        print("broken", path.stem, name, problem)
    print(f"{models} models, {leaked} leaks; {broken} of {ran} runs no longer work")


if __name__ == "__main__":
    main()
