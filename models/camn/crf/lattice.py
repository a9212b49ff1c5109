"""Gaussian filtering in linear time, on the permutohedral lattice (Adams, Baek and Davis, 2010).

Each point's value is spread over the corners of its simplex, blurred along the lattice's axes,
and read back from those corners.
"""

import numpy as np
from numpy.typing import NDArray

from camn.crf.jit import LANES, add_scaled, compiled
from camn.system.cancellation import stop_if_cancelled

_POINTS_A_STEP = 2**12
_BLOCK = 128
"""Points that the filter turns from planes to rows at once."""
_MULTIPLIERS = np.random.default_rng(0).integers(0, 2**64, 32, np.uint64) | np.uint64(1)
"""A corner's key is the sum of its coordinates times these, modulo 2^64. That is linear, so a
neighbour's key is a constant away. Among a million corners, two share a key once in 10^7 times."""


class Lattice:
    """The kernel exp(-|f_i - f_j|^2 / 2), approximately, normalised symmetrically.

    `features` is (dimensions, points), already divided by the standard deviations. A point counts
    as its own neighbour.
    """

    def __init__(self, features: NDArray[np.float32]) -> None:
        dimensions, points = features.shape
        multipliers = _MULTIPLIERS[: dimensions + 1]
        steps = np.uint64(dimensions + 1) * multipliers - multipliers.sum()
        self._corners = np.empty((points, dimensions + 1), np.uint32)
        self._weights = np.empty((points, dimensions + 1), np.float32)
        # Corner 0 stands for every corner that no point touches, and always holds 0.
        keys, table, count = np.zeros(1, np.uint64), np.zeros(0, np.uint32), 1
        elevation = _elevation(dimensions)
        for start in range(0, points, _POINTS_A_STEP):
            stop_if_cancelled()
            part = slice(start, start + _POINTS_A_STEP)
            most = count + self._corners[part].size
            if len(keys) < most:
                keys = np.pad(keys, (0, (1 << most.bit_length()) - len(keys)))
                table = _table_of(keys, count)
            elevated = np.ascontiguousarray(elevation @ features[:, part], np.float32)
            count = _enclose(
                elevated,
                multipliers,
                steps,
                keys,
                table,
                count,
                self._corners[part],
                self._weights[part],
            )
        self._neighbours = _neighbours(keys, table, count, steps)
        self._weights *= self(np.ones((1, points), np.float32)).T ** -0.5

    def __call__(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        """Filter each row of (channels, points) values."""
        values = np.ascontiguousarray(values, np.float32)
        result = np.empty_like(values)
        for start in range(0, len(values), LANES):
            stop_if_cancelled()
            part = slice(start, start + LANES)
            _filter(values[part], self._corners, self._weights, self._neighbours, result[part])
        return result


def _elevation(dimensions: int) -> NDArray[np.float32]:
    """An orthogonal basis of the plane whose coordinates sum to 0, scaled for a variance of 1."""
    basis = np.triu(np.ones((dimensions + 1, dimensions)))
    numbers = np.arange(1, dimensions + 1)
    basis[numbers, numbers - 1] = -numbers
    scales = (dimensions + 1) * np.sqrt(2 / 3 / (numbers * (numbers + 1)))
    return np.asarray(basis * scales, np.float32)


@compiled
def _slot(keys: NDArray[np.uint64], table: NDArray[np.uint32], key: np.uint64) -> np.uint64:
    """The key's place in the open-addressed table of corner numbers, or the free one for it."""
    mask = np.uint64(len(table) - 1)
    slot = (key >> np.uint64(32)) & mask
    while table[slot] and keys[table[slot]] != key:
        slot = (slot + np.uint64(1)) & mask
    return slot


@compiled
def _table_of(keys: NDArray[np.uint64], count: int) -> NDArray[np.uint32]:
    table = np.zeros(2 * len(keys), np.uint32)
    for corner in range(1, count):
        table[_slot(keys, table, keys[corner])] = corner
    return table


@compiled
def _simplices(
    elevated: NDArray[np.float32], multipliers: NDArray[np.uint64]
) -> tuple[NDArray[np.float32], NDArray[np.uint32], NDArray[np.uint64]]:
    """For (axes, points): the offsets from the first corner, their ranks, and that corner's key.

    The points are innermost, so that every loop is vectorised.
    """
    size, points = elevated.shape
    offsets, ranks = np.empty_like(elevated), np.empty((size, points), np.int32)
    excess, origins = np.zeros(points, np.int32), np.zeros(points, np.uint64)
    for axis in range(size):  # the nearest multiples of `size`, which may be off the plane
        step, inverse = np.uint64(size) * multipliers[axis], np.float32(1 / size)
        for point in range(points):
            scaled = elevated[axis, point] * inverse
            nearest = np.floor(scaled + np.float32(0.5))
            offsets[axis, point] = scaled - nearest
            excess[point] += np.int32(nearest)
            origins[point] += np.uint64(np.int64(np.int32(nearest))) * step
    for axis in range(size):  # from the largest offset down
        own, rank = offsets[axis], ranks[axis]
        for point in range(points):
            rank[point] = excess[point]
        for other in range(size):
            theirs, wins_ties = offsets[other], other < axis
            for point in range(points):
                tie = wins_ties & (theirs[point] == own[point])
                rank[point] += (theirs[point] > own[point]) | tie
    for axis in range(size):  # turned, to get back on the plane
        step = np.uint64(size) * multipliers[axis]
        for point in range(points):
            turn = (ranks[axis, point] < 0) - (ranks[axis, point] >= size)
            origins[point] += np.uint64(turn) * step
            ranks[axis, point] += turn * size
            offsets[axis, point] -= np.float32(turn)
    return offsets, ranks.view(np.uint32), origins


@compiled
def _enclose(
    elevated: NDArray[np.float32],
    multipliers: NDArray[np.uint64],
    steps: NDArray[np.uint64],
    keys: NDArray[np.uint64],
    table: NDArray[np.uint32],
    count: int,
    corners: NDArray[np.uint32],
    weights: NDArray[np.float32],
) -> int:
    """Find each point's simplex and barycentric weights. Return the new number of corners."""
    size, points = elevated.shape
    offsets, ranks, origins = _simplices(elevated, multipliers)
    gaps, axes = np.empty(size, np.float32), np.empty(size, np.intp)
    for point in range(points):
        key = origins[point]
        for axis in range(size):
            axes[ranks[axis, point]], gaps[ranks[axis, point]] = axis, offsets[axis, point]
        for step in range(size):
            if step:
                key -= steps[axes[size - step]]
                weights[point, step] = gaps[size - step - 1] - gaps[size - step]
            else:
                weights[point, 0] = 1 + gaps[size - 1] - gaps[0]
            slot = _slot(keys, table, key)
            if not table[slot]:
                keys[count], table[slot] = key, count
                count += 1
            corners[point, step] = table[slot]
    return count


@compiled
def _neighbours(
    keys: NDArray[np.uint64], table: NDArray[np.uint32], count: int, steps: NDArray[np.uint64]
) -> NDArray[np.uint32]:
    """(axes, corners, 2): the corner after and the corner before."""
    found = np.zeros((len(steps), count, 2), np.uint32)
    for axis in range(len(steps)):
        for corner in range(1, count):
            after = table[_slot(keys, table, keys[corner] + steps[axis])]
            if after:
                found[axis, corner, 0], found[axis, after, 1] = after, corner
    return found


@compiled
def _filter(
    values: NDArray[np.float32],
    corners: NDArray[np.uint32],
    weights: NDArray[np.float32],
    neighbours: NDArray[np.uint32],
    result: NDArray[np.float32],
) -> None:
    """Filter up to LANES channels, which also bounds the memory."""
    held = np.zeros((neighbours.shape[1], LANES), np.float32)
    blurred, block = np.empty_like(held), np.zeros((_BLOCK, LANES), np.float32)
    for start in range(0, len(corners), _BLOCK):
        count = min(_BLOCK, len(corners) - start)
        for lane in range(len(values)):
            line = values[lane, start:]
            for point in range(count):
                block[point, lane] = line[point]
        near, shares = corners[start:], weights[start:]
        for point in range(count):
            for step in range(corners.shape[1]):
                add_scaled(held, near[point, step], block, point, shares[point, step])
    for axis in range(len(neighbours)):
        blurred.fill(0)
        for each in range(len(held)):
            add_scaled(blurred, each, held, each, 1)
            add_scaled(blurred, each, held, neighbours[axis, each, 0], 0.5)
            add_scaled(blurred, each, held, neighbours[axis, each, 1], 0.5)
        held, blurred = blurred, held
    for start in range(0, len(corners), _BLOCK):
        count = min(_BLOCK, len(corners) - start)
        near, shares = corners[start:], weights[start:]
        block.fill(0)
        for step in range(corners.shape[1]):
            for point in range(count):
                add_scaled(block, point, held, near[point, step], shares[point, step])
        for lane in range(len(values)):
            line = result[lane, start:]
            for point in range(count):
                line[point] = block[point, lane]
