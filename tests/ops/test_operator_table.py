from chef.ops.registry import all_definitions
from docs import operator_table


def test_the_table_is_fresh():
    page = operator_table.PAGE.read_text(encoding="utf-8")
    assert page == operator_table.fresh_page(), "run python docs/operator_table.py"
    assert all(f"| `{name}`" in page for name in all_definitions())
