"""Rasterise polygons with the same result as pycocotools."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float64]
"""(points, 2) x and y in px, from the top left corner of the top left pixel."""

_STEPS = 5
"""Vertices are rounded to this many steps a pixel."""
_MAX_COORDINATE = 1e8


class Area(NamedTuple):
    """Some pixels of a picture, as a mask of their bounding box."""

    top: int
    left: int
    inside: NDArray[np.bool_]

    @property
    def box(self) -> tuple[slice, slice]:
        """The rows and columns of the picture that `inside` covers."""
        height, width = self.inside.shape
        return slice(self.top, self.top + height), slice(self.left, self.left + width)


def crop(mask: NDArray[np.bool_]) -> Area:
    """Return the true pixels of a picture's (height, width) mask."""
    rows, cols = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
    if not rows.size:
        return Area(0, 0, np.zeros((0, 0), bool))
    return Area(rows[0], cols[0], mask[rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1].copy())


def fill(polygons: Sequence[Points], size: tuple[int, int]) -> Area:
    """Return the union of polygons, each by the even-odd rule, within a (width, height) picture."""
    crossings = [each for each in (_crossings(p, *size) for p in polygons) if each[0].size]
    if not crossings:
        return crop(np.zeros((0, 0), bool))
    all_rows, all_cols = map(np.concatenate, zip(*crossings, strict=True))
    top, left = all_rows.min(), all_cols.min()
    union = np.zeros((all_rows.max() - top, all_cols.max() - left + 1), bool)
    for rows, cols in crossings:
        toggles = np.zeros((np.ptp(rows) + 1, np.ptp(cols) + 1), bool)
        np.logical_xor.at(toggles, (rows - rows.min(), cols - cols.min()), True)
        part = Area(rows.min() - top, cols.min() - left, np.logical_xor.accumulate(toggles)[:-1])
        union[part.box] |= part.inside
    return Area(top, left, union)


def rectangle(left: float, top: float, right: float, bottom: float) -> Points:
    """Return a rectangle's corners."""
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)], np.float64)


def _crossings(
    points: Points, width: int, height: int
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the first pixel below each place where an edge crosses the middle of a column."""
    starts = np.trunc(_STEPS * points.clip(-_MAX_COORDINATE, _MAX_COORDINATE) + 0.5)
    ends = np.roll(starts, -1, axis=0)
    first = np.ceil((np.minimum(starts, ends)[:, 0] - 2) / _STEPS).clip(0, width)
    last = np.floor((np.maximum(starts, ends)[:, 0] - 3) / _STEPS).clip(-1, width - 1)
    counts = (last - first + 1).clip(0).astype(np.intp)
    edge = np.repeat(np.arange(len(counts)), counts)
    cols = first[edge] + np.arange(len(edge)) - (np.cumsum(counts) - counts)[edge]

    # An edge is traced a step at a time along its longer axis, from its lower end on that axis.
    # The middle of a column lies between its steps 2 and 3.
    delta = (ends - starts)[edge]
    steep = abs(delta[:, 1]) > abs(delta[:, 0])
    backwards = np.where(steep, delta[:, 1], delta[:, 0]) < 0
    x, y = np.where(backwards[:, None], ends[edge], starts[edge]).T
    slope = delta[:, 1] / delta[:, 0]
    before = _STEPS * cols + 2 - x
    shallow_y = np.trunc(y + np.minimum(slope * before, slope * (before + 1)) + 0.5)
    steps = (before + 0.5) * delta[:, 1] / delta[:, 0]
    steep_y = y + np.where(slope > 0, np.ceil(steps) - 1, np.floor(steps))
    rows = np.ceil((np.where(steep, steep_y, shallow_y) - 2) / _STEPS).clip(0, height)
    return rows.astype(np.intp), cols.astype(np.intp)
