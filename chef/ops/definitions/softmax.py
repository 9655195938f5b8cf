"""SOFTMAX and LOG_SOFTMAX."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from chef.kernels import normalization
from chef.kernels.reduction import in_columns
from chef.model.dtypes import TypeName
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._demands import (
    fixed_output_coding,
    one_scale_each,
    only_for,
    required_output_coding,
    symmetric_int16,
)
from chef.ops.definitions._elementwise import (
    MICRO_INT8,
    MICRO_INT16,
    coded_output,
    demanding,
)
from chef.ops.definitions._real_forms import with_real_form
from chef.ops.definitions._simple import (
    FLOAT,
    affine,
    declared_type,
    dtype,
    is_quantized,
    require_rank,
)
from chef.ops.drawing import Drawn, ranked
from chef.ops.node import Node, Spec
from chef.ops.specification import QUANTIZED, Codings, Quantizing, scale_and_zero_point
from chef.ops.support import Check, Kernel, Objection, Support, advice, misreads, refuses
from chef.ops.versioning import FOR_INT8, by_type

_EIGHT_BITS = ("INT8", "UINT8")
_PROBABILITIES: Codings = {"INT8": (1 / 256, -128), "UINT8": (1 / 256, 0), "INT16": (2**-15, 0)}
_WIDENED: Codings = {"INT16": (2**-16, -32768)}
_LOGARITHMS: Codings = {"INT8": (1 / 16, 127), "UINT8": (1 / 16, 255)}


def _infer_rows(node: Node, codings: Codings, type: TypeName | None = None) -> Spec:
    require_rank(node.input(0), 1)
    return coded_output(node, type or node.input(0).type, codings)


def _infer_softmax(node: Node) -> Spec:
    type = node.input(0).type
    if type in _EIGHT_BITS and declared_type(node, type) == "INT16":
        return _infer_rows(node, _WIDENED, "INT16")
    return _infer_rows(node, _PROBABILITIES)


def _beta(node: Node) -> float:
    return float(np.float32(node.options.beta))


def _softmax_8_bit(node: Node, beta: float) -> normalization.Softmax8Bit:
    step = float(affine(node.input(0)).scale) * beta
    return normalization.softmax_8_bit(step, node.arithmetic.single_rounding)


def _softmax_16_bit(node: Node) -> tuple[float, type]:
    """The input's scale times beta, and the precision of the tables."""
    real = np.float32 if node.arithmetic.float32_multipliers else np.float64
    step = float(real(affine(node.input(0)).scale) * real(_beta(node)))
    return step, np.float32 if node.arithmetic.rules == "micro" else np.float64


def _prepare_softmax(node: Node) -> Kernel:
    type, beta = node.input(0).type, _beta(node)
    if type not in QUANTIZED:
        return lambda x: normalization.softmax(x, beta)
    if type == "INT16":
        size, once = math.prod(node.output().shape), node.arithmetic.single_rounding
        shares = normalization.softmax_16_bit(*_softmax_16_bit(node), once, size)
    else:
        shares = partial(_softmax_8_bit(node, beta).probabilities, dtype=dtype(node.output()))
    return partial(in_columns, shares)


def _softmax_numbers(node: Node) -> dict[str, Any]:
    if not is_quantized(node.input(0)):
        return {}
    if node.input(0).type != "INT16":
        softmax = _softmax_8_bit(node, _beta(node))
        return {
            "multiplier": softmax.multiplier,
            "shift": softmax.shift,
            "diff_min": -softmax.reach,
        }
    step, precision = _softmax_16_bit(node)
    tables = (table.tolist() for table in normalization.softmax_16_bit_tables(precision))
    numbers = *normalization.softmax_16_bit_multiplier(step), *tables
    return dict(zip(("multiplier", "shift", "exp_lut", "one_by_one_lut"), numbers))


def _check_softmax_step(node: Node) -> Iterator[Objection]:
    type, beta = node.input(0).type, _beta(node)
    if type in _EIGHT_BITS:
        yield from _check_step(node, beta, "its input scale times beta")
    elif type == "INT16" and not 0 <= beta < np.inf:
        yield misreads(node, f"has no INT16 kernel for a beta of {beta:g}; 1 is usual")


def _check_step(node: Node, beta: float = 1, what: str = "its input scale") -> Iterator[Objection]:
    step = scale_and_zero_point(node.input(0))[0] * beta
    if is_quantized(node.input(0)) and not step > 2**-26:
        yield refuses(node, "quantization", f"aborts unless {what} is above 2**-26, not {step:.3g}")


def _softmax_output(widened: Check, *others: Check) -> Check:
    """An INT16 output is coded in one way for an INT16 input, and in another for an 8-bit one."""

    def check(node: Node) -> Iterator[Objection]:
        is_widened = node.input(0).type != node.output().type
        for each in [widened] if is_widened else [symmetric_int16, *others]:
            yield from each(node)

    return check


def _prepare_log_softmax(node: Node) -> Kernel:
    if node.input(0).type == "FLOAT32":
        return normalization.log_softmax
    return partial(in_columns, _softmax_8_bit(node, 1).logarithms)


def _advise_softmax(node: Node) -> Iterator[Objection]:
    if node.options.beta == 0:
        problem = "it has beta 0, ONE's default, so all its outputs are equal; 1 is usual"
        yield advice(problem, "softmax-beta")


_SIGNED_SHARES: Codings = {type: _PROBABILITIES[type] for type in ("INT8", "INT16")}
_LOG_CHECKS = (one_scale_each, _check_step, required_output_coding(_LOGARITHMS))

DEFINITIONS = [
    with_real_form(
        Definition(
            "SOFTMAX",
            _infer_softmax,
            _prepare_softmax,
            (*FLOAT, "FLOAT16", *QUANTIZED),
            quantizing=Quantizing(fixed=_PROBABILITIES),
            version=by_type(INT8=2, INT16=3, FLOAT16=4),
            draw=ranked(1, 4)(lambda dice, x: Drawn([x], {"beta": dice.choice((1, 1, 0.7, 2))})),
            litert=demanding(
                one_scale_each,
                _check_softmax_step,
                _softmax_output(
                    fixed_output_coding(_WIDENED),
                    required_output_coding(_SIGNED_SHARES, 0.001),
                    fixed_output_coding({"UINT8": _PROBABILITIES["UINT8"]}),
                ),
            ),
            micro=Support(
                MICRO_INT16,
                (
                    one_scale_each,
                    _check_softmax_step,
                    _softmax_output(
                        required_output_coding(_WIDENED, 0.001),
                        only_for(("INT8",), required_output_coding(_SIGNED_SHARES)),
                        only_for(("INT16",), required_output_coding(_SIGNED_SHARES, 0.001)),
                    ),
                ),
            ),
            advise=_advise_softmax,
            kernel_numbers=_softmax_numbers,
            scratch=64,
        ),
        coarse=("INT16",),
    ),
    with_real_form(
        Definition(
            "LOG_SOFTMAX",
            lambda node: _infer_rows(node, _LOGARITHMS),
            _prepare_log_softmax,
            (*FLOAT, *_EIGHT_BITS),
            quantizing=Quantizing(fixed=_LOGARITHMS),
            version=FOR_INT8,
            draw=ranked(1, 4)(drawing.alone),
            litert=demanding(*_LOG_CHECKS),
            micro=Support(MICRO_INT8, _LOG_CHECKS),
            scratch=40,
        )
    ),
]
