"""Whose results the interpreter gives, and whose rules a model is checked by."""

from typing import Literal, NamedTuple

from chef.errors import ChefError, did_you_mean, quoted


class Arithmetic(NamedTuple):
    """`rules` is the field of each operator's definition that says what this runtime asks."""

    name: str
    title: str
    rules: Literal["litert", "micro", "circle"]
    # Its column of highest operator versions; None if it loads any version.
    release: int | None = None
    # Some multipliers are worked out from the scales in float32, not float64.
    float32_multipliers: bool = False
    # A fixed-point product is rounded once, instead of before and after its shift.
    single_rounding: bool = False
    # Layers trust an option for the type of their bias, and that hybrid weights are symmetric.
    trusts_layers: bool = False
    # A quantized sum over axes reads any type as uint8.
    sums_as_uint8: bool = False
    # Comparisons bring int16 operands onto a common scale.
    rescales_int16_comparisons: bool = False
    # A quantized quotient may be below one step.
    small_quotients: bool = False
    # Scattering 8-bit values starts from the zero point, not from the stored 0.
    scatters_from_zero_point: bool = False

    @property
    def fixes_sizes(self) -> bool:
        """It plans its memory from the declared shapes, and never resizes a tensor."""
        return self.rules == "micro"

    @property
    def is_format(self) -> bool:
        """It stands for what a file means, and for no one runtime that could refuse it."""
        return self.rules == "circle"


LITERT = Arithmetic("litert", "LiteRT", "litert", release=1)
OLDER_LITERT = Arithmetic(
    "litert-2.3",
    "LiteRT 2.3",
    "litert",
    0,
    float32_multipliers=True,
    trusts_layers=True,
    sums_as_uint8=True,
)
NEWER_LITERT = Arithmetic(
    "litert-2.5",
    "LiteRT 2.5",
    "litert",
    2,
    rescales_int16_comparisons=True,
    small_quotients=True,
    scatters_from_zero_point=True,
)
MICRO = Arithmetic("tflm", "TFLite Micro", "micro")
SINGLE_ROUNDING_MICRO = MICRO._replace(name="tflm-single-rounding", single_rounding=True)
CIRCLE = Arithmetic("circle", "Circle", "circle", scatters_from_zero_point=True)

_ALL = (LITERT, OLDER_LITERT, NEWER_LITERT, MICRO, SINGLE_ROUNDING_MICRO, CIRCLE)
ARITHMETICS = {arithmetic.name: arithmetic for arithmetic in _ALL} | {"tensorflow": OLDER_LITERT}


def litert_release(version: str) -> Arithmetic:
    """The arithmetic that comes nearest to a release of LiteRT, such as "2.4.1"."""
    number = tuple(map(int, version.split(".")[:2]))
    return OLDER_LITERT if number < (2, 4) else LITERT if number == (2, 4) else NEWER_LITERT


def arithmetic_for(choice: Arithmetic | str | None, format: str | None = None) -> Arithmetic:
    """The arithmetic of this name; without a choice, the usual one of a model's format."""
    if choice is None:
        return CIRCLE if format == "circle" else LITERT
    if isinstance(choice, Arithmetic):
        return choice
    if (found := ARITHMETICS.get(str(choice).lower())) is None:
        hint = did_you_mean(str(choice), ARITHMETICS) or f"; choose from {', '.join(ARITHMETICS)}"
        raise ChefError(f"no arithmetic is named {quoted(choice)}{hint}")
    return found
