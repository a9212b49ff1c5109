import numpy as np
import pytest

from camn.training.feature_cache import FeatureCache
from camn.training.views import make_view
from tests import tiny

PREPROCESSING = tiny.SPEC.preprocessing(96)


def test_training_and_serving_feed_the_same_pixels(dataset, home, segmenter):
    cache = FeatureCache(home, tiny.SPEC, tiny.SPEC.preprocessing(tiny.RECIPE.size), "cpu")
    sample = dataset.split("train")[1]
    cached = cache.load([cache.ensure(dataset, sample, 0)]).pixels
    served = segmenter.manifest.preprocessing(dataset.read(sample)[0].image)
    np.testing.assert_array_equal(cached, served)


@pytest.mark.parametrize("view", range(4))
def test_labels_move_with_the_pixels(view):
    pixels, labels = make_view(*tiny.scene(3, 120, 80), PREPROCESSING, view, seed=5)
    by_color = np.array([2, 1, 0])[pixels.argmax(2)]
    assert (by_color == labels).mean() > 0.98
    ball_is_right = np.nonzero(labels == 2)[1].mean() > labels.shape[1] / 2
    assert ball_is_right == (view % 2 == 1)
