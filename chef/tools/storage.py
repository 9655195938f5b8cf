"""Loading and saving."""

from typing import Any

from chef import files
from chef.binary.reader import read_model
from chef.binary.writer import write_model
from chef.model import Model
from chef.schema import formats


def load(source: Any) -> Model:
    data = memoryview(source) if isinstance(source, bytes) else files.read(source)
    return read_model(data, formats.identify(data) or formats.TFLITE)


def to_bytes(model: Model, format: str | None = None) -> bytes:
    return b"".join(write_model(model, formats.named(format or model.format or "tflite")))


def save(model: Model, path: Any) -> None:
    files.write({str(path): to_bytes(model)})
