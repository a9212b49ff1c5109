"""One piece of a hole with its surroundings: what a single CRF sees."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

UNKNOWN = -1
RIM = 6
"""Known pixels this near to the piece are nodes of the CRF, and its landmarks."""
MAX_LABELS = 16
"""Of the labels that touch a piece, the commonest that compete for it."""

_TOUCHING = 2


@dataclass(frozen=True, eq=False)
class Window:
    labels: NDArray[np.int32]
    """Square. `UNKNOWN` in any hole, at ignored labels and beyond the picture."""
    free: NDArray[np.bool_]
    """The pixels to label."""
    distance: NDArray[np.float32]
    """From the nearest free pixel, less the gap to the nearest known one."""
    candidates: NDArray[np.int32]
    """The labels that touch the piece, in ascending order."""
    zoom: int
    """The side of one of these pixels, in the picture's."""

    @classmethod
    def of(cls, labels: NDArray[np.int32], free: NDArray[np.bool_], zoom: int = 1) -> Self:
        """`labels` must have a known pixel."""
        known = labels != UNKNOWN
        distance = ndimage.distance_transform_edt(~free).astype(np.float32)
        distance = np.maximum(distance - distance[known].min() + 1, 0)
        # A label also touches across a strip of unknown pixels, such as an unlabelled outline.
        beside_unknown = ndimage.maximum_filter(~known, 3) & (distance <= 2 * RIM)
        touching = labels[known & (beside_unknown | (distance <= _TOUCHING))]
        found, counts = np.unique(touching, return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:MAX_LABELS]
        return cls(labels, free, distance, np.sort(found[commonest]), zoom)

    @cached_property
    def known(self) -> NDArray[np.bool_]:
        return np.asarray(self.labels != UNKNOWN)

    @cached_property
    def rim(self) -> NDArray[np.bool_]:
        return self.known & (self.distance <= RIM)
