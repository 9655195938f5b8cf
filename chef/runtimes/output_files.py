"""Read an output that a program or a device has written."""

import os

import numpy as np

from chef import files
from chef.arrays import Array, Shape
from chef.errors import ChefError
from chef.model import Tensor, dtypes
from chef.runtimes.protocol import RuntimeFaultError
from chef.values.array_files import parse_npy


def read_output(path: str, tensor: Tensor, shape: Shape, name: str = "") -> Array:
    """An .npy file says its own type and shape. Any other holds the bytes that a model would."""
    name = name or os.path.basename(path)
    if not os.path.isfile(path):
        raise RuntimeFaultError("failed", f"{name} was not written")
    try:
        data = files.read(path)
        if not path.endswith(".npy"):
            return dtypes.decode(np.frombuffer(data, np.uint8), tensor.type, shape)
        values = parse_npy(data, name)
        # NumPy's files hold strings and bfloat16 as plain bytes.
        return dtypes.convert(values, tensor.type) if values.dtype.kind in "SUV" else values
    except ChefError as error:
        raise RuntimeFaultError("failed", f"{name} is unusable", str(error)) from None
