import numpy as np
import pytest
from skimage import measure

from camn.images.runs import number_regions


@pytest.mark.parametrize("seed", range(30))
def test_the_regions_are_scikit_image_s(seed):
    random = np.random.default_rng(seed)
    labels = random.integers(random.integers(1, 6), size=random.choice([1, 2, 9, 40], 2))
    numbers, areas = number_regions(labels)
    expected = measure.label(labels, background=-1, connectivity=2)
    assert len(set(zip(numbers.flat, expected.flat, strict=True))) == len(areas) == expected.max()
    np.testing.assert_array_equal(areas, np.bincount(numbers.ravel()))
