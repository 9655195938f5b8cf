"""TFLite Micro's signal operators. They have no kernel here, but sharing a model needs them."""

from chef.errors import UnsupportedError
from chef.ops.definition import ANY_TYPE, Definition, no_kernel
from chef.ops.node import Node, Spec
from chef.ops.operands import INPUT, Operand, learned, positions
from chef.ops.support import Support


def _unknown(_node: Node) -> Spec:
    raise UnsupportedError("there is no shape rule for it")


def _signal(name: str, options: str = "", *others: Operand, outputs: int = 1) -> Definition:
    return Definition(
        f"Signal{name}",
        _unknown,
        no_kernel,
        ANY_TYPE,
        (INPUT, *others),
        outputs=outputs,
        litert=None,
        micro=Support(),
        circle=None,
        custom_options=options.split(),
        stateful=True,
    )


_CHANNELS = [
    positions(f"channel {what}", lambda _: 2) for what in ("frequencies", "starts", "widths")
]
_SUBTRACTION = """alternate_one_minus_smoothing alternate_smoothing clamping min_signal_remaining
    num_channels one_minus_smoothing smoothing smoothing_bits spectral_subtraction_bits"""
_STACKING = "num_channels stacker_left_context stacker_right_context stacker_step"

DEFINITIONS = [
    _signal("Delay", "delay_length"),
    _signal("Energy", "end_index start_index"),
    _signal("FftAutoScale", outputs=2),
    _signal("FilterBank", "num_channels", learned("weights"), learned("unweights"), *_CHANNELS),
    _signal("FilterBankLog", "input_correction_bits output_scale"),
    _signal("FilterBankSpectralSubtraction", _SUBTRACTION, outputs=2),
    _signal("FilterBankSquareRoot", "", Operand("scale bits")),
    _signal("Framer", "frame_size frame_step prefill", outputs=2),
    _signal("Irfft", "T fft_length"),
    _signal("OverlapAdd", "T frame_step"),
    _signal("PCAN", "snr_shift", Operand("noise"), learned("gains")),
    _signal("Rfft", "T fft_length"),
    _signal("Stacker", _STACKING, outputs=2),
    _signal("Window", "shift", learned("window")),
]
