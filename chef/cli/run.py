"""The run command."""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING

import click

from chef.cli import common
from chef.cli.common import FILE, Command, Loader
from chef.errors import ChefError, printable
from chef.limits import MAX_ITERATIONS
from chef.ops.arithmetic import ARITHMETICS

if TYPE_CHECKING:
    from chef.arrays import Array
    from chef.model import Graph, Tensor

    _Results = list[tuple[int, Array]]

_PRINTED_VALUES = 200

ARITHMETIC = click.Choice(list(ARITHMETICS), case_sensitive=False)

iterations_option = click.option(
    "--max-iterations",
    type=click.IntRange(0),
    default=MAX_ITERATIONS,
    show_default=True,
    metavar="N",
    help="Limit on the work of loops and calls.",
)
arithmetic_option = click.option(
    "--arithmetic",
    type=ARITHMETIC,
    help="Whose results to give.  [default: litert; circle for a Circle model]",
)


@click.command(
    cls=Command, variadic=["-i", "--input"], uses_blas=True, short_help="Run a model or recipe."
)
@click.argument("file", type=FILE)
@common.inputs_option
@click.option(
    "-o",
    "--output",
    metavar="OUT",
    type=FILE,
    help="Save instead of printing: to an .npz, one output to a .bin or .npy, or to FOLDER/.",
)
@click.option("--all", "everything", is_flag=True, help="Give the inputs and inner tensors too.")
@click.option("--signature", metavar="KEY", help="Run this signature, and use its names.")
@arithmetic_option
@click.option("--threads", type=click.IntRange(1), metavar="N", help="[default: all cores]")
@iterations_option
@common.reads_files
def run(
    file: str,
    inputs: tuple[str, ...],
    output: str | None,
    everything: bool,
    signature: str | None,
    arithmetic: str | None,
    threads: int | None,
    max_iterations: int,
    load: Loader,
) -> None:
    """Run a model or recipe in the NumPy interpreter, unless it has no clear meaning."""
    if threads:
        common.limit_blas_threads(threads)
    from chef.analysis.validator import blocking
    from chef.interpreter.input_files import read_inputs
    from chef.interpreter.inputs import seeded_inputs
    from chef.interpreter.interpreter import Interpreter
    from chef.model.labels import unique_names
    from chef.reports.check import check
    from chef.values.array_files import write_npz

    is_folder = output is not None and (output.endswith(("/", os.sep)) or os.path.isdir(output))
    if output is not None and not (is_folder or output.lower().endswith((".npz", ".npy", ".bin"))):
        raise click.UsageError("end the output in .npz, .npy or .bin, or in / for a folder")
    model = load(file)
    findings = check(model, arithmetic)
    if blocking(findings):
        raise ChefError.of(findings)
    if findings:
        common.say(ChefError.of(findings))
    interpreter = Interpreter(
        model,
        threads,
        arithmetic=arithmetic,
        signature=signature,
        seed=load.seed,
        max_bytes=load.max_bytes,
        max_iterations=max_iterations,
    )
    graph = interpreter.graph
    if inputs:
        values = read_inputs(inputs, model, model.graphs.index(graph))
    else:
        values = seeded_inputs(graph, load.seed, load.max_bytes, model=model)
    labels = unique_names(graph.tensors)
    if everything:
        results = list(interpreter.run_all(values).items())
    else:
        results = list(zip(graph.outputs, interpreter.run(values)))
        for entry in model.signatures:
            for name, index in entry.outputs if signature and entry.key == signature else ():
                if name and index in graph.outputs:
                    labels[index] = name
    named = {labels[index]: value for index, value in results}
    if output is None:
        for name, value in named.items():
            common.show(_described(name, value))
    elif is_folder:
        _write_folder(output, graph, results, everything)
    elif output.lower().endswith(".npz"):
        common.write_files({output: functools.partial(write_npz, named)})
    else:
        _write_one(output, graph, results)


def _write_folder(folder: str, graph: Graph, results: _Results, by_tensor: bool) -> None:
    """Under the names that `dumps:` reads."""
    from chef import files

    contents = {}
    for position, (index, value) in enumerate(results):
        stem = f"tensor{index}" if by_tensor else f"output{position}"
        if graph.tensors[index].dtype is not None:
            contents[os.path.join(folder, f"{stem}.bin")] = _raw(value, graph.tensors[index])
    with files.reporting(folder):
        os.makedirs(files.checked(folder), exist_ok=True)
    common.write_files(contents)


def _write_one(path: str, graph: Graph, results: _Results) -> None:
    from chef.values.array_files import npy_pieces

    if len(results) != 1:
        problem = f"holds one tensor, but there are {len(results)}; give an .npz, or FOLDER/"
        raise ChefError(f"{printable(path)} {problem}")
    ((index, value),) = results
    is_raw = path.lower().endswith(".bin")
    common.write_files({path: _raw(value, graph.tensors[index]) if is_raw else npy_pieces(value)})


def _raw(value: Array, tensor: Tensor) -> memoryview:
    from chef.model import dtypes

    return dtypes.encode(value, tensor.type).data


def _described(name: str, value: Array) -> str:
    import numpy as np

    body = np.array2string(value, threshold=_PRINTED_VALUES, separator=", ", max_line_width=100)
    return f"{printable(name)}: {value.dtype} {list(value.shape)}\n{body}"
