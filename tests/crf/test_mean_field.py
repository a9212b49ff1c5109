import itertools
import math

import numpy as np
import pytest

from camn.crf.kernels import WindowedKernel
from camn.crf.mean_field import mean_field


def brute_force(features, nodes, clamped, unary, sigma_w, sigma_f, weight, iterations):
    """Equation 9 over every pair of nodes, one at a time, with the documented departures."""
    labels, free = unary.shape
    q = np.concatenate([np.exp(-unary) / np.exp(-unary).sum(0), np.eye(labels)[:, clamped]], 1)
    for _ in range(iterations):
        scores = -unary.astype(float)
        for label, i in itertools.product(range(labels), range(free)):
            total = message = 0
            for j in set(range(len(nodes))) - {i}:
                embedded = math.dist(features[label][:, i], features[label][:, j]) ** 2
                window = math.dist(nodes[i], nodes[j]) ** 2 / (2 * sigma_w**2)
                kernel = math.exp(-max(embedded, window) / (2 * sigma_f**2))
                total, message = total + kernel, message + kernel * q[label, j]
            scores[label, i] += weight * message / total
        q[:, :free] = np.exp(scores) / np.exp(scores).sum(0)
    return q[:, :free]


@pytest.mark.parametrize(("sigma_w", "sigma_f"), [(13, 0.1), (7, 0.1), (50, 1)])
def test_mean_field_equals_a_brute_force_version(sigma_w, sigma_f):
    random = np.random.default_rng(0)
    nodes, free = random.permutation(np.argwhere(np.ones((9, 8)))), 30
    clamped = random.integers(3, size=len(nodes) - free)
    features = random.normal(0, sigma_f / 2, (3, 4, len(nodes))).astype(np.float32)
    unary = random.random((3, free), np.float32)
    kernels = [WindowedKernel(features[k], nodes, clamped == k, sigma_w, sigma_f) for k in range(3)]
    expected = brute_force(features, nodes, clamped, unary, sigma_w, sigma_f, 6, 5)
    np.testing.assert_allclose(mean_field(unary, kernels, 6, 5), expected, atol=2e-3)
    assert np.abs(expected - mean_field(unary, kernels, 0, 5)).max() > 0.1


def test_a_node_with_none_in_reach_keeps_its_unary():
    nodes = np.array([(0, 0), (40, 40)])
    kernel = WindowedKernel(np.zeros((2, 2), np.float32), nodes, np.array([True]), 2, 0.1)
    assert kernel(np.array([0.5], np.float32)) == [0]
