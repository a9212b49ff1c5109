"""A label map as runs along its rows, and its connected regions, for all labels at once."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from camn.system.cancellation import stop_if_cancelled


@dataclass(frozen=True, eq=False)
class Runs:
    """Stretches of one label within a row. A map has far fewer of them than pixels."""

    shape: tuple[int, ...]
    starts: NDArray[np.intp]
    """Flat indices, ascending."""
    labels: NDArray[Any]

    @classmethod
    def of(cls, labels: NDArray[Any]) -> Self:
        """Encode a (height, width) map."""
        first = np.ones(labels.shape, bool)
        np.not_equal(labels[:, 1:], labels[:, :-1], out=first[:, 1:])
        starts = np.flatnonzero(first)
        return cls(labels.shape, starts, labels.take(starts))

    @property
    def lengths(self) -> NDArray[np.intp]:
        """Each run's number of pixels."""
        return np.diff(self.starts, append=self.shape[0] * self.shape[1])

    def at(self, pixels: NDArray[np.intp]) -> NDArray[np.intp]:
        """Return the runs that hold these flat indices."""
        return np.searchsorted(self.starts, pixels, "right") - 1

    def drawn(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return the (height, width) map in which each run has its entry of `values`."""
        return values.repeat(self.lengths).reshape(self.shape)

    def regions(self, corners: bool) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
        """Return each run's region, numbered from 0, and each region's area in pixels.

        Equal pixels belong together if they share a side or, with `corners`, a corner.
        """
        links = []
        for shift in (-1, 0, 1) if corners else (0,):
            pairs = self._above_and_below(shift)
            links.append(pairs[:, self.labels[pairs[0]] == self.labels[pairs[1]]])
        pairs = np.hstack(links)
        graph = sparse.coo_array((np.ones(pairs.shape[1], bool), pairs), (len(self.starts),) * 2)
        _, regions = sparse.csgraph.connected_components(graph, directed=False)
        return regions, np.bincount(regions, self.lengths).astype(np.intp)

    def without_small(self, min_area: int) -> Self:
        """Merge each region under `min_area` pixels into its largest neighbour, until none is left.

        Regions join by their sides only.
        """
        runs = self
        while min_area > 1:
            stop_if_cancelled()
            regions, areas = runs.regions(corners=False)
            if len(areas) == 1 or areas.min() >= min_area:
                break
            later = np.flatnonzero(runs.starts % runs.shape[1])
            pairs = regions[np.hstack([runs._above_and_below(0), [later - 1, later]])]
            by_area = np.argsort(areas, kind="stable")
            largest = np.argsort(by_area)  # for each region, the best rank around it
            ranks = largest.copy()
            for one, other in (pairs, pairs[::-1]):
                np.maximum.at(largest, one, ranks[other])
            targets = np.where(areas < min_area, by_area[largest], np.arange(len(areas)))
            while (targets != targets[targets]).any():
                targets = targets[targets]
            of_region = np.empty(len(areas), runs.labels.dtype)
            of_region[regions] = runs.labels
            labels = of_region[targets][regions]
            kept = (runs.starts % runs.shape[1] == 0) | (labels != np.roll(labels, 1))
            runs = replace(runs, starts=runs.starts[kept], labels=labels[kept])
        return runs

    def _above_and_below(self, shift: int) -> NDArray[np.intp]:
        """Return (2, pairs) runs that hold a pixel and the one below it, `shift` to the right."""
        height, width = self.shape
        pixels = np.concatenate([self.starts, self.starts - width - shift])
        cols = pixels % width + shift
        pixels = pixels[
            (pixels >= 0) & (pixels < (height - 1) * width) & (cols >= 0) & (cols < width)
        ]
        return np.stack([self.at(pixels), self.at(pixels + width + shift)])


def number_regions(labels: NDArray[Any]) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
    """Return each pixel's region and each region's area. Pixels also join by their corners."""
    runs = Runs.of(labels)
    regions, areas = runs.regions(corners=True)
    return runs.drawn(regions), areas
