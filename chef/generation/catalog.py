"""The operators that can be drawn, and shapes to draw them for."""

from random import Random

from chef.arrays import Shape
from chef.ops.arithmetic import Arithmetic
from chef.ops.definition import Definition
from chef.ops.registry import all_definitions
from chef.schema.formats import CIRCLE, TFLITE, Format


def drawable(arithmetic: Arithmetic) -> dict[str, Definition]:
    """Those that the runtime has, and its format too."""
    known = format_of(arithmetic).operators
    return {
        name: definition
        for name, definition in all_definitions().items()
        if definition.draw
        and definition.support(arithmetic)
        and (definition.key[0] or name in known)
    }


def format_of(arithmetic: Arithmetic) -> Format:
    return CIRCLE if arithmetic.is_format else TFLITE


def reads_only_shapes(definition: Definition) -> bool:
    """Such an operator's output is the same in every run."""
    return any(operand.shape_only for operand in definition.inputs)


def random_shape(dice: Random) -> Shape:
    """Mostly an image, as in the networks that runtimes are made for."""
    rank = dice.choice((1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 4, 4, 4, 4, 4, 5))
    if rank < 3:
        return (dice.randint(1, 6),) * (rank - 1) + (dice.randint(4, 20),)
    inner = [dice.randint(2, 9 if rank < 5 else 4) for _ in range(rank - 2)]
    return dice.choice((1, 1, 1, 2, 4)), *inner, dice.choice((1, 2, 3, 3, 4, 4, 5, 8))
