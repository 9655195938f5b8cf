"""Rewrites the table in operators.md from the registry: python docs/operator_table.py"""

import textwrap
from pathlib import Path

from chef.ops.registry import all_definitions
from chef.schema.formats import CUSTOM, OPERATORS, TFLITE

PAGE = Path(__file__).with_name("operators.md")
MARK = "<!-- The rest of this page is written by docs/operator_table.py. -->\n"
COLUMNS = ("FLOAT32", "INT8", "UINT8", "INT16", "INT32", "INT64", "BOOL")


def table() -> str:
    rules = all_definitions()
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
    PAGE.write_text(fresh_page(), encoding="utf-8")
