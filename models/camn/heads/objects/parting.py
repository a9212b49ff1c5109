"""Separate objects by following flows: pixels whose paths end together are one object.

The idea is Cellpose's (Stringer et al., 2021). Here the flows point straight at the centre.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from camn.images.label_maps import UNLABELLED, resized_ids
from camn.images.runs import Runs
from camn.images.specks import largest_nearby
from camn.system.cancellation import stop_if_cancelled

_STEP = 1.4
"""In pixels: the shortest step that leaves a pixel in any direction, with room to spare."""
_DOUBLINGS = 7
_SLIVER_SHARE = 0.12
"""A part under this share of a neighbouring part of its class is a piece of that one."""
_MAX_ROUNDS = 4
_LARGE_AREA = 1500
"""In the decoder's pixels."""
_LEAST_PARTING = 0.4
"""Between two objects, the flows on the two sides of the border differ by at least this much."""


class Rules(NamedTuple):
    """What is an object. Each array has an entry for each class."""

    is_parted: NDArray[np.bool_]
    """Whether the class is split by its flows. If not, its connected regions stay whole."""
    min_area: NDArray[np.float32]
    """In the decoder's pixels. A smaller object takes its largest neighbour's class."""

    @classmethod
    def none(cls, classes: int) -> Self:
        """Return the rules that change nothing."""
        return cls(np.zeros(classes, bool), np.zeros(classes, np.float32))


@dataclass(frozen=True, eq=False)
class FlowParting:
    """A `Parting`, from flows at the decoder's scale that span the picture."""

    flows: NDArray[np.float32]
    """(2, rows, cols): down and to the right."""
    rules: Rules

    @cached_property
    def classes(self) -> list[int]:
        """The classes that are split into objects."""
        return list(map(int, np.flatnonzero(self.rules.is_parted)))

    def part(self, labels: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
        """See `Parting.part`."""
        height, width = labels.shape
        _, rows, cols = self.flows.shape
        is_parted = np.isin(range(256), self.classes)
        basins = _basins(self.flows, is_parted[resized_ids(labels, (cols, rows))])
        basins = resized_ids(basins, (width, height))
        runs = Runs.of(labels, basins)
        parts = np.where(is_parted[runs.labels], basins.take(runs.starts), 0)
        del basins
        runs = runs.relabelled(256 * parts + runs.labels)  # a key is 256 * part + class
        for _ in range(_MAX_ROUNDS):
            stop_if_cancelled()
            tidied = self._tidied(runs)
            if np.array_equal(tidied, runs.labels):
                break
            runs = runs.relabelled(tidied)
        parts, ids = np.divmod(runs.labels, 256)
        return runs.drawn(ids.astype(np.uint8)), runs.drawn(parts)

    def _tidied(self, runs: Runs) -> NDArray[np.int32]:
        """Return each run's key, after slivers and specks have joined a larger neighbour."""
        region_of_run, areas = runs.regions(corners=False)
        keys = np.empty(len(areas), np.int32)
        keys[region_of_run] = runs.labels
        ids = keys % 256
        pairs = region_of_run[runs.neighbours()]
        pairs = pairs[:, (ids[pairs] != UNLABELLED).all(0)]
        min_areas = np.pad(self.rules.min_area, (0, 256)) * areas.sum() / self.flows[0].size
        is_small = areas < min_areas[ids]

        same_class = pairs[:, (ids[pairs[0]] == ids[pairs[1]]) & (pairs[0] != pairs[1])]
        targets = np.arange(len(areas))
        kin = largest_nearby(same_class, areas)
        is_sliver = is_small | (areas < _SLIVER_SHARE * areas[kin])
        targets[is_sliver] = kin[is_sliver]
        is_alone = np.bincount(targets, minlength=len(areas)) == 1  # it neither joins nor gains
        is_speck = is_small & is_alone
        other_class = pairs[:, ids[pairs[0]] != ids[pairs[1]]]
        targets[is_speck] = largest_nearby(other_class, areas)[is_speck]
        while (targets != targets[targets]).any():  # a target may have a target too
            targets = targets[targets]
        return np.asarray(keys[targets][region_of_run])


def _basins(flows: NDArray[np.float32], inside: NDArray[np.bool_]) -> NDArray[np.int32]:
    """Number each (rows, cols) pixel by where its path ends. Others take the nearest one's."""
    from scipy import ndimage  # slow to import

    rows, cols = inside.shape
    steps = _STEP * flows / (np.sqrt(np.sum(flows**2, 0)) + 1e-6)
    y, x = np.indices((rows, cols), np.int32) + np.rint(steps).astype(np.int32)
    following = (y.clip(0, rows - 1) * cols + x.clip(0, cols - 1)).ravel()
    here = np.arange(following.size, dtype=np.int32)
    following = np.where(inside.ravel()[following], following, here)  # no path leaves an object
    for _ in range(_DOUBLINGS):
        following = following[following]
    ends = following.reshape(rows, cols)[inside]
    is_end = np.zeros((rows, cols), bool)
    is_end.flat[ends] = True
    centres, _ = ndimage.label(is_end, np.ones((3, 3)))
    basins = np.zeros((rows, cols), np.int32)
    basins[inside] = centres.flat[ends]
    basins = _rejoined(basins, flows)
    # At the picture's own size, an object reaches a little beyond its pixels here.
    return np.where(inside, basins, ndimage.maximum_filter(basins, 3))


def _rejoined(basins: NDArray[np.int32], flows: NDArray[np.float32]) -> NDArray[np.int32]:
    """Join neighbouring basins that are large together, unless the flows part at their border.

    The decoder cannot see a large object whole, and may give it several centres.
    """
    from scipy.sparse import coo_array, csgraph  # slow to import

    count = int(basins.max()) + 1
    keys, parting = [], []
    for grid, flow in ((basins, flows[0]), (basins.T, flows[1].T)):
        before, after = grid[:-1], grid[1:]
        y, x = np.nonzero((before != after) & (before > 0) & (after > 0))
        low, high = np.sort([before[y, x], after[y, x]], 0).astype(np.int64)
        keys.append(low * count + high)
        below, above = (y + 2).clip(max=len(grid) - 1), (y - 1).clip(0)
        parting.append(flow[below, x] - flow[above, x])
    borders, border_of = np.unique(np.concatenate(keys), return_inverse=True)
    means = np.bincount(border_of, np.concatenate(parting)) / np.bincount(border_of)
    pairs = np.array(np.divmod(borders, count))
    is_large = np.bincount(basins.ravel())[pairs].sum(0) > _LARGE_AREA
    pairs = pairs[:, is_large & (means < _LEAST_PARTING)]
    links = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (count, count))
    return np.asarray(csgraph.connected_components(links, directed=False)[1][basins])
