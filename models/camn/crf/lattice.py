"""Gaussian filtering in linear time, on the permutohedral lattice (Adams, Baek and Davis, 2010).

Each point's value is spread over the corners of its simplex, blurred along the lattice's axes,
and read back from those corners.
"""

import numpy as np
from numpy.typing import NDArray

from camn.cancellation import stop_if_cancelled
from camn.crf.compiling import compiled

_LANES = 8
"""Channels filtered at once. It fills a vector register, and bounds the memory."""
_POINTS_A_STEP = 2**14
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
                keys = np.resize(keys, 1 << most.bit_length())
                table = _table_of(keys, count)
            elevated = np.ascontiguousarray(features[:, part].T @ elevation.T, np.float32)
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
        for start in range(0, len(values), _LANES):
            stop_if_cancelled()
            part = slice(start, start + _LANES)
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
    size = elevated.shape[1]
    offsets, gaps = np.empty(size, np.float32), np.empty(size, np.float32)
    axes, inverse = np.empty(size, np.intp), np.float32(1 / size)
    for point in range(len(elevated)):
        key, excess = np.uint64(0), 0
        for axis in range(size):  # the nearest multiples of `size`, which may be off the plane
            scaled = elevated[point, axis] * inverse
            nearest = np.floor(scaled + np.float32(0.5))
            offsets[axis] = scaled - nearest
            excess += int(nearest)
            key += np.uint64(int(nearest) * size) * multipliers[axis]
        for axis in range(size):  # ranks from the largest offset down, turned to get back on it
            rank = excess
            for other in range(size):
                rank += (offsets[other] > offsets[axis]) | (
                    (offsets[other] == offsets[axis]) & (other < axis)
                )
            turn = (rank < 0) - (rank >= size)
            key += np.uint64(turn * size) * multipliers[axis]
            axes[rank + turn * size], gaps[rank + turn * size] = axis, offsets[axis] - turn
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
    held = np.zeros((neighbours.shape[1], _LANES), np.float32)
    blurred, own = np.empty_like(held), np.zeros(_LANES, np.float32)
    for point in range(len(corners)):
        for lane in range(len(values)):
            own[lane] = values[lane, point]
        for step in range(corners.shape[1]):
            corner, weight = corners[point, step], weights[point, step]
            for lane in range(_LANES):
                held[corner, lane] += weight * own[lane]
    for axis in range(len(neighbours)):
        for each in range(len(held)):
            after, before = neighbours[axis, each, 0], neighbours[axis, each, 1]
            for lane in range(_LANES):
                sides = held[after, lane] + held[before, lane]
                blurred[each, lane] = held[each, lane] + np.float32(0.5) * sides
        held, blurred = blurred, held
    for point in range(len(corners)):
        own[:] = 0
        for step in range(corners.shape[1]):
            corner, weight = corners[point, step], weights[point, step]
            for lane in range(_LANES):
                own[lane] += weight * held[corner, lane]
        for lane in range(len(values)):
            result[lane, point] = own[lane]
