"""Rewrites what follows from the definitions: their index, and the table in operators.md.

python docs/operator_table.py
"""

import pkgutil
import textwrap
from pathlib import Path

from chef.ops import definitions
from chef.ops.definition import no_kernel
from chef.ops.registry import INDEX, definitions_in
from chef.schema.formats import CUSTOM, OPERATORS, TFLITE

PAGE = Path(__file__).with_name("operators.md")
MARK = "<!-- The rest of this page is written by docs/operator_table.py. -->\n"
COLUMNS = ("FLOAT32", "INT8", "UINT8", "INT16", "INT32", "INT64", "BOOL")


def modules() -> list[str]:
    names = (module.name for module in pkgutil.iter_modules(definitions.__path__))
    return [name for name in names if not name.startswith("_")]


def fresh_index() -> str:
    lines = (f"{rule.name}\t{module}\n" for module in modules() for rule in definitions_in(module))
    return "".join(sorted(lines))


def table() -> str:
    every = {rule.name: rule for module in modules() for rule in definitions_in(module)}
    rules = {name: rule for name, rule in sorted(every.items()) if rule.prepare is not no_kernel}
    rows = [
        ["Operator", *map(str.lower, COLUMNS), "Others"],
        ["---", *[":-:"] * len(COLUMNS), "---"],
    ]
    for name, rule in rules.items():
        label = f"`{name}`"
        if name not in TFLITE.operators:
            label += " (custom)" if rule.key[0] else " (Circle)"
        marks = ["✓" if type in rule.types or not rule.types else "" for type in COLUMNS]
        others = [type.lower() for type in rule.types if type not in COLUMNS]
        rows.append([label, *marks, ", ".join(others) if rule.types else "any"])
    lines = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    absent = ", ".join(sorted(set(OPERATORS) - {*rules, CUSTOM}))
    rest = textwrap.fill(f"These builtin operators translate, but do not run: {absent}.", 100)
    return f"\n{len(rules)} operators:\n\n{lines}\n{rest}\n"


def fresh_page() -> str:
    return PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK + table()


if __name__ == "__main__":
    Path(INDEX).write_text(fresh_index(), encoding="utf-8")
    PAGE.write_text(fresh_page(), encoding="utf-8")
