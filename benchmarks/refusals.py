"""How well `check` foresees a runtime: python -m benchmarks.refusals [options] MODEL...

Each model is tried whole, and then with one thing damaged. A miss is a model that the runtime
refuses or aborts on and for which `check` has no error. An alarm is an error for a model that the
runtime runs. Inputs come from the .npz file beside a model, or else are seeded.
"""

import argparse
import collections
import copy
from pathlib import Path
from random import Random

import numpy as np

import chef
from chef.interpreter.inputs import seeded_inputs
from chef.model import dtypes
from chef.runtimes.protocol import Call, RuntimeFaultError

TYPES = ("FLOAT32", "INT8", "UINT8", "INT16", "INT32", "INT64", "BOOL", "FLOAT16")


def operands(graph, operator):
    return [graph.tensors[index] for index in (*operator.inputs, *operator.outputs) if index >= 0]


def quantization(dice, graph, operator):
    tensor = dice.choice([t for t in operands(graph, operator) if t.scaling])
    tensor.quant = copy.copy(tensor.quant)
    return tensor


def damage_scale(dice, graph, operator):
    tensor = quantization(dice, graph, operator)
    factor = dice.choice((0, 1e-9, 1e-4, 0.5, 1.1, 3, 1e4, 1e9, -1, None))
    if factor is None:
        tensor.quant = None
    else:
        tensor.quant.scale = tensor.quant.scale * factor
    return f"{tensor.type} by {factor}"


def damage_zero_point(dice, graph, operator):
    tensor, step = quantization(dice, graph, operator), dice.choice((1, -1, 7, 100, 300))
    tensor.quant.zero_point = tensor.quant.zero_point + step
    return f"{tensor.type} by {step}"


def damage_type(dice, graph, operator):
    """Of one operand, or of all that have its type."""
    tensors = operands(graph, operator)
    chosen = dice.choice(tensors)
    old, new = chosen.type, dice.choice([type for type in TYPES if type != chosen.type])
    together = dice.random() < 0.4
    for tensor in [t for t in tensors if t.type == old] if together else [chosen]:
        values, tensor.type = tensor.data, new
        if values is not None:
            tensor.data = values.astype(tensor.dtype)
    return f"{'all' if together else tensors.index(chosen)} {old} to {new}"


def damage_version(dice, graph, operator):
    operator.version = dice.choice((0, operator.version + 1, operator.version + 4, 99))
    return str(operator.version)


def damage_operand(dice, graph, operator):
    how, slot = dice.choice(("drop", "omit", "add", "swap")), dice.randrange(len(operator.inputs))
    if how == "drop":
        operator.inputs.pop()
    elif how == "omit":
        operator.inputs[slot] = -1
    elif how == "add":
        operator.inputs.append(operator.inputs[slot])
    else:
        operator.inputs[0], operator.inputs[-1] = operator.inputs[-1], operator.inputs[0]
    return f"{how} {slot}"


def damage_option(dice, graph, operator):
    options = operator.options
    if options is None:
        raise IndexError
    name = dice.choice([n for n, v in options.values().items() if isinstance(v, int | float | str)])
    value, members = getattr(options, name), list(options.fields[name].numbers)
    if members:
        value = dice.choice(members)
    elif isinstance(value, bool):
        value = not value
    elif not isinstance(value, str):
        value = dice.choice((0, -1, value + 1, 100))
    setattr(options, name, value)
    return f"{name} = {value}"


DAMAGES = {
    function.__name__.removeprefix("damage_"): function
    for function in (
        *(damage_scale, damage_zero_point, damage_type),
        *(damage_version, damage_operand, damage_option),
    )
}


def damaged(model, dice, only):
    """A copy with one thing damaged, with the kind, the operator and the details; or None."""
    for _ in range(20):
        twin, kind = chef.load(chef.to_bytes(model)), dice.choice(list(DAMAGES))
        graph = twin.graphs[0]
        try:
            operator = dice.choice([op for op in graph.operators if not only or op.label in only])
            return twin, kind, operator.label, DAMAGES[kind](dice, graph, operator)
        except (IndexError, ValueError):  # this operator has nothing of the kind
            continue
    return None


def inputs_of(path, model, resizes=True):
    graph = model.graphs[0]
    if not path.with_suffix(".npz").exists():
        return seeded_inputs(graph, 0)
    with np.load(path.with_suffix(".npz")) as arrays:
        values = [arrays[f"arr_{position}"] for position in range(len(graph.inputs))]
    if not resizes and any(x.shape != graph.tensors[i].shape for x, i in zip(values, graph.inputs)):
        return [np.ones(graph.tensors[i].shape or (), graph.tensors[i].dtype) for i in graph.inputs]
    types = [graph.tensors[index].type for index in graph.inputs]
    return [
        value.view(dtypes.dtype_of(type)) if type == "BFLOAT16" else dtypes.convert(value, type)
        for value, type in zip(values, types)
    ]


def refusal(runtime, model, inputs):
    """What the runtime says, if it does not run the model."""
    graph = model.graphs[0]
    try:
        with np.errstate(all="ignore"):
            typed = [x.astype(graph.tensors[i].dtype) for x, i in zip(inputs, graph.inputs)]
        runtime.run(model, [Call(typed)])
    except RuntimeFaultError as error:
        return str(error)
    return None


def errors_of(model, arithmetic):
    return [f.message for f in chef.check(model, arithmetic) if f.severity == "error"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--on", default="litert", choices=("litert", "tflm"))
    parser.add_argument("--for", dest="arithmetic", help="by default, the runtime's own")
    parser.add_argument("--seed", default=0, type=int)
    parser.add_argument("--copies", default=1, type=int, help="damaged copies of each model")
    parser.add_argument("--operators", default="", help="damage only these, with commas between")
    arguments = parser.parse_args()
    arithmetic = arguments.arithmetic or arguments.on
    only, counts = set(filter(None, arguments.operators.split(","))), collections.Counter()
    with chef.open_runtime(arguments.on, timeout=10) as runtime:
        for path in arguments.models:
            model = chef.load(path)
            if not model.graphs or (
                only and only.isdisjoint(o.label for o in model.graphs[0].operators)
            ):
                continue
            try:
                inputs = inputs_of(path, model, resizes=arguments.on != "tflm")
            except chef.ChefError:
                continue
            said, errors = refusal(runtime, model, inputs), errors_of(model, arithmetic)
            counts["whole", bool(said), bool(errors)] += 1
            if bool(said) != bool(errors):
                print("miss" if said else "alarm", "whole", path.stem, (said or errors[0])[:240])
            for number in range(0 if said else arguments.copies):
                if found := damaged(model, Random(f"{arguments.seed}/{path.stem}/{number}"), only):
                    twin, kind, label, detail = found
                    try:
                        said = refusal(runtime, twin, inputs)
                    except ValueError:  # strings cannot become numbers
                        continue
                    errors = errors_of(twin, arithmetic)
                    counts[kind, bool(said), bool(errors)] += 1
                    counts["damaged", bool(said), bool(errors)] += 1
                    if said and not errors:
                        print("miss", label, kind, detail, path.stem, said[:240], sep=" | ")
    for kind in ("whole", *DAMAGES, "damaged"):
        found, missed = counts[kind, True, True], counts[kind, True, False]
        alarms, quiet = counts[kind, False, True], counts[kind, False, False]
        share = f" ({found / (found + missed):.1%})" if found + missed else ""
        print(
            f"{kind}: errors for {found} of {found + missed} refused{share},",
            f"and for {alarms} of {alarms + quiet} that run",
        )


if __name__ == "__main__":
    main()
