"""The run command."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import click

from chef.cli import common
from chef.cli.common import FILE, Command, Loader
from chef.errors import ChefError, printable
from chef.limits import MAX_ITERATIONS
from chef.ops.arithmetic import ARITHMETICS

if TYPE_CHECKING:
    from chef.arrays import Array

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
@click.option("-o", "--output", metavar="OUT.npz", type=FILE, help="Save instead of printing.")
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
    from chef.interpreter.inputs import input_tensors, inputs_from_files, seeded_inputs
    from chef.interpreter.interpreter import Interpreter
    from chef.model.labels import unique_names
    from chef.reports.check import check
    from chef.values.array_files import write_npz

    if output and not output.lower().endswith(".npz"):
        raise click.UsageError("the output's extension must be .npz")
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
    labels = unique_names(graph.tensors)
    public = {
        index: name
        for entry in model.signatures
        if model.graphs[entry.graph] is graph and signature in (None, entry.key)
        for name, index in (*entry.inputs, *entry.outputs)
    }
    if inputs:
        names = [(labels[index], public.get(index)) for index in graph.inputs]
        values = inputs_from_files(inputs, input_tensors(graph), names)
    else:
        values = seeded_inputs(graph, load.seed, load.max_bytes)
    if everything:
        results = {labels[index]: value for index, value in interpreter.run_all(values).items()}
    else:
        keys = [(signature and public.get(index)) or labels[index] for index in graph.outputs]
        results = dict(zip(keys, interpreter.run(values)))
    if output:
        common.write_files({output: functools.partial(write_npz, results)})
    else:
        for name, value in results.items():
            common.show(_described(name, value))


def _described(name: str, value: Array) -> str:
    import numpy as np

    body = np.array2string(value, threshold=_PRINTED_VALUES, separator=", ", max_line_width=100)
    return f"{printable(name)}: {value.dtype} {list(value.shape)}\n{body}"
