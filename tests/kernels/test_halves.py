import numpy as np
import pytest

from chef.kernels.halves import narrowed, ordered, widened
from chef.model.dtypes import dtype_of

EVERY_HALF = np.arange(1 << 16, dtype=np.uint16).view(np.float16)


@pytest.mark.parametrize("type", ["FLOAT16", "BFLOAT16"])
def test_every_half_widens_as_in_numpy(type):
    x = EVERY_HALF[::-1].view(dtype_of(type))
    assert widened(x).tobytes() == x.astype(np.float32).tobytes()


def test_floats_at_and_between_halves_narrow_as_in_numpy():
    rising = EVERY_HALF[:0x7C00].astype(np.float32)
    ties = (rising[1:] + rising[:-1]) / 2
    near = [rising, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [1e-40, 65519]]
    finite = np.concatenate(near, dtype=np.float32)
    for x in finite, -finite, np.append(finite, np.float32([65520, np.nan])):
        with np.errstate(over="ignore"):
            assert narrowed(x, np.dtype(np.float16)).tobytes() == x.astype(np.float16).tobytes()


def test_halves_keep_their_order():
    numbers = EVERY_HALF[~np.isnan(EVERY_HALF)]
    for a in numbers, EVERY_HALF:
        for b in np.roll(a, 1), -a, np.array(-0.0, np.float16):
            for compare in np.less, np.equal:
                with np.errstate(invalid="ignore"):
                    assert np.array_equal(compare(*ordered(a, b)), compare(a, b))
