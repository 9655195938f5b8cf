"""A model's graphs as a Mermaid flowchart."""

from collections.abc import Iterator

from chef.errors import printable
from chef.model import Graph, Model, Operator, Tensor
from chef.model.labels import LONGEST_NAME, shortened


def flowchart(model: Model) -> str:
    """Operators are boxes and tensors are arrows; constants are listed in their operator's box."""
    lines = ["flowchart TD"]
    for number, graph in enumerate(model.graphs):
        body = list(_graph(graph, f"g{number}"))
        if len(model.graphs) > 1:
            title = _text(f"graph {number}" + (f": {graph.name}" if graph.name else ""))
            body = [f'subgraph g{number}["{title}"]', *(f"  {line}" for line in body), "end"]
        lines += (f"  {line}" for line in body)
    return "\n".join(lines)


def _graph(graph: Graph, prefix: str) -> Iterator[str]:
    tensors = dict(enumerate(graph.tensors))
    sources = {index: f"{prefix}i{slot}" for slot, index in enumerate(graph.inputs)}
    for slot, index in enumerate(graph.inputs):
        yield f'{prefix}i{slot}(["{_name(tensors.get(index), index)}"])'
    for position, operator in enumerate(graph.operators):
        box = "<br>".join(_box(operator, tensors))
        yield f'{prefix}n{position}["{box}"]'
        sources |= dict.fromkeys(operator.outputs, f"{prefix}n{position}")
    users = [(f"{prefix}n{p}", i) for p, op in enumerate(graph.operators) for i in op.inputs]
    for slot, index in enumerate(graph.outputs):
        yield f'{prefix}o{slot}(["{_name(tensors.get(index), index)}"])'
        users.append((f"{prefix}o{slot}", index))
    for user, index in users:
        if index in sources and index in tensors:
            yield f'{sources[index]} -->|"{_form(tensors[index])}"| {user}'


def _box(operator: Operator, tensors: dict[int, Tensor]) -> Iterator[str]:
    yield _text(operator.label)
    for tensor in filter(None, map(tensors.get, operator.inputs)):
        if tensor.buffer:
            yield _form(tensor)
    for callee in dict.fromkeys(operator.called_graphs()):
        yield f"calls graph {callee}"


def _name(tensor: Tensor | None, index: int) -> str:
    return _text((tensor and tensor.name and shortened(tensor.name).strip()) or f"tensor {index}")


def _form(tensor: Tensor) -> str:
    sizes = tensor.shape_signature or tensor.shape or ()
    shape = "×".join("?" if size < 0 else str(size) for size in sizes)
    return f"{str(tensor.type).lower()} {shape}".strip()


def _text(text: str) -> str:
    """Everything but letters, digits and spaces as an entity code, so that it stays text."""
    text = printable(text)
    if len(text) > LONGEST_NAME:
        text = f"…{text[1 - LONGEST_NAME :]}"
    inner = range(1, len(text) - 1)

    def plain(i: int, c: str) -> bool:
        # An underscore between letters is no Markdown emphasis.
        joins = c == "_" and i in inner and text[i - 1].isalnum() and text[i + 1].isalnum()
        return joins or c == " " or (c.isascii() and c.isalnum())

    return "".join(c if plain(i, c) else f"#{ord(c)};" for i, c in enumerate(text))
