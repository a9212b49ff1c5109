"""Find the training windows whose cells agree with those around a hole.

A search of 16x16 bits by Hamming distance makes a shortlist, which is then aligned and ranked on
the full grid. Every window also stands for its mirror image and for its negative. A negative, or a
window of another scale, costs more than its mismatch alone, but is never ruled out.
"""

import hashlib
import threading
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from camn.crf.jit import compiled, prefetch
from camn.shapes.hamming import SLACK, Groups, nearest
from camn.shapes.index import ANY_SCALE, GRID, ShapeIndex

MAX_SHIFT = 1
"""Cells that a shortlisted window may move. The atlas is padded for it."""

MATCH = np.dtype(
    [("start", "<i4"), ("row", "<i4"), ("mirrored", "?"), ("negative", "?"), ("cost", "<f4")]
)
"""`cost` is the weighted mean difference from the query, 0 to 1, and then raised."""

_THOROUGH = None, 2048, 384
_QUICK = 100_000, 256, 128
"""Windows scanned, shortlisted and returned."""
_PADDED = GRID + 2 * MAX_SHIFT
_WEIGHT_BITS = 3
_NEGATIVE, _A_STEP_OFF, _MAX_STEPS_OFF = 1.0, 0.25, 4
"""The shares by which a cost rises for a negative, and for each step of scale beyond the first."""

_groups: WeakKeyDictionary[ShapeIndex, tuple[threading.Lock, dict[int | None, Groups]]]
_groups = WeakKeyDictionary()


def sketch(bits: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """Pack (..., 16, 16) bits as (..., 4) words."""
    return np.packbits(bits.reshape(*bits.shape[:-2], 256), -1).view("<u8")


class Query(NamedTuple):
    cells: NDArray[np.uint8]
    """(GRID, GRID) coverage, 0 to 255."""
    weights: NDArray[np.uint8]
    """(GRID, GRID), 0 to 255."""
    scale: int
    """As in the index's `scales`."""
    is_figure: bool
    """Whether the cells are known to be a shape, and not its ground."""
    quick: bool
    """Whether to search only the first windows, which are a random sample."""

    def digest(self) -> str:
        data = self.cells.tobytes() + self.weights.tobytes() + repr(self[2:]).encode()
        return hashlib.sha256(data).hexdigest()[:32]


def best_matches(index: ShapeIndex, query: Query) -> NDArray[np.void]:
    """Return the best `MATCH`es in order."""
    cells, weights, arrays = query.cells, query.weights, index.arrays
    scanned, shortlist, count = _QUICK if query.quick else _THOROUGH
    steps_off = np.clip(np.abs(np.arange(256) - query.scale) - 1, 0, _MAX_STEPS_OFF)
    steps_off[ANY_SCALE] = 0
    factors = 1 + _A_STEP_OFF * steps_off[:, None] + [0, _NEGATIVE * query.is_figure]
    mass = _halve(weights)
    bits = _halve(weights * cells.astype(np.float32)) > 127.5 * mass
    levels = np.rint(mass / mass.max() * (2**_WEIGHT_BITS - 1)).astype(np.uint8)
    layers = np.stack([bits, *((levels >> bit) & 1 > 0 for bit in range(_WEIGHT_BITS))])
    sketches = sketch(np.stack([layers, layers[..., ::-1]]))
    total, groups = int(levels.sum()), _groups_of(index, scanned)
    found = nearest(groups, factors, sketches, total, shortlist)

    windows, mirrored, negative = arrays.windows[found >> 2], found >> 1 & 1, found & 1
    posed = _padded(cells, ~cells, cells[:, ::-1], ~cells[:, ::-1])
    starts, sums = _align(
        arrays.atlas, windows, found & 3, posed, _padded(weights, weights[:, ::-1])
    )
    costs = sums / (255 * weights.sum(dtype=np.int64)) + SLACK
    costs = costs * factors[arrays.scales[found >> 2], negative] - SLACK

    _, distinct = np.unique(starts * 4 + (found & 3), return_index=True)
    best = distinct[np.argsort(costs[distinct], kind="stable")[:count]]
    matches = np.empty(len(best), MATCH)
    matches["start"], matches["row"] = starts[best], windows[best, 1]
    matches["mirrored"], matches["negative"] = mirrored[best], negative[best]
    matches["cost"] = costs[best]
    return matches


def cells_of(index: ShapeIndex, matches: NDArray[np.void]) -> NDArray[np.float32]:
    """Return the matches as (matches, GRID, GRID) coverage, 0 to 1, turned to face the query."""
    steps = np.arange(GRID)
    rows = matches["start"][:, None] + matches["row"][:, None] * steps
    cells = np.lib.stride_tricks.sliding_window_view(index.arrays.atlas, GRID)[rows]
    cells[matches["mirrored"]] = cells[matches["mirrored"], :, ::-1]
    cells[matches["negative"]] ^= 255
    return np.asarray(cells * np.float32(1 / 255))


def _halve(cells: NDArray[np.uint8 | np.float32]) -> NDArray[np.float32]:
    return np.asarray(cells.reshape(GRID // 2, 2, GRID // 2, 2).sum((1, 3), np.float32))


def _groups_of(index: ShapeIndex, first: int | None) -> Groups:
    """They are made on an index's first look-up, and go when it does."""
    lock, made = _groups.setdefault(index, (threading.Lock(), {}))
    with lock:
        if first not in made:
            made[first] = Groups.of(index.arrays.sketches[:first], index.arrays.scales)
        return made[first]


@compiled
def _align(
    atlas: NDArray[np.uint8],
    windows: NDArray[np.int32],
    poses: NDArray[np.int64],
    queries: NDArray[np.uint8],
    weights: NDArray[np.uint8],
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return each window's start at its best shift, and the weighted difference there.

    `queries` and `weights` have rows of _PADDED cells, so that a shift is one long loop.
    """
    starts, costs = np.empty(len(windows), np.int64), np.empty(len(windows), np.int64)
    around = np.zeros((_PADDED + 1) * _PADDED, np.uint8)
    for each in range(len(windows)):
        query, weight = queries[poses[each]].ravel(), weights[poses[each] >> 1].ravel()
        row, costs[each] = windows[each, 1], 2**62
        corner, coming = windows[each, 0] - MAX_SHIFT * (row + 1), min(each + 2, len(windows) - 1)
        for y in range(_PADDED):
            ahead = windows[coming, 0] + (y - MAX_SHIFT) * windows[coming, 1]
            prefetch(atlas, ahead - MAX_SHIFT)
            prefetch(atlas, ahead + GRID)
            for x in range(_PADDED):
                around[np.uint64(y * _PADDED + x)] = atlas[np.uint64(corner + y * row + x)]
        for down in range(2 * MAX_SHIFT + 1):
            for right in range(2 * MAX_SHIFT + 1):
                cells, cost = around[down * _PADDED + right :], np.int32(0)
                for cell in range(GRID * _PADDED):
                    gap = np.uint8(max(cells[cell], query[cell]) - min(cells[cell], query[cell]))
                    cost = np.int32(cost + np.int32(gap) * np.int32(weight[cell]))
                if cost < costs[each]:
                    starts[each], costs[each] = corner + down * row + right, cost
    return starts, costs


def _padded(*grids: NDArray[np.uint8]) -> NDArray[np.uint8]:
    wide = np.zeros((len(grids), GRID, _PADDED), np.uint8)
    wide[..., :GRID] = grids
    return wide
