"""Mean-field inference in a fully-connected CRF (Krähenbühl and Koltun)."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from camn.system.cancellation import stop_if_cancelled

Kernel = Callable[[NDArray[np.float32]], NDArray[np.float32]]
"""Maps float32 marginals to messages of the same shape: their kernel-weighted sum at every node."""


def mean_field(
    unary: NDArray[np.float32], kernels: Sequence[Kernel] | Kernel, weight: float, iterations: int
) -> NDArray[np.float32]:
    """Return (labels, nodes) float32 marginals in [0, 1], by parallel updates of all nodes.

    The energy is equation 9 of Campbell, Subr and Kautz, and `unary` is (labels, nodes) float32
    costs. `kernels` is either one kernel for each label, which takes (nodes,), or a single Potts
    kernel, which takes (labels, nodes).
    """
    marginals = softmax(-unary)
    for _ in range(iterations):
        stop_if_cancelled()
        if callable(kernels):
            messages = kernels(marginals)
        else:
            messages = np.stack([each(own) for each, own in zip(kernels, marginals, strict=True)])
        marginals = softmax(np.float32(weight) * messages - unary)
    return marginals


def softmax(scores: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the softmax over axis 0, computed in place."""
    scores -= scores.max(0)
    np.exp(np.maximum(scores, -50, out=scores), out=scores)  # subnormal numbers are slow
    scores /= scores.sum(0)
    return scores
