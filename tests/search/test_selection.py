import numpy as np
import pytest

from spdjax.search.selection import smallest

VALUES = {
    "tied": lambda rng, shape: rng.integers(0, 3, shape, np.int32),
    "equal": lambda rng, shape: np.zeros(shape, np.int32),
    "large": lambda rng, shape: rng.integers(0, 2**31, shape, np.int32),
    "signed": lambda rng, shape: rng.normal(size=shape).round(1).astype(np.float32),
    "falling": lambda rng, shape: -np.sort(-rng.random(shape, np.float32)),
}


@pytest.mark.parametrize("name", VALUES)
@pytest.mark.parametrize(("width", "k"), [(1, 1), (64, 64), (1000, 7), (5003, 1), (5003, 300)])
def test_the_host_selects_as_a_stable_sort_does(rng, name, width, k):
    values = VALUES[name](rng, (3, width))
    least, places = smallest(values, k)
    np.testing.assert_array_equal(places, np.argsort(values, kind="stable")[:, :k])
    np.testing.assert_array_equal(least, np.sort(values)[:, :k])
