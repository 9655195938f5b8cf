"""The inputs that the command benchmarks run on. As a script, it writes them to a folder."""

import sys
from pathlib import Path

RECIPES = Path(__file__).resolve().parent.parent / "recipes"


def chain(count: int) -> str:
    """Quantized pools, one after another, with every operand declared."""
    quant = "quant: {scale: 0.05, zero_point: -3}"
    options = "options: {padding: SAME, filter_height: 3, filter_width: 3}"
    operands = (
        f"{{name: t{i}, type: INT8, shape: [1, 8, 8, 3], {quant}}}" for i in range(count + 1)
    )
    operations = (
        f"{{type: MaxPool2D, input: t{i}, output: t{i + 1}, {options}}}" for i in range(count)
    )
    return "\n".join(
        [
            "operand:",
            *(f"  - {operand}" for operand in operands),
            "operation:",
            *(f"  - {operation}" for operation in operations),
            f"input: t0\noutput: t{count}\n",
        ]
    )


def dense(rows: int, layers: int = 1) -> str:
    """Fully connected layers side by side, each with rows x 8192 gaussian float32 weights."""
    lines = ['operand { name: "x" type: FLOAT32 shape { dim: 1 dim: 8192 } }', 'input: "x"']
    for i in range(layers):
        lines += [
            f'operand {{ name: "w{i}" type: FLOAT32 shape {{ dim: {rows} dim: 8192 }}',
            '  filler { tag: "gaussian" arg: "0" arg: "0.1" } }',
            f'operand {{ name: "y{i}" type: FLOAT32 shape {{ dim: 1 dim: {rows} }} }}',
            f'operation {{ type: "FullyConnected" input: "x" input: "w{i}" input: ""',
            f'  output: "y{i}" fullyconnected_options {{ }} }}',
            f'output: "y{i}"',
        ]
    return "\n".join(lines)


def suite(cases: int) -> str:
    """Small pools, 100 cases for each height."""
    heights = list(range(8, 8 + cases // 100))
    return f"""
matrix:
  op: [MaxPool2D, AveragePool2D]
  tensor: [{{type: FLOAT32}}, {{type: INT8, quant: {{scale: 0.05, zero_point: -3}}}}]
  size: [1, 2, 3, 4, 5]
  stride: [1, 2, 3, 4, 5]
  height: {heights}
samples: 2
recipe:
  operand: {{name: x, type: $tensor.type, quant: $tensor.quant, shape: [1, $height, 6, 2]}}
  operation:
    type: $op
    input: x
    output: y
    options: {{padding: SAME, filter_height: $size, filter_width: $size, stride_w: $stride}}
  input: x
  output: y
"""


def flatbuffers_schema() -> str:
    """TFLite's schema in flatc's language, from the field table."""
    from chef.schema.formats import TFLITE

    schema = TFLITE.schema
    rows = [row for fields in schema.tables.values() for row in fields.values()]
    lines = ['file_identifier "TFL3";']
    for name, storage in {row[3]: row[1].strip("[]") for row in rows if row[3]}.items():
        members = ", ".join(f"{member} = {n}" for member, n in schema.enums[name].items())
        lines.append(f"enum {name} : {storage} {{ {members} }}")
    for name, members in schema.unions.items():
        lines.append(f"union {name} {{ {', '.join(list(members)[1:])} }}")
    for table, fields in schema.tables.items():
        lines.append(f"table {table} {{")
        for name, (_, kind, default, enum, _) in fields.items():
            if fields.get(name.removesuffix("_type"), "  ")[1] in schema.unions and kind == "uint8":
                continue  # flatc adds a union's tag itself
            kind = kind.replace(kind.strip("[]"), enum) if enum else kind
            lines.append(f"  {name}: {kind}{f' = {default}'.lower() if default else ''};")
        lines.append("}")
    return "\n".join([*lines, "root_type Model;"])


def write(folder: Path, name: str, source: str) -> None:
    """NAME.tflite, with NAME.yaml and NAME.recipe as `reverse` writes them."""
    import chef

    kind, _, size = source.partition(":")
    if kind == "chain":
        model = chef.from_recipe(chain(int(size)))
    elif kind == "dense":
        model = chef.from_recipe(dense(int(size)), "text")
    else:
        model = chef.load(source)
    for extension in ("tflite", "yaml", "recipe"):
        chef.save(model, folder / f"{name}.{extension}")


if __name__ == "__main__":
    write(Path(sys.argv[1]), *sys.argv[2:])
