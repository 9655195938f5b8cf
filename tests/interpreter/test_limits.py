import numpy as np
import pytest

import chef
from chef.errors import LimitError

VECTOR = "{name: a, shape: [1]}, {name: c, shape: [1]}, {name: t, type: BOOL, data: true}"


def branch(number, source, result):
    options = f"{{then_subgraph_index: {number}, else_subgraph_index: {number}}}"
    return f"{{type: If, input: [t, {source}], output: {result}, options: {options}}}"


def tree_of_calls(depth):
    """Each graph calls the next twice, and there is no loop."""
    graphs = [
        f"{{operand: [{VECTOR}, {{name: b, shape: [1]}}], input: a, output: c,"
        f" operation: [{branch(number, 'a', 'b')}, {branch(number, 'b', 'c')}]}}"
        for number in range(2, depth + 1)
    ]
    graphs.append("{operand: {name: a, shape: [1]}, input: a, output: a}")
    main = f"operand: [{VECTOR}]\noperation: {branch(1, 'a', 'c')}\ninput: a\noutput: c"
    return chef.from_recipe(f"{main}\ngraph: [{', '.join(graphs)}]")


def counting_loop(size):
    """Takes the tanh of `size` values, as often as the first input says."""
    carried = f"{{name: n, type: INT32, shape: []}}, {{name: x, shape: [{size}]}}"
    return chef.from_recipe(f"""
operand: [{carried}]
operation: {{type: While, input: [n, x], output: [m, y],
            options: {{cond_subgraph_index: 1, body_subgraph_index: 2}}}}
input: [n, x]
output: y
graph:
  - operand: [{carried}, {{name: zero, type: INT32, data: 0}}]
    operation: {{type: Greater, input: [n, zero], output: more}}
    input: [n, x]
    output: more
  - operand: [{carried}, {{name: one, type: INT32, data: 1}}]
    operation: [{{type: Sub, input: [n, one], output: m}}, {{type: Tanh, input: x, output: y}}]
    input: [n, x]
    output: [m, y]
""")


def test_the_limit_on_work_covers_calls():
    assert chef.Interpreter(tree_of_calls(6), max_iterations=100).run([[7]])[0].tolist() == [7]
    with pytest.raises(LimitError, match="IF: .* limit of 100 iterations"):
        chef.Interpreter(tree_of_calls(31), max_iterations=100).run([[7]])


def test_a_pass_over_many_values_counts_as_many():
    chef.Interpreter(counting_loop(4), max_iterations=100).run([100, np.ones(4, "f")])
    large = chef.Interpreter(counting_loop(200_000), max_iterations=100)
    large.run([2, np.ones(200_000, "f")])
    with pytest.raises(LimitError, match="max_iterations"):
        large.run([10, np.ones(200_000, "f")])


def test_called_graphs_count_what_their_callers_hold():
    model = counting_loop(1000)
    builder = chef.Builder(model)
    held = builder.call("NEG", model.graphs[0].tensor("x"))
    builder.output(held)
    model.graphs[0].operators.reverse()
    chef.Interpreter(model, max_bytes=8500).run([1, np.ones(1000, "f")])
    with pytest.raises(LimitError, match=r"TANH: .*max_bytes"):
        chef.Interpreter(model, max_bytes=7500).run([1, np.ones(1000, "f")])
