"""Small recipes on which runtimes disagree, with the values that each was seen to give."""

import numpy as np
import pytest
import yaml

import chef
from tests.support import SHARED, needs_corpus

REFUSED, MISREAD = "refused", "misread"
# Under litert, litert-2.3 and tflm: the first values, or None if only the verdict is of interest.
CASES = {
    "logistic_scale": (REFUSED, REFUSED, MISREAD),
    "bias_scale": (REFUSED,) * 3,
    "dequantize_float": (REFUSED,) * 3,
    "conv_no_bias": (REFUSED, REFUSED, None),
    "add_multiplier": (REFUSED,) * 3,
    "broadcast_version": (None,) * 3,
    "depth_multiplier": (None,) * 3,
    "output_without_scale": (None,) * 3,
    "stale_signature": (None,) * 3,
    "mul_int16_to_int8": ([32], [32], MISREAD),
    "dw_weight_zp": (MISREAD,) * 3,
    "resize_int8_edge": (MISREAD,) * 3,
    "fc_int8_to_int16": (MISREAD, MISREAD, REFUSED),
    "conv_int16_weights": (MISREAD, MISREAD, REFUSED),
    "relu_int16_old_litert": ([7223], [7224], [7223]),
    "s2b_zero_point": ([5, -128], [5, -128], MISREAD),
    "dequantize_per_channel": ([1, 2, 3], [1, 2, 3], MISREAD),
    "add_int16_pot": ([0, 0], [0, 0], [-1, 1]),
    "logistic_int8": ([0, 0], [0, 0], [-1, 1]),
    "tanh_output_quant": ([81], [81], MISREAD),
    "tconv_int16_bias32": ([7, 17], MISREAD, MISREAD),
    "add_int32_relu": ([0], [0], MISREAD),
}


@needs_corpus
@pytest.mark.parametrize("name", CASES)
def test_each_arithmetic_gives_its_runtime_s_values_or_an_error(name):
    path = SHARED / "faults" / f"{name}.yaml"
    model, given = chef.load(path), yaml.safe_load(path.read_text()).get("x-input")
    sources = [model.graphs[0].tensors[index] for index in model.graphs[0].inputs]
    for arithmetic, wanted in zip(("litert", "litert-2.3", "tflm"), CASES[name]):
        codes = {f.code for f in chef.check(model, arithmetic) if f.severity == "error"}
        verdict = MISREAD if "runtime-misreads" in codes else REFUSED if codes else None
        assert verdict == (None if isinstance(wanted, list) else wanted), arithmetic
        if wanted == MISREAD:
            with pytest.raises(chef.ChefError):
                chef.Interpreter(model, arithmetic=arithmetic)
        elif isinstance(wanted, list):
            inputs = [np.resize(np.array(x, t.dtype), t.shape) for x, t in zip(given, sources)]
            result = chef.Interpreter(model, arithmetic=arithmetic).run(inputs)[0]
            assert result.ravel()[: len(wanted)].tolist() == wanted, arithmetic
