"""Mean-field inference in a fully-connected CRF (Krähenbühl and Koltun)."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

Kernel = Callable[[NDArray[np.float32]], NDArray[np.float32]]
"""From one label's marginals to the kernel-weighted sum of them at every node."""


def mean_field(
    unary: NDArray[np.float32], kernels: Sequence[Kernel] | Kernel, weight: float, iterations: int
) -> NDArray[np.float32]:
    """Return the (labels, nodes) marginals of equation 9. All nodes are updated at once.

    Each label has a kernel of its own, or, in a Potts model, one kernel takes all the labels.
    """
    marginals = _softmax(-unary)
    for _ in range(iterations):
        if callable(kernels):
            messages = kernels(marginals)
        else:
            messages = np.stack([each(own) for each, own in zip(kernels, marginals, strict=True)])
        marginals = _softmax(np.float32(weight) * messages - unary)
    return marginals


def _softmax(scores: NDArray[np.float32]) -> NDArray[np.float32]:
    """In place."""
    scores -= scores.max(0)
    np.exp(np.maximum(scores, -50, out=scores), out=scores)  # subnormal numbers are slow
    scores /= scores.sum(0)
    return scores
