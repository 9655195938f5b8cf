import os

import pytest

from tests.mutations import seeds, survey

COUNT = int(os.environ.get("TFLCHEF_MUTATIONS", "1500"))


@pytest.mark.parametrize("kind", ["model", "yaml", "text"])
def test_damaged_input_works_or_raises_chef_error(kind):
    readable = survey([seed for seed in seeds() if seed[0] == kind], COUNT // 3, seed=1)
    assert 0 < readable < COUNT // 3
