"""Conversion between TFLite and Circle. Both are one Model, so everything matches by name."""

import dataclasses

from chef.binary.writer import write_model
from chef.model import Model
from chef.model.editing import require_model
from chef.schema import formats
from chef.values.scalars import encode_text


def convert(model: Model, format: str) -> Model:
    """A copy in the format "tflite" or "circle". All that the format lacks is refused at once."""
    require_model(model, "convert")
    target = formats.named(format)
    write_model(leaving_for(model, format), target)
    converted = model.clone()
    if model.format != format:
        converted.format, converted.version = format, target.model_version
    return converted


def leaving_for(model: Model, format: str) -> Model:
    """The model such that writing it in this format counts as a conversion."""
    source = model.format or next(name for name in formats.FORMATS if name != format)
    return dataclasses.replace(model, format=source)


def in_signature_order(model: Model) -> Model:
    """Graph inputs and outputs sorted by their signature names, as ONE's later tools expect."""
    graphs = [dataclasses.replace(graph) for graph in model.graphs]
    for signature in model.signatures:
        if 0 <= signature.graph < len(graphs):
            for side in ("inputs", "outputs"):
                pairs = sorted(
                    getattr(signature, side), key=lambda pair: encode_text(pair[0] or "")
                )
                ordered = [index for _, index in pairs]
                if sorted(ordered) == sorted(getattr(graphs[signature.graph], side)):
                    setattr(graphs[signature.graph], side, ordered)
    return dataclasses.replace(model, graphs=graphs)
