"""Equation 9's Gaussian kernel, computed exactly between a piece of a hole and all its nodes."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from camn.crf.compiling import compiled

_CUTOFF = 10.0
"""Entries below exp(-10) of their row's largest are left out."""


class ExactKernel:
    """One label's messages to the free nodes. Each row is normalised to sum to 1."""

    def __init__(self, features: NDArray[np.float32], sigma: float, clamped: NDArray[np.bool_]):
        """`features` is (dimensions, nodes), free nodes first. `clamped` says which of the
        remaining nodes have this label."""
        free = features.shape[1] - len(clamped)
        scaled = np.ascontiguousarray(features / (sigma * 2**0.5), np.float32)
        values, columns, starts, self._from_clamped = _rows(scaled, clamped)
        self._matrix = sparse.csr_array((values, columns, starts), shape=(free, free))

    def __call__(self, marginals: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.asarray(self._matrix @ marginals + self._from_clamped)


@compiled
def _rows(
    features: NDArray[np.float32], clamped: NDArray[np.bool_]
) -> tuple[NDArray[np.float32], NDArray[np.int32], NDArray[np.int32], NDArray[np.float32]]:
    nodes = features.shape[1]
    free = nodes - len(clamped)
    values, columns = np.empty(free * free, np.float32), np.empty(free * free, np.int32)
    starts, from_clamped = np.zeros(free + 1, np.int32), np.zeros(free, np.float32)
    squares, size = np.empty(nodes, np.float32), 0
    for row in range(free):
        squares[:] = 0
        for feature in features:
            own = feature[row]
            for node in range(nodes):
                squares[node] += (feature[node] - own) * (feature[node] - own)
        squares[row] = 1e30  # the sum is over j != i
        least = np.uint32(2**31)
        for bits in squares.view(np.uint32):  # ordered as the floats are, and vectorised
            least = min(least, bits)
        nearest = np.array([least], np.uint32).view(np.float32)[0]
        total = 0.0
        for node in range(nodes):
            if squares[node] - nearest < _CUTOFF:
                value = np.exp(nearest - squares[node])
                total += value
                if node < free:
                    values[size], columns[size] = value, node
                    size += 1
                elif clamped[node - free]:
                    from_clamped[row] += value
        for entry in range(starts[row], size):
            values[entry] /= total
        from_clamped[row] /= total
        starts[row + 1] = size
    return values[:size].copy(), columns[:size].copy(), starts, from_clamped
