"""Random quantized operators on a runtime: python -m benchmarks.random_operators [options]

Each is a model of one operator, with scales from tiny to huge, run there and in the interpreter.
Its verdict is one of:

  equal                  the same results, and `check` has no error
  both refuse            the runtime fails, and `check` or the interpreter said so
  not loaded             only the default kernels of LiteRT 2.3 have it
  refused nonsense       we refuse; the runtime's result is far from what real numbers give
  refused, though right  we refuse; the runtime's result is near it
  differs, check is silent, false alarm    faults of ours, which make the status 1
"""

import argparse
import collections
import sys
from random import Random

import numpy as np

import chef
from chef.ops.arithmetic import arithmetic_for
from tests.ops.random_cases import FAULTS, forms, judged, random_case

LARGE = ((2, 12, 12, 24), (6, 24, 48), (48, 144), (6912,), (1, 6, 6, 6, 32))


def listed(text):
    return text.split(",")


def show(case, runtime, arithmetic):
    print(chef.to_recipe(case.model))
    print("inputs", *case.inputs, "real numbers", *(case.real or ()), sep="\n")
    print(*judged(case, runtime, arithmetic), sep=": ")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--on", default="litert", help="a runtime")
    parser.add_argument("--for", dest="arithmetic", help="by default, the runtime's own")
    parser.add_argument("--count", default=500, type=int)
    parser.add_argument("--seed", default=0, type=int)
    parser.add_argument("--operators", type=listed, help="only these, with commas between")
    parser.add_argument("--types", type=listed, help="main types, in place of the quantized ones")
    parser.add_argument("--large", action="store_true", help="thousands of values in each case")
    parser.add_argument("--most", default=3, type=int, help="lines for each operator and verdict")
    parser.add_argument("--show", metavar="CASE", help="print one case, such as ADD/INT8/0.17")
    arguments = parser.parse_args()
    np.seterr(all="ignore")
    with chef.open_runtime(arguments.on, timeout=10) as runtime:
        arithmetic = arithmetic_for(arguments.arithmetic or runtime.runtime.arithmetic)
        hybrid, shapes = not arguments.types, LARGE * arguments.large
        if arguments.show:
            return show(
                random_case(*arguments.show.split("/"), hybrid, shapes), runtime, arithmetic
            )
        choices = forms(arithmetic, arguments.types)
        names = [name for name in choices if name in (arguments.operators or choices)]
        totals, kinds = collections.Counter(), collections.Counter()
        for number in range(arguments.count):
            name, seed = names[number % len(names)], f"{arguments.seed}.{number}"
            type = Random(f"type {seed}").choice(choices[name])
            if not (case := random_case(name, type, seed, hybrid, shapes)):
                continue
            verdict, detail = judged(case, runtime, arithmetic)
            totals[verdict] += 1
            if verdict in (*FAULTS, "refused, though right"):
                kinds[name, type, verdict] += 1
                if kinds[name, type, verdict] <= arguments.most:
                    print(f"{name}/{type}/{seed}", verdict, detail[:300], sep=" | ", flush=True)
    print(*(f"{' '.join(kind)}: {count}" for kind, count in sorted(kinds.items())), sep="\n")
    print(", ".join(f"{count} {verdict}" for verdict, count in totals.most_common()))
    lost = totals["refused, though right"]
    print(f"refused: {lost / max(lost + totals['equal'], 1):.2%} of those computed rightly")
    return any(totals[verdict] for verdict in FAULTS)


if __name__ == "__main__":
    sys.exit(main())
