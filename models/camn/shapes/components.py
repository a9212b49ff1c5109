"""The connected regions of a label map, for all of its labels at once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


def number_regions(labels: NDArray[Any]) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
    """Return each pixel's region, numbered from 0, and each region's area in pixels.

    `labels` is (height, width). Equal pixels belong together if they share a side or a corner.
    """
    starts = np.ones(labels.shape, bool)
    starts[:, 1:] = labels[:, 1:] != labels[:, :-1]
    runs = np.cumsum(starts, dtype=np.int32).reshape(labels.shape)
    runs -= 1
    links = []
    for above, below in (
        (np.s_[:-1], np.s_[1:]),
        (np.s_[:-1, 1:], np.s_[1:, :-1]),
        (np.s_[:-1, :-1], np.s_[1:, 1:]),
    ):
        linked = (labels[above] == labels[below]) & (starts[above] | starts[below])
        links.append(np.stack([runs[above][linked], runs[below][linked]]))
    pairs = np.hstack(links)
    count = int(runs[-1, -1]) + 1
    graph = sparse.coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape=(count, count))
    _, regions = sparse.csgraph.connected_components(graph, directed=False)
    lengths = np.diff(np.flatnonzero(starts), append=labels.size)
    areas = np.bincount(regions, lengths).astype(np.intp)
    return regions.repeat(lengths).reshape(labels.shape), areas
