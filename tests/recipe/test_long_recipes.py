"""Long recipes repeat themselves, and such work is done once. None of that may show."""

import pytest

import chef
from chef.binary.flat_writer import FlatWriter

COUNT = 700


def chain():
    quant = {"scale": [0.5], "zero_point": [-3]}
    operands = [
        {"name": f"t{i}", "type": "INT8", "shape": [1, 8, 8, 3], "quant": quant}
        for i in range(COUNT + 1)
    ]
    options = {"padding": "SAME", "filter_width": 3}
    operations = [
        {
            "type": "MaxPool2D",
            "version": 2,
            "input": f"t{i}",
            "output": f"t{i + 1}",
            "options": options,
        }
        for i in range(COUNT)
    ]
    recipe = {"operand": operands, "operation": operations, "input": "t0", "output": f"t{COUNT}"}
    return chef.from_recipe(recipe)


@pytest.mark.parametrize("spelling", ["yaml", "text"])
def test_equal_parts_are_independent(spelling):
    model = chef.from_recipe(chef.to_recipe(chain(), spelling), spelling)
    assert chef.diff(model, chain()) == []
    graph = model.graphs[0]
    graph.tensors[5].quant.scale[0], graph.operators[5].options.stride_w = 2, 4
    assert len(chef.diff(model, chain())) == 2


@pytest.mark.parametrize("spelling", ["yaml", "text"])
def test_places_stay_true(spelling):
    lines = chef.to_recipe(chain(), spelling).split("\n")
    number = [n for n, line in enumerate(lines) if "filter_width" in line][400]

    def place(old, new):
        changed = [*lines[:number], lines[number].replace(old, new), *lines[number + 1 :]]
        with pytest.raises(chef.ChefError) as caught:
            chef.from_recipe("\n".join(changed), spelling)
        (finding,) = caught.value.findings
        return finding.place.line - 1, finding.place.source_line[finding.place.column - 1 :]

    for old, new in (("filter_width", "filter_wdth"), ("SAME", "SOME"), ("3", "[3")):
        line, rest = place(old, new)
        assert line == number and (rest.startswith(new) or new == "[3")


def test_a_comment_after_a_token_does_not_move_its_place():
    text = chef.to_recipe(chain(), "text").replace("operation {  # 400", "operaton {  # 400")
    with pytest.raises(chef.ChefError) as caught:
        chef.from_recipe(text, "text")
    (finding,) = caught.value.findings
    assert finding.place[1:] == (1, "operaton {  # 400")


def test_a_repeated_piece_within_a_string_stays_text():
    text = chef.to_recipe(chain()) + 'description: "see shape: [1, 8, 8, 3]"\n'
    assert chef.from_recipe(text).description == "see shape: [1, 8, 8, 3]"
    text = chef.to_recipe(chain())
    operand = text.split("\n")[1].removeprefix("  - ")
    assert chef.from_recipe(f"{text}description: |\n  {operand}\n").description == f"{operand}\n"


def test_a_key_may_not_come_again_in_a_repeated_piece():
    text = chef.to_recipe(chain()).replace("type: INT8", "name: again, type: INT8")
    with pytest.raises(chef.ChefError, match="2:16: error: the key 'name' is repeated"):
        chef.from_recipe(text)


def test_copied_tables_are_the_bytes_that_writing_gives(monkeypatch):
    model = chain()
    graph = model.graphs[0]
    for index in range(3, COUNT - 3, 7):
        graph.tensors[index].name = f"t{index + 1}"
        graph.tensors[index + 1].quant.scale = -0.0 if index % 2 else 0.0
        graph.tensors[index + 2].quant = chef.Quantization([index] * (index % 3), index % 5)
        graph.tensors[index + 3].shape = [1, 8, 8, 3]
        graph.operators[index].inputs = graph.operators[index].outputs * (index % 3)
    copied = chef.to_bytes(model)
    monkeypatch.setattr(
        FlatWriter, "like_table", lambda _, key, holes, write, item, *rest: write(item)
    )
    assert chef.to_bytes(model) == copied
