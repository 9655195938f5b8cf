import numpy as np
import pytest

from chef.kernels.weighted import blas, matrices
from chef.kernels.weighted.matrices import Reading, matrix_product
from tests.ops.differential import trials


@pytest.mark.parametrize("tile", [0, 50_000, 10**6])
def test_integer_products_are_exact_however_they_are_cut(monkeypatch, tile):
    monkeypatch.setattr(blas, "_TILE", tile)
    monkeypatch.setattr(matrices, "_MOST_KEPT", 20_000)
    monkeypatch.setattr(matrices, "_SLAB", 30_000)
    for rng in trials(60):
        rows, depth, width = np.exp(rng.uniform(0, [6.5, 7, 5.5])).astype(int).tolist()
        x, weights = (rng.integers(-128, 128, (n, depth), np.int8) for n in (rows, width))
        zero = int(rng.choice([0, -128, 5]))
        reading = Reading(np.float32, zero, 0, terms=512)
        layer = matrix_product(transposed=True, rows=rows).bind(weights, reading, np.asarray)
        # The last block of an image has fewer rows than were promised.
        for count in (rows, rows // 3):
            wanted = (x[:count].astype(np.int64) - zero) @ weights.T.astype(np.int64)
            np.testing.assert_array_equal(layer(x[:count]), wanted)
