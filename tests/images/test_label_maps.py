import numpy as np
import pytest
from PIL import Image

from camn.images.label_maps import resized_ids


@pytest.mark.parametrize("size", [(1, 1), (7, 5), (30, 20), (45, 10), (10, 50), (4000, 31)])
@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
def test_ids_are_resized_as_pillow_does(size, dtype):
    ids = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (20, 30), dtype)
    expected = Image.fromarray(ids).resize(size, Image.Resampling.NEAREST)
    np.testing.assert_array_equal(resized_ids(ids, size), np.asarray(expected), strict=True)
