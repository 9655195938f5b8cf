"""Find the shapes that a recipe can leave to inference, and still give the very same model."""

import contextlib
from collections.abc import Iterator

from chef.analysis.defaults import choose_versions, imply_options
from chef.analysis.inference import GraphShapes, complete
from chef.analysis.structure import indices_fit
from chef.errors import ChefError
from chef.model import Graph, Model, Operator, Tensor
from chef.ops.node import Node, Spec
from chef.recipe import options
from chef.recipe.reversing.model import Omitted


def omissions(model: Model) -> Omitted:
    shapes: set[Tensor] = set()
    unstated: list[tuple[Graph, Operator]] = []
    for number, graph in enumerate(model.graphs):
        indices = set(_inferable(model, graph))
        # Cooking has the last word. Each round that it disputes keeps more shapes.
        while wrong := _disputed(model, number, indices):
            indices -= wrong
        shapes.update(graph.tensors[index] for index in indices)
        operators = (op for op in graph.operators if not indices.isdisjoint(op.outputs))
        unstated += ((graph, operator) for operator in operators if operator.version == 1)
    twins = [(graph, operator.clone()) for graph, operator in unstated]
    choose_versions(twins)
    versioned = {op for (_, op), (_, twin) in zip(unstated, twins) if twin.version != op.version}
    return Omitted(shapes, versioned)


def _inferable(model: Model, graph: Graph) -> Iterator[int]:
    """The outputs whose shape follows from their operator's inputs as they are declared."""
    shapes, given = GraphShapes(model, graph), set(graph.inputs)
    for operator in graph.operators:
        if not indices_fit(graph, operator) or not _keeps_options(shapes.node(operator), model):
            continue
        declared = {index: shapes.specs[index] for index in operator.outputs}
        results = []
        for index in declared:
            shapes.specs[index] = Spec(graph.tensors[index].type, (), graph.tensors[index].quant)
        with contextlib.suppress(ChefError):
            results = shapes.outputs(operator)
        for index, spec in declared.items():
            shapes.specs[index] = spec
        for index, (spec, signature) in zip(operator.outputs, results):
            tensor = graph.tensors[index]
            if (tensor.shape, tensor.shape_signature or None) == (spec.shape, signature):
                shapes.learn(
                    index, Spec(tensor.type, spec.shape, tensor.quant, spec.load), signature
                )
                if index not in given and not tensor.has_own_values:
                    yield index


def _keeps_options(node: Node, model: Model) -> bool:
    """Whether the options that cooking would work out are the operator's own."""
    own = node.operator.options
    if own is None:
        return True
    stated = [*map(options.schema_name, options.to_message(own, model.format))]
    node.operator = node.operator.clone()
    imply_options(node, stated)
    return repr(node.operator.options) == repr(own)


def _disputed(model: Model, number: int, indices: set[int]) -> set[int]:
    """Those of the tensors that come out otherwise if all of them are inferred."""
    graph = model.graphs[number]
    trial = graph.clone()
    for index in indices:
        trial.tensors[index].shape, trial.tensors[index].shape_signature = (), None
    failures = complete(model, trial, dict.fromkeys(indices, (False, False)))
    return {index for index, _, _ in failures} or {
        index
        for index in indices
        if (trial.tensors[index].shape, trial.tensors[index].shape_signature)
        != (graph.tensors[index].shape, graph.tensors[index].shape_signature or None)
    }
