"""LiteRT's reference kernels as an oracle, and what counts as agreeing with them."""

import contextlib
import importlib.util
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError, printable
from chef.model import Model, Tensor, dtypes
from chef.values.differences import summary

TIME_LIMIT = 300
TOLERANCE = 1e-3
# Float operators whose order of arithmetic we follow exactly.
_BIT_EXACT = {"MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D", "PAD", "PADV2", "MIRROR_PAD"}


class LitertRefusedError(ChefError):
    """LiteRT did not run the model."""


class Litert:
    """One child process serves many models; one that aborts it costs only a restart."""

    def __init__(self) -> None:
        if importlib.util.find_spec("ai_edge_litert") is None:
            raise ChefError("comparing with LiteRT needs it installed: pip install ai-edge-litert")
        self._child: subprocess.Popen[bytes] | None = None

    def run(
        self, model: str | bytes, inputs: Sequence[Array], every_tensor: bool = False
    ) -> dict[int, Array]:
        """The outputs, or every tensor, by index; `model` is a path or the file's bytes."""
        script = os.path.join(os.path.dirname(__file__), "litert_worker.py")
        pipe = subprocess.PIPE
        child = self._child = self._child or subprocess.Popen(
            [sys.executable, script], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
        )
        assert child.stdin is not None and child.stdout is not None
        watchdog = threading.Timer(TIME_LIMIT, child.kill)
        watchdog.start()
        try:
            pickle.dump((model, list(inputs), every_tensor), child.stdin)
            child.stdin.flush()
            result: dict[int, Array] | str = pickle.load(child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self.close()
            raise LitertRefusedError(f"LiteRT crashed, or ran for over {TIME_LIMIT} s") from None
        finally:
            watchdog.cancel()
        if isinstance(result, str):
            raise LitertRefusedError(f"LiteRT refuses it: {printable(' '.join(result.split()))}")
        return result

    def close(self) -> None:
        if self._child:
            with contextlib.suppress(BrokenPipeError), self._child:
                self._child.kill()
            self._child = None


def must_be_exact(model: Model) -> bool:
    """Integer models, and pools and pads, agree bit for bit; other floats within TOLERANCE."""
    return all(
        all(operator.type in _BIT_EXACT for operator in graph.operators)
        or not any(dtypes.is_float(t.type) or "COMPLEX" in str(t.type) for t in graph.tensors)
        for graph in model.graphs
    )


def disagreement(
    tensor: Tensor, ours: Array, results: Mapping[int, Array], index: int, exact: bool
) -> str | None:
    """How our value of a tensor departs from LiteRT's, if it does."""
    theirs = results.get(index)
    if theirs is None:
        return "LiteRT gives no values for it" if ours.size else None
    if ours.shape != theirs.shape:
        return f"our shape is {list(ours.shape)}, LiteRT's {list(theirs.shape)}"
    if ours.dtype.kind in "OS":
        return None if ours.tolist() == theirs.tolist() else summary(ours, theirs.astype(object))
    if ours.tobytes() == theirs.tobytes():
        return None
    if exact and ours.dtype.kind in "iub":
        return summary(ours, theirs)
    wide = np.complex128 if ours.dtype.kind == "c" else np.float64
    a, b = ours.astype(wide), theirs.astype(wide)
    finite = b[np.isfinite(b)]
    span = float(np.max(finite.real, initial=0) - np.min(finite.real, initial=0))
    allowed = 0 if exact else TOLERANCE * max(span, float(np.max(np.abs(finite), initial=0)))
    if not exact and ours.dtype.kind in "iu" and tensor.scaling:
        allowed = max(allowed, 1)  # a float's last bit can tip the rounding
    close = np.isclose(a, b, rtol=0, atol=allowed, equal_nan=True)
    return None if close.all() else summary(ours, theirs)
