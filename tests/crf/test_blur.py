import numpy as np
import pytest

from camn.crf.blur import Blur
from tests.crf.test_lattice import exact


@pytest.mark.parametrize("shape", [(1, 1), (2, 30), (23, 17)])
@pytest.mark.parametrize("deviation", [0.05, 1, 3.5])
def test_it_adds_the_exact_kernel_s_messages(shape, deviation):
    places = np.indices(shape).reshape(2, -1)
    values = np.random.default_rng(0).random((3, places.shape[1]), np.float32)
    total = np.ones_like(values)
    Blur(shape, deviation).add_to(total, values, 2)
    np.testing.assert_allclose(total, 1 + 2 * exact(places / deviation, values), atol=0.005)
