"""The sketches nearest to a query by weighted Hamming distance, without a look at most of them.

Like sketches are grouped. The bits that a whole group shares give a least distance for it, and
groups are opened from the nearest on. The answer is exactly that of a scan of every sketch.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from camn.crf.jit import compiled, popcount, prefetch

SLACK = 0.007
"""Added to a cost while it is raised, so that a perfect match can lose too."""

_GROUP = 32
"""The most sketches in a group."""
_AHEAD = 4
"""Groups by which the memory is asked before it is needed."""
_SAMPLE = 15
"""The sketches that choose the bit by which a larger one is split. A count fits four bits."""


class Groups(NamedTuple):
    sketches: NDArray[np.uint64]
    """A copy, group after group: gathering them from the index would cost more than a scan."""
    members: NDArray[np.uint32]
    """Their windows."""
    scales: NDArray[np.uint8]
    starts: NDArray[np.int64]
    """Where each group begins in `members`, and then where the last one ends."""
    shared: NDArray[np.uint64]
    """(groups, 2, words): the bits that all members have set, and those that all have clear."""

    @classmethod
    def of(cls, sketches: NDArray[np.uint64], scales: NDArray[np.uint8]) -> Self:
        ordered, members = sketches.copy(), np.arange(len(sketches), dtype=np.uint32)
        starts = np.append(np.flatnonzero(_split(ordered, members)), len(members))
        ones = np.bitwise_and.reduceat(ordered, starts[:-1])
        zeros = ~np.bitwise_or.reduceat(ordered, starts[:-1])
        return cls(ordered, members, scales[members], starts, np.stack([ones, zeros], 1))


def nearest(
    groups: Groups,
    factors: NDArray[np.float64],
    queries: NDArray[np.uint64],
    total: int,
    count: int,
) -> NDArray[np.int64]:
    """Return the `count` nearest as 4 * window + 2 * mirrored + negative, ascending.

    `queries` is (mirrored, 4, words): the bits, then each cell's weight in binary, lowest first.
    `total` is the weights' sum. `factors` raise a distance, by (scale, negative), and are at least
    1. The earlier window wins a tie.
    """
    least = _least_distances(groups.shared, queries, total, factors.min(0))
    order = np.argsort(least, kind="stable")  # a radix sort, on 16 bits
    sketches, members, scales, starts, _ = groups
    found = _open(sketches, members, scales, starts, least, order, factors, queries, total, count)
    return np.sort(np.sort(found)[:count] & 0xFFFFFFFF)


@compiled
def _split(sketches: NDArray[np.uint64], members: NDArray[np.uint32]) -> NDArray[np.bool_]:
    """Reorder both as the leaves of a binary tree. Return where a leaf begins."""
    begins, counts = np.zeros(len(members), np.bool_), np.empty((4, 4), np.uint64)
    pending, one = [(0, len(members))], np.uint64(1)
    while pending:
        start, stop = pending.pop()
        if stop - start <= _GROUP:
            begins[start] = True
            continue
        counts.fill(0)
        for each in range(_SAMPLE):
            sample = start + each * (stop - start) // _SAMPLE
            for word in range(4):
                for phase in range(4):
                    bits = sketches[sample, word] >> np.uint64(phase)
                    counts[word, phase] += bits & np.uint64(0x1111111111111111)
        best, chosen = _SAMPLE + 1, 0
        for step in range(256):  # in a scattered order, so that ties favour no part of the window
            bit = (start + 97 * step) & 255
            ones = int(counts[bit >> 6, bit & 3] >> np.uint64(bit & 60)) & 15
            if abs(2 * ones - _SAMPLE) < best:
                best, chosen = abs(2 * ones - _SAMPLE), bit
                if best == 1:
                    break
        middle, column, shift = start, chosen >> 6, np.uint64(chosen & 63)
        for each in range(start, stop):  # it always swaps: a branch here cannot be predicted
            is_set = int(sketches[each, column] >> shift & one)
            here, there = np.uint64(each), np.uint64(middle)
            members[here], members[there] = members[there], members[here]
            for word in range(4):
                kept = sketches[here, word]
                sketches[here, word], sketches[there, word] = sketches[there, word], kept
            middle += is_set
        if middle == start or middle == stop:  # noqa: SIM109  (the sample was all alike)
            middle = (start + stop) // 2
        pending.append((middle, stop))
        pending.append((start, middle))
    return begins


@compiled
def _weight(bits: np.uint64, queries: NDArray[np.uint64], mirrored: int, word: int) -> int:
    return (
        popcount(bits & queries[mirrored, 1, word])
        + (popcount(bits & queries[mirrored, 2, word]) << 1)
        + (popcount(bits & queries[mirrored, 3, word]) << 2)
    )


@compiled
def _raised(distance: int, factor: float, total: int) -> int:
    slack = SLACK * total
    return min(int((distance + slack) * factor - slack + 0.5), total)


@compiled
def _least_distances(
    shared: NDArray[np.uint64],
    queries: NDArray[np.uint64],
    total: int,
    factors: NDArray[np.float64],
) -> NDArray[np.uint16]:
    """For 2 * group + mirrored. `factors` are the least for a positive and for a negative."""
    least = np.empty(2 * len(shared), np.uint16)
    for group in range(len(shared)):
        for mirrored in range(2):
            differing = agreeing = 0
            for word in range(4):
                ones, zeros = shared[group, 0, word], shared[group, 1, word]
                bits = queries[mirrored, 0, word]
                differing += _weight(ones & ~bits | zeros & bits, queries, mirrored, word)
                agreeing += _weight(ones & bits | zeros & ~bits, queries, mirrored, word)
            least[2 * group + mirrored] = min(
                _raised(differing, factors[0], total), _raised(agreeing, factors[1], total)
            )
    return least


@compiled
def _open(
    sketches: NDArray[np.uint64],
    members: NDArray[np.uint32],
    scales: NDArray[np.uint8],
    starts: NDArray[np.int64],
    least: NDArray[np.uint16],
    order: NDArray[np.intp],
    factors: NDArray[np.float64],
    queries: NDArray[np.uint64],
    total: int,
    count: int,
) -> NDArray[np.int64]:
    """Return a superset of the nearest, each with its distance in the upper 32 bits."""
    found, histogram = np.empty(2 * len(members), np.int64), np.zeros(total + 1, np.int64)
    size, within, bound = 0, 0, total
    for turn, posed in enumerate(order):
        if least[posed] > bound:
            break
        if turn + 2 * _AHEAD < len(order):
            prefetch(starts, order[turn + 2 * _AHEAD] >> 1)
            ahead = order[turn + _AHEAD] >> 1
            prefetch(members, starts[ahead])
            prefetch(scales, starts[ahead])
            for each in range(starts[ahead], starts[ahead + 1], 2):
                prefetch(sketches, 4 * each)
        mirrored = posed & 1
        for each in range(starts[posed >> 1], starts[(posed >> 1) + 1]):
            distance = 0
            for word in range(4):
                differing = sketches[each, word] ^ queries[mirrored, 0, word]
                distance += _weight(differing, queries, mirrored, word)
            negative, distance = int(2 * distance > total), min(distance, total - distance)
            if distance > bound:
                continue
            distance = _raised(distance, factors[scales[each], negative], total)
            if distance <= bound:
                window = np.int64(members[each])
                found[size] = distance << 32 | 4 * window + 2 * mirrored + negative
                size, within = size + 1, within + 1
                histogram[distance] += 1
                while within - histogram[bound] >= count:
                    within, bound = within - histogram[bound], bound - 1
    return found[:size]
