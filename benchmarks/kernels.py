"""Times pools and pads beside LiteRT's kernels: python -m benchmarks.kernels [WORD...]

Words select the cases whose names hold all of them. Each result is first compared with LiteRT's.
"""

import multiprocessing
import sys
import tracemalloc
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import chef
from benchmarks.timing import best_times, geometric_mean

OPERATORS = {"max": "MAX_POOL_2D", "average": "AVERAGE_POOL_2D", "l2": "L2_POOL_2D"}
RESOLVERS = ("BUILTIN_REF", "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "BUILTIN")
FULL_HD = (1, 1080, 1920, 3)
GLOBAL = 0

# Shape, window, stride, padding. Each is run by every kind of pool in POOL_KINDS.
POOL_SHAPES = [
    ((1, 112, 112, 64), 3, 2, "SAME"),
    ((1, 224, 224, 32), 2, 2, "VALID"),
    ((1, 56, 56, 256), 3, 1, "VALID"),
    ((8, 28, 28, 128), 5, 3, "SAME"),
    ((1, 20, 20, 512), 13, 1, "SAME"),
    ((1, 7, 7, 2048), GLOBAL, 1, "VALID"),
    ((1, 56, 56, 96), GLOBAL, 1, "VALID"),
    ((1, 224, 224, 3), GLOBAL, 1, "VALID"),
    ((1, 128, 128, 8), 31, 2, "SAME"),
    ((1, 512, 512, 1), 7, 1, "SAME"),
    ((1, 720, 1280, 1), 2, 2, "VALID"),
    ((1, 480, 640, 3), 4, 4, "VALID"),
    (FULL_HD, 5, 2, "VALID"),
    (FULL_HD, 3, 1, "SAME"),
]
POOL_KINDS = [
    *(
        (kind, type)
        for kind in ("max", "average")
        for type in ("float32", "uint8", "int8", "int16")
    ),
    ("l2", "float32"),
]
# Shape, and the padding of height, width and channels. Each is run by every kind in PAD_KINDS.
PAD_SHAPES = [
    ((1, 224, 224, 32), (1, 1, 0)),
    ((1, 14, 14, 1024), (1, 1, 0)),
    ((1, 64, 64, 48), (0, 0, 8)),
    ((1, 512, 512, 1), (15, 15, 0)),
    (FULL_HD, (3, 3, 0)),
]
PAD_KINDS = [
    ("pad", "float32"),
    ("pad", "int8"),
    ("padv2", "int16"),
    ("padv2", "uint8"),
    ("reflect", "float32"),
    ("symmetric", "int8"),
]


class Case(NamedTuple):
    name: str
    model: chef.Model

    def random_input(self) -> Any:
        tensor, rng = self.model.graphs[0].tensors[0], np.random.default_rng(0)
        if tensor.type == "FLOAT32":
            return rng.standard_normal(tensor.shape, np.float32)
        limits = np.iinfo(tensor.dtype)
        return rng.integers(limits.min, limits.max, tensor.shape, tensor.dtype, endpoint=True)


def make_case(
    name: str, operator: chef.Operator, type: str, shapes: list[Any], constants: list[Any]
) -> Case:
    quant = None if type == "float32" else chef.Quantization(0.05, 0)
    tensors = [chef.Tensor(name, type.upper(), shape, quant) for name, shape in zip("xy", shapes)]
    for values in constants:
        tensors.append(chef.Tensor.constant("c", values, quant if values.ndim == 1 else None))
    operator.inputs, operator.outputs = [0, *range(2, len(tensors))], [1]
    size = "x".join(map(str, shapes[0]))
    return Case(f"{name} {type} {size}", chef.Model([chef.Graph(tensors, [operator], [0], [1])]))


def pool_case(kind: str, type: str, shape: Any, window: int, stride: int, padding: str) -> Case:
    filter = shape[1:3] if window == GLOBAL else (window, window)
    options = chef.Options.of("Pool2DOptions", padding=padding, stride_h=stride, stride_w=stride)
    options.filter_height, options.filter_width = filter
    name = f"{kind} " + ("global" if window == GLOBAL else f"{window}/{stride} {padding}")
    shapes = [shape, chef.kernels.pool_shape(shape, filter, stride, padding)]
    return make_case(name, chef.Operator(OPERATORS[kind], options=options), type, shapes, [])


def pad_case(kind: str, type: str, shape: Any, widths: tuple[int, ...]) -> Case:
    table = np.array([(width, width) for width in (0, *widths)], np.int32)
    operator = chef.Operator(kind.upper())
    if not kind.startswith("pad"):
        options = chef.Options.of("MirrorPadOptions", mode=kind.upper())
        operator = chef.Operator("MIRROR_PAD", options=options)
    constants = [table, np.array([7], type)] if kind == "padv2" else [table]
    name = f"{kind} {','.join(map(str, widths))}"
    return make_case(name, operator, type, [shape, chef.kernels.pad_shape(shape, table)], constants)


def litert_call(case: Case, resolver: str, x: Any) -> Callable[[], Any]:
    """Like ours, it starts from an array and ends with a new one."""
    interpreter = Interpreter(
        model_content=bytes(chef.to_bytes(case.model)),
        experimental_op_resolver_type=OpResolverType[resolver],
        num_threads=1,
    )
    interpreter.allocate_tensors()

    def call() -> Any:
        interpreter.set_tensor(0, x)
        interpreter.invoke()
        return interpreter.get_tensor(1)

    return call


def our_call(case: Case, threads: int, x: Any) -> Callable[[], Any]:
    interpreter = chef.Interpreter(case.model, threads=threads)
    return lambda: interpreter.run([x])[0]


def compare(cases: list[Case], title: str) -> None:
    print(f"\n{title:44}{'ours':>9}{'reference':>10}{'fastest':>9}  ms, one thread; speed-ups")
    gains = []
    for case in cases:
        x = case.random_input()
        calls = [our_call(case, 1, x), *(litert_call(case, name, x) for name in RESOLVERS)]
        if not np.array_equal(calls[0](), calls[1]()):
            sys.exit(f"{case.name}: the result differs from LiteRT's reference")
        ours, reference, *others = (1e3 * seconds for seconds in best_times(calls, rounds=3))
        fastest = min(reference, *others)
        gains.append((reference / ours, fastest / ours))
        figures = f"{ours:9.3f}{reference:10.3f}{fastest:9.3f}"
        print(f"{case.name:44}{figures}{gains[-1][0]:8.1f}x{gains[-1][1]:7.2f}x", flush=True)
    for peer, column in zip(("reference", "fastest"), zip(*gains)):
        slow = sum(gain < 2 for gain in column)
        print(
            f"{title} against LiteRT's {peer}: geometric mean {geometric_mean(column):.2f}x, "
            f"least {min(column):.2f}x; {slow} of {len(column)} under 2x"
        )


def report_threads_and_memory(cases: list[Case]) -> None:
    print(f"\n{'1080p':44}{'1 thread':>9}{'2 threads':>10}  ms; speed-up; MiB beyond the output")
    gains = []
    for case in cases:
        x = case.random_input()
        calls = [our_call(case, threads, x) for threads in (1, 2)]
        one, two = (1e3 * seconds for seconds in best_times(calls, round_seconds=0.03))
        gains.append(one / two)
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            extra = fresh.apply(first_run_memory, (case,)) / 2**20
        print(f"{case.name:44}{one:9.3f}{two:10.3f}{one / two:8.2f}x{extra:7.1f}", flush=True)
    print(f"two threads: geometric mean {geometric_mean(gains):.2f}x, least {min(gains):.2f}x")


def first_run_memory(case: Case) -> int:
    """The peak bytes on two threads, less the input and output. Needs a new process."""
    x = case.random_input()
    call = our_call(case, 2, x)
    tracemalloc.start()
    output_bytes: int = call().nbytes
    return tracemalloc.get_traced_memory()[1] - output_bytes


def report_latency(cases: list[Case]) -> None:
    print(f"\n{'Small pools':44}{'ours':>9}  microseconds a run")
    for case in cases:
        (seconds,) = best_times([our_call(case, 1, case.random_input())])
        print(f"{case.name:44}{1e6 * seconds:9.1f}")


def main(words: list[str]) -> None:
    def chosen(cases: list[Case]) -> list[Case]:
        return [case for case in cases if all(word in case.name for word in words)]

    pools = chosen([pool_case(*kind, *shape) for shape in POOL_SHAPES for kind in POOL_KINDS])
    pads = chosen([pad_case(*kind, *shape) for shape in PAD_SHAPES for kind in PAD_KINDS])
    windows = (2, 2, "VALID"), (3, 2, "SAME")
    small = chosen([pool_case(*kind, (1, 8, 8, 3), *w) for w in windows for kind in POOL_KINDS])
    if pools:
        compare(pools, "Pools")
    if pads:
        compare(pads, "Pads")
    if full_hd := [case for case in pools if case.model.graphs[0].tensors[0].shape == FULL_HD]:
        report_threads_and_memory(full_hd)
    if small:
        report_latency(small)


if __name__ == "__main__":
    main(sys.argv[1:])
