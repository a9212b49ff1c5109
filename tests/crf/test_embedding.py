import numpy as np
import pytest
from scipy.spatial.distance import cdist

from camn.crf.embedding import landmark_mds


def embed(points, dimensions, landmarks=20):
    chosen = np.arange(landmarks) * 3
    squares = cdist(points[chosen], points, "sqeuclidean").astype(np.float32)
    return landmark_mds(squares, chosen, dimensions).T


@pytest.mark.parametrize("dimensions", [3, 10, "auto"])
def test_points_in_a_3d_subspace_keep_all_their_distances(dimensions):
    random = np.random.default_rng(0)
    basis = np.linalg.qr(random.normal(size=(7, 3)))[0].T
    points = random.normal(size=(200, 3)) @ basis
    features = embed(points, dimensions)
    assert features.shape == (200, 3)
    np.testing.assert_allclose(cdist(features, features), cdist(points, points), atol=1e-3)


def test_auto_and_a_low_number_keep_the_longest_axes():
    points = np.random.default_rng(0).normal(size=(200, 3)) * [0.1, 10, 8]
    for dimensions in ("auto", 2):
        features, flat = embed(points, dimensions), points[:, 1:]
        assert features.shape == (200, 2)
        np.testing.assert_allclose(cdist(features, features), cdist(flat, flat), atol=0.1)


def test_landmarks_in_one_place_give_no_dimension():
    assert embed(np.zeros((100, 2)), "auto").shape == (100, 0)
