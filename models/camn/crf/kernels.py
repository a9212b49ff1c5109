"""Equation 9's Gaussian kernel, summed directly over the nodes that the window lets it reach.

By equation 7, two nodes are never less dissimilar than the window alone makes them. The embedding
can break that, and fold distant nodes together, so it is imposed here. It also bounds the reach.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from camn.crf.jit import LANES, compiled, squared_distance

_CUTOFF = 9.0
"""The kernel ends where the window alone has brought it down to exp(-9)."""


class WindowedKernel:
    """One label's messages to the free nodes. Each row is normalised to sum to 1."""

    def __init__(
        self,
        features: NDArray[np.float32],
        nodes: NDArray[np.intp],
        clamped: NDArray[np.bool_],
        sigma_w: float,
        sigma_f: float,
    ) -> None:
        """`features` is (dimensions, nodes) and `nodes` holds rows and columns, free nodes first.

        `clamped` says which of the remaining nodes have this label.
        """
        free, side = len(nodes) - len(clamped), int(nodes.max()) + 1
        falloff = 1 / (2 * sigma_w**2 * 2 * sigma_f**2)
        radius = min(max(math.sqrt(_CUTOFF / falloff), 1.5), 1.5 * side)
        reach = min(int(radius), side)
        numbers = np.full((side + 2 * reach,) * 2, -1, np.int32)
        numbers[tuple(nodes.T + reach)] = np.arange(len(nodes))
        down, right = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
        squares = down**2 + right**2
        within = (squares > 0) & (squares <= radius**2)
        scaled = np.zeros((-(-len(features) // LANES), len(nodes), LANES), np.float32)
        for axis, values in enumerate(features / (sigma_f * 2**0.5)):
            scaled[axis // LANES, :, axis % LANES] = values
        values, columns, starts, self._from_clamped = _rows(
            scaled,
            numbers.ravel(),
            np.ravel_multi_index(tuple(nodes[:free].T + reach), numbers.shape),
            (down * len(numbers) + right)[within],
            (squares[within] * falloff).astype(np.float32),
            clamped,
        )
        self._matrix = sparse.csr_array((values, columns, starts), shape=(free, free))

    def __call__(self, marginals: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.asarray(self._matrix @ marginals + self._from_clamped)


@compiled
def _falloff(exponent: np.float32) -> np.float32:
    """exp(-exponent) up to the cutoff, and 0 beyond. Unlike `exp`, it can be vectorised.

    It is Taylor's series of a sixteenth of the exponent, squared four times: right to 1 in 10^5.
    """
    part, value = np.float32(-1 / 16) * exponent, np.float32(1)
    for order in range(7, 0, -1):
        value = np.float32(1) + value * part * np.float32(1 / order)
    for _ in range(4):
        value *= value
    return value if exponent < _CUTOFF else np.float32(0)


@compiled
def _rows(
    features: NDArray[np.float32],
    numbers: NDArray[np.int32],
    places: NDArray[np.intp],
    steps: NDArray[np.intp],
    floors: NDArray[np.float32],
    clamped: NDArray[np.bool_],
) -> tuple[NDArray[np.float32], NDArray[np.int32], NDArray[np.int32], NDArray[np.float32]]:
    """`numbers` is the node at each place; `floors` is the window's exponent at each step.

    `features` is (parts, nodes, LANES), padded with zeros.
    """
    free, size = len(places), 0
    values = np.empty(free * min(free, len(steps)) + 1, np.float32)
    columns = np.empty(len(values), np.int32)
    starts, from_clamped = np.zeros(free + 1, np.int32), np.zeros(free, np.float32)
    exponents, others = np.empty(len(steps), np.float32), np.empty(len(steps), np.int32)
    squares = np.empty(len(steps), np.float32)
    for row in range(free):
        count, least, total = 0, np.float32(1e30), np.float32(0)
        for step in range(len(steps)):
            node = numbers[np.uint64(places[row] + steps[step])]
            others[np.uint64(count)], exponents[np.uint64(count)] = node, floors[step]
            count += node >= 0
        squares.fill(0)
        for number in range(len(features)):
            part = features[number]
            for each in range(count):
                squares[each] += squared_distance(part, row, others[each])
        for each in range(count):
            exponents[each] = max(exponents[each], squares[each])
            least = min(least, exponents[each])
        for each in range(count):
            exponents[each] = _falloff(exponents[each] - least)
            total += exponents[each]
        for each in range(count):
            value, node = exponents[each], others[each]
            if node < free:
                values[np.uint64(size)], columns[np.uint64(size)] = value, node
                size += value > 0
            else:
                from_clamped[row] += value * clamped[np.uint64(node - free)]
        scale = 1 / max(total, np.float32(1))
        for entry in range(starts[row], size):
            values[entry] *= scale
        from_clamped[row] *= scale
        starts[row + 1] = size
    return values[:size], columns[:size], starts, from_clamped
