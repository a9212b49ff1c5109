"""Find the training windows whose cells agree with those around a hole.

A scan of 16x16 bits by Hamming distance makes a shortlist, which is then aligned and ranked on the
full grid. Every window also stands for its mirror image and for its negative. A negative, or a
window of another scale, costs more than its mismatch alone, but is never ruled out.
"""

import hashlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from camn.crf.compiling import compiled, popcount
from camn.crf.index import ANY_SCALE, GRID, ShapeIndex

MAX_SHIFT = 1
"""Cells that a shortlisted window may move. The atlas is padded for it."""

MATCH = np.dtype(
    [("start", "<i4"), ("row", "<i4"), ("mirrored", "?"), ("negative", "?"), ("cost", "<f4")]
)
"""`cost` is the weighted mean difference from the query, 0 to 1, and then raised."""

_THOROUGH = None, 2048, 384
_QUICK = 100_000, 256, 128
"""Windows scanned, shortlisted and returned."""
_WEIGHT_BITS = 3
_NEGATIVE, _A_STEP_OFF, _MAX_STEPS_OFF = 1.0, 0.25, 4
"""The shares by which a cost rises for a negative, and for each step of scale beyond the first."""
_SLACK = 0.007
"""Added to a cost while it is raised, so that a perfect match can lose too."""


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
    total = int(levels.sum())
    found = _scan(arrays.sketches[:scanned], arrays.scales, factors, sketches, total, shortlist)

    windows, mirrored, negative = arrays.windows[found >> 2], found >> 1 & 1, found & 1
    posed = np.stack([cells, ~cells, cells[:, ::-1], ~cells[:, ::-1]])
    starts, sums = _align(
        arrays.atlas, windows, found & 3, posed, np.stack([weights, weights[:, ::-1]])
    )
    costs = sums / (255 * weights.sum(dtype=np.int64)) + _SLACK
    costs = costs * factors[arrays.scales[found >> 2], negative] - _SLACK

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


@compiled
def _scan(
    sketches: NDArray[np.uint64],
    scales: NDArray[np.uint8],
    factors: NDArray[np.float64],
    queries: NDArray[np.uint64],
    total: int,
    count: int,
) -> NDArray[np.int64]:
    """Return the `count` nearest as 4 * window + 2 * mirrored + negative.

    `queries` is (mirrored, 4, words): the bits, then each cell's weight in binary, lowest first.
    `factors` raise a distance, by (scale, negative).
    """
    found, distances = np.empty(4 * count, np.int64), np.empty(4 * count, np.int64)
    size, bound, heavy, slack = 0, total + 1, 0, _SLACK * total
    for word in range(4):
        heavy += popcount(queries[0, 3, word]) << 2
    for window in range(len(sketches)):
        for mirrored in range(2):
            distance = 0
            for word in range(4):
                differing = sketches[window, word] ^ queries[mirrored, 0, word]
                distance += popcount(differing & queries[mirrored, 3, word]) << 2
            if min(distance, heavy - distance) >= bound:  # the heaviest cells alone rule it out
                continue
            for word in range(4):
                differing = sketches[window, word] ^ queries[mirrored, 0, word]
                distance += popcount(differing & queries[mirrored, 1, word])
                distance += popcount(differing & queries[mirrored, 2, word]) << 1
            negative = int(2 * distance > total)
            raised = (min(distance, total - distance) + slack) * factors[scales[window], negative]
            distance = min(int(raised - slack + 0.5), total)
            if distance < bound:
                found[size], distances[size] = 4 * window + 2 * mirrored + negative, distance
                size += 1
                if size == len(found):
                    size, bound = count, _keep_nearest(found, distances, size, total, count)
    if size > count:
        _keep_nearest(found, distances, size, total, count)
    return found[: min(size, count)]


@compiled
def _keep_nearest(
    found: NDArray[np.int64], distances: NDArray[np.int64], size: int, total: int, count: int
) -> int:
    """Move the `count` nearest to the front, the earlier on a tie. Return the last's distance."""
    histogram = np.zeros(total + 1, np.int64)
    for each in range(size):
        histogram[distances[each]] += 1
    bound, ties = 0, count
    while histogram[bound] < ties:
        ties -= histogram[bound]
        bound += 1
    kept = 0
    for each in range(size):
        if distances[each] < bound or (distances[each] == bound and ties > 0):
            ties -= distances[each] == bound
            found[kept], distances[kept] = found[each], distances[each]
            kept += 1
    return bound


@compiled
def _align(
    atlas: NDArray[np.uint8],
    windows: NDArray[np.int32],
    poses: NDArray[np.int64],
    queries: NDArray[np.uint8],
    weights: NDArray[np.uint8],
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return each window's start at its best shift, and the weighted difference there."""
    starts, costs = np.empty(len(windows), np.int64), np.empty(len(windows), np.int64)
    for each in range(len(windows)):
        query, weight = queries[poses[each]].ravel(), weights[poses[each] >> 1].ravel()
        row, costs[each] = windows[each, 1], 2**62
        for down in range(-MAX_SHIFT, MAX_SHIFT + 1):
            for right in range(-MAX_SHIFT, MAX_SHIFT + 1):
                start = windows[each, 0] + down * row + right
                cost = np.int32(0)
                for y in range(GRID):
                    line = np.uint64(start + y * row)
                    for x in range(GRID):
                        cell = np.uint64(y * GRID + x)
                        gap = np.int16(np.int16(atlas[line + np.uint64(x)]) - np.int16(query[cell]))
                        cost = np.int32(
                            cost + np.int32(np.int16(abs(gap))) * np.int32(weight[cell])
                        )
                if cost < costs[each]:
                    starts[each], costs[each] = start, cost
    return starts, costs
