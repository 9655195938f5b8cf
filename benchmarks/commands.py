"""Time every command and its library call, beside the peers. Linux only; prints Markdown.

python benchmarks/commands.py [SECTION...] [--network MODEL...] [--recipes DIR] [--one DIR]
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import workloads
from process import TFLCHEF, call_seconds, measure, once

MODEL = "m = chef.load('{0}.tflite')"
# For each job: the command, then the library call with what it needs ready.
JOBS = {
    "cook, text": (
        "cook {0}.recipe -o out/m.tflite",
        "",
        "save(load('{0}.recipe'), 'out/m.tflite')",
    ),
    "cook, YAML": ("cook {0}.yaml -o out/m.tflite", "", "save(load('{0}.yaml'), 'out/m.tflite')"),
    "reverse, text": ("reverse {0}.tflite -o out/m.recipe", MODEL, "save(m, 'out/m.recipe')"),
    "reverse, YAML": ("reverse {0}.tflite -o out/m.yaml", MODEL, "save(m, 'out/m.yaml')"),
    "convert": ("convert {0}.tflite -o out/m.circle", MODEL, "save(m, 'out/m.circle')"),
    "verify": ("verify {0}.tflite", MODEL, "chef.verify(m)"),
    "run": (
        "run {0}.tflite -o out/y.npz",
        f"{MODEL}; from chef.interpreter.inputs import seeded_inputs; "
        "x = seeded_inputs(m.graphs[0], 0)",
        "chef.Interpreter(m).run(x)",
    ),
    "check": ("check {0}.tflite", MODEL, "chef.check(m)"),
    "diff": ("diff {0}.tflite {0}.tflite", f"{MODEL}; n = load('{{0}}.tflite')", "chef.diff(m, n)"),
    "info": ("info {0}.tflite", MODEL, "chef.info(m)"),
    "extract": (
        "extract {0}.tflite -o out/m.tflite --ops 0:",
        MODEL,
        "chef.extract(m, ops=slice(0, None))",
    ),
    "edit": ("edit {0}.tflite -o out/m.tflite --batch 2", MODEL, "chef.edit(m, batch=2)"),
    "fixtures": (
        "fixtures {0}.tflite -o out/f",
        f"{MODEL}; from chef.fixtures.layers import Sampling, layer_cases",
        "chef.make_fixtures(layer_cases(m, Sampling()), f'out/{{time.time()}}')",
    ),
}


# On one network. `true` says that the fault is always there, so `reduce` goes all the way.
TESTING = {
    "test, by layer": ("test {0}.tflite --on litert", MODEL, "chef.test(m, 'litert')"),
    "compare": ("compare {0}.tflite --on litert", MODEL, "chef.compare(m, on='litert')"),
    "reduce": (
        "reduce {0}.tflite --while true -o out/bug.yaml",
        MODEL,
        "chef.reduce(m, while_='true')",
    ),
    "test builtin:int8": (
        "test builtin:int8 --on litert",
        "",
        "chef.test('builtin:int8', 'litert')",
    ),
    "fixtures builtin:int8": (
        "fixtures builtin:int8 -o out/f",
        "",
        "chef.make_fixtures(chef.load_suite('builtin:int8').cases, f'out/{{time.time()}}')",
    ),
}


def prepare(name: str, source: object) -> str:
    if not Path(f"{name}.tflite").exists():
        subprocess.run([sys.executable, workloads.__file__, ".", name, str(source)], check=True)
    return name


def command(job: str, name: str) -> list[object]:
    return [TFLCHEF, *(JOBS | TESTING)[job][0].format(name).split()]


def table(*headings: str) -> None:
    print()
    row(*headings)
    row(*["---"] * len(headings))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def every(arguments: argparse.Namespace) -> None:
    """Each command as a process, then its library call, on four kinds of input."""
    sources = {"tiny": workloads.RECIPES / "max_pool.yaml", "256MiB": "dense:8192"}
    sources |= {"chain": "chain:20000"} | {path.stem: path for path in arguments.network[:1]}
    both_ways(JOBS, [prepare(name, source) for name, source in sources.items()])


def testing(arguments: argparse.Namespace) -> None:
    """The commands that run LiteRT, and the largest ready suite."""
    both_ways(TESTING, [prepare(path.stem, path) for path in arguments.network[:1]])


def both_ways(jobs: dict[str, tuple[str, str, str]], names: list[str]) -> None:
    table("Job", *names)
    for job, (_, setup, call) in jobs.items():
        cells = []
        for name in names:
            (cost,) = measure(command(job, name), runs=3)
            ready = f"import chef; from chef import load, save; {setup}".format(name)
            cells.append(f"{cost}; {call_seconds(ready, call.format(name)) * 1000:,.1f} ms")
        row(job, *cells)


def scaling(_: argparse.Namespace) -> None:
    """What ten times the operators, bytes or cases cost."""
    pairs = [
        [prepare("short", "chain:2000"), prepare("chain", "chain:20000")],
        [prepare("26MiB", "dense:819"), prepare("256MiB", "dense:8192")],
    ]
    table("Job", "2,000 to 20,000 operators", "26 to 256 MiB")
    for job in JOBS:
        costs = [measure(*(command(job, name) for name in pair), runs=3) for pair in pairs]
        row(job, *(f"{large.seconds / small.seconds:.1f}x" for small, large in costs))
    table("Suite", "Cost")
    for count in (1000, 10_000):
        Path("suite.yaml").write_text(workloads.suite(count))
        row(
            f"{count:,} cases", *measure([TFLCHEF, "fixtures", "suite.yaml", "-o", "out/f"], runs=3)
        )


def peers(arguments: argparse.Namespace) -> None:
    """The same jobs done by others, in the same run."""
    table("Job", "tflchef", "Peer", "Its cost", "Ratio")

    def compare(job: str, ours: list[object], peer: str, theirs: list[object], **how: bool) -> None:
        a, b = measure(ours, theirs, runs=9, **how)
        row(job, a, peer, b, f"{b.seconds / a.seconds:.2f}x")

    def shell(*lines: str) -> list[object]:
        return ["sh", "-c", " && ".join(lines)]

    one = arguments.one
    tiny = prepare("tiny", workloads.RECIPES / "max_pool.yaml")
    imports = [
        sys.executable,
        "-c",
        "import numpy, click, flatbuffers, google.protobuf.text_format",
    ]
    for job in ("cook, text", "cook, YAML"):
        compare(f"{job}, one small", command(job, tiny), "importing the libraries", imports)
    row("--help", *measure([TFLCHEF, "--help"]), "", "", "")
    big = prepare("256MiB", "dense:8192")
    compare(
        "convert 256 MiB",
        command("convert", big),
        "copying",
        ["cp", "--reflink=never", f"{big}.tflite", "out"],
    )
    Path("gaussian.recipe").write_text(workloads.dense(8192))
    gaussian = [TFLCHEF, "cook", "gaussian.recipe", "-o", "out/m.tflite"]
    row("cook a 256 MiB gaussian", *measure(gaussian), "", "", "")
    batch = sorted(arguments.recipes.glob("*.recipe")) if arguments.recipes else []
    cook_batch = [TFLCHEF, "cook", *batch, "-o", "out"]
    for cores in ("one core", "all cores") if batch else ():
        row(
            f"cook {len(batch)} recipes, {cores}",
            *measure(cook_batch, one_core="one" in cores),
            "",
            "",
            "",
        )
    if one:
        compare(
            "cook the gaussian", gaussian, "ONE", [one / "tflchef-file", "gaussian.recipe", "out/m"]
        )
        compare(
            "convert 256 MiB",
            command("convert", big),
            "ONE",
            [one / "tflite2circle", f"{big}.tflite", "out/m"],
        )
    if one and batch:
        each = shell(*(f"'{one}/tflchef-file' '{recipe}' out/m" for recipe in batch))
        compare("cook the recipes, one core", cook_batch, "ONE", each, one_core=True)
    if shutil.which("flatc"):
        code = "import workloads; print(workloads.flatbuffers_schema())"
        schema = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parent)
        Path("schema.fbs").write_bytes(schema)
        for name in [tiny, *(prepare(path.stem, path) for path in arguments.network)]:
            flatc = shell(
                f"flatc -o out --json --strict-json --raw-binary schema.fbs -- {name}.tflite",
                f"flatc -o out --binary schema.fbs out/{name}.json",
            )
            for recipe in ("out/m.recipe", "out/m.yaml"):
                there, back = f"reverse {name}.tflite -o {recipe}", f"cook {recipe} -o out/m.tflite"
                ours = shell(f"'{TFLCHEF}' {there}", f"'{TFLCHEF}' {back}")
                compare(f"{name} to {Path(recipe).suffix} and back", ours, "flatc", flatc)
    path = f"'{prepare('chain', 'chain:20000')}.tflite'"
    ours = f"import chef; m = chef.load({path})"
    theirs = f"from ai_edge_litert.tools import flatbuffer_utils as f; m = f.read_model({path})"
    for job, our_call, their_call in (
        ("chef.load", f"chef.load({path})", f"f.read_model({path})"),
        ("chef.save", "chef.save(m, 'out/m.tflite')", "f.write_model(m, 'out/m.tflite')"),
    ):
        a, b = call_seconds(ours, our_call), call_seconds(theirs, their_call)
        row(f"{job} of the chain", f"{a:.3f} s", "flatbuffer_utils", f"{b:.3f} s", f"{b / a:.2f}x")


def huge(_: argparse.Namespace) -> None:
    """A 3 GiB model, there and back. It needs 10 GiB of disk."""
    Path("huge.recipe").write_text(workloads.dense(49152, layers=2))
    in_litert = (
        "from ai_edge_litert.interpreter import Interpreter, OpResolverType as R; "
        "i = Interpreter('again.tflite', experimental_op_resolver_type=R.BUILTIN_REF); "
        "i.allocate_tensors(); i.invoke()"
    )
    table("3 GiB model", "Cost")
    for line in (
        "cook huge.recipe -o huge.tflite",
        "info huge.tflite",
        "reverse huge.tflite -o huge.yaml",
        "cook huge.yaml -o again.tflite",
    ):
        row(line, once([TFLCHEF, *line.split()]))
    row("the two models are the same bytes", once(["cmp", "huge.tflite", "again.tflite"]))
    row("LiteRT loads and runs it", once([sys.executable, "-c", in_litert]))


def main() -> None:
    sections = {section.__name__: section for section in (peers, every, testing, scaling, huge)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"{', '.join(sections)}; by default all")

    def path(text: str) -> Path:
        return Path(text).resolve()

    parser.add_argument("--network", nargs="+", type=path, default=[], help="real .tflite models")
    parser.add_argument("--recipes", type=path, help="a folder of small recipes to cook at once")
    parser.add_argument(
        "--one", type=path, help="a folder with ONE's tflchef-file and tflite2circle"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in arguments.sections or sections:
            sections[name](arguments)


if __name__ == "__main__":
    main()
