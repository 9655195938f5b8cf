from pathlib import Path

from chef.ops.registry import INDEX, all_definitions
from docs import operator_table


def test_the_table_is_fresh():
    page = operator_table.PAGE.read_text(encoding="utf-8")
    assert page == operator_table.fresh_page(), "run python docs/operator_table.py"
    assert all(f"| `{name}`" in page for name in all_definitions())


def test_the_index_is_fresh_and_has_each_operator_once():
    index = Path(INDEX).read_text(encoding="utf-8")
    assert index == operator_table.fresh_index(), "run python docs/operator_table.py"
    names = index.split()[::2]
    assert len(set(names)) == len(names)
