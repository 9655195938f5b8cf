"""The child process that runs LiteRT, which can abort on models that it dislikes.

Run as a script. It reads pickled requests and answers each with arrays or an error's text.
"""

import contextlib
import os
import pickle
import sys
from typing import Any


def answer(model: str | bytes, inputs: list[Any], every_tensor: bool) -> dict[int, Any]:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        **{"model_path" if isinstance(model, str) else "model_content": model},
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=every_tensor,
        num_threads=1,
    )
    details = interpreter.get_input_details()
    for detail, value in zip(details, inputs):
        if tuple(detail["shape"]) != value.shape:
            interpreter.resize_tensor_input(detail["index"], value.shape)
    interpreter.allocate_tensors()
    for detail, value in zip(details, inputs):
        if value.size:
            # LiteRT's wrapper misreads a scalar that is a Python object.
            plain = value.astype(bytes) if value.dtype == object and not value.ndim else value
            interpreter.set_tensor(detail["index"], plain)
    interpreter.invoke()
    outputs = interpreter.get_output_details()
    values = {}
    for detail in interpreter.get_tensor_details() if every_tensor else outputs:
        # LiteRT has no memory for an empty tensor, and then refuses to read it.
        with contextlib.suppress(ValueError):
            value = interpreter.get_tensor(detail["index"])
            scalar_string = value.dtype == object and value.size == 1 and not len(detail["shape"])
            values[int(detail["index"])] = value.reshape(()) if scalar_string else value
    return values


def serve() -> None:
    # LiteRT prints to standard output at times, which would garble the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while True:
        try:
            request = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        result: Any
        try:
            result = answer(*request)
        except Exception as error:
            result = str(error) or type(error).__name__
        pickle.dump(result, answers)
        answers.flush()


if __name__ == "__main__":
    serve()
