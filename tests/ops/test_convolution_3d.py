import numpy as np
import pytest

import chef
from tests.ops.differential import assert_agrees, ints, run, trials
from tests.ops.weighted import ACTIVATIONS, TOLERANCE, operands, pick, some


def random_windows(rng):
    """Options, a filter's sizes, and the sizes before and after the convolution."""
    options = {"padding": pick(rng, "SAME", "VALID")}
    options["fused_activation_function"] = pick(rng, *ACTIVATIONS)
    rows = []
    for axis in "dhw":
        stride, dilation, taps, size = (
            some(rng, *span) for span in ((1, 3), (1, 2), (1, 3), (5, 8))
        )
        options |= {f"stride_{axis}": stride, f"dilation_{axis}_factor": dilation}
        starts = size - (taps - 1) * dilation * (options["padding"] == "VALID")
        rows.append((taps, size, -(-starts // stride)))
    return options, *zip(*rows)


@pytest.mark.parametrize("form", ["FLOAT32 FLOAT32 FLOAT32", "FLOAT32 FLOAT32 none fed"])
def test_both_directions(form):
    for rng in trials(20):
        (options, taps, large, small), batch = random_windows(rng), some(rng, 1, 2)
        filter = (*taps, some(rng, 1, 3), some(rng, 1, 4))
        *inputs, output = operands(rng, form, (batch, *large, filter[3]), filter, 4)
        assert_agrees("CONV_3D", inputs, output, **TOLERANCE, **options)
        x, weights, bias, output = operands(rng, form, (batch, *small, filter[4]), filter, 3)
        inputs = [ints(batch, *large, filter[3]), weights, x, bias]
        assert_agrees("CONV_3D_TRANSPOSE", inputs, output, **TOLERANCE, **options)


def test_an_output_size_that_does_not_lead_back_to_the_input():
    ones = np.ones((1, 1, 1, 1, 1), np.float32)
    strides = {f"stride_{axis}": 1 for axis in "dhw"}
    with pytest.raises(chef.ChefError, match=r"needs an input of \[2, 1, 1\] cells"):
        run("CONV_3D_TRANSPOSE", [ints(1, 2, 1, 1, 1), ones, ones], "FLOAT32", **strides)
