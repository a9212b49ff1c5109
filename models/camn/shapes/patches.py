"""Section 4.1: a label's density around a landmark, from the training patches like its own."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from camn.shapes.cache import Lookups
from camn.shapes.index import PATCH_BITS, REACH, ShapeIndex

_ALL_BITS = 511
_STEPS = np.arange(3)
_ENOUGH = 32
"""Training patches. The Hamming radius grows until it takes in this many."""


def patch_keys(
    shape: NDArray[np.bool_], known: NDArray[np.bool_], points: NDArray[np.intp]
) -> list[int]:
    """Name the 3x3 patch at each (row, column): 9 bits for what is known, then 9 for the shape."""
    bits = np.zeros(np.add(known.shape, 2), np.int64)
    bits[1:-1, 1:-1] = known * (shape + 512)
    patches = bits[points[:, 0, None, None] + _STEPS[:, None], points[:, 1, None, None] + _STEPS]
    return list((patches * PATCH_BITS).sum((1, 2)).tolist())


def patch_densities(keys: set[int], lookups: Lookups) -> dict[int, NDArray[np.uint8]]:
    """Return the mean training shape around each patch: 2 * REACH + 1 px a side, 0 to 255."""
    jobs = {f"{key:05x}": partial(_density, lookups.index, key) for key in sorted(keys)}
    return {
        int(name, 16): np.frombuffer(value, np.uint8).reshape(2 * REACH + 1, -1)
        for name, value in lookups.fetch("patch1", jobs).items()
    }


def _density(index: ShapeIndex, key: int) -> bytes:
    distances = np.bitwise_count((np.arange(512) ^ key & _ALL_BITS) & key >> 9)
    counts = index.arrays.patch_counts
    within = np.cumsum(np.bincount(distances, counts))
    radius = np.searchsorted(within, min(_ENOUGH, within[-1]))
    near = np.flatnonzero((distances <= radius) & (counts > 0))
    mean = np.einsum("c,cyx->yx", counts[near] / counts[near].sum(), index.arrays.patch_means[near])
    return bytes(mean.round().astype(np.uint8))
