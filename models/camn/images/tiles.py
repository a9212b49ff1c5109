"""Cut a grid into overlapping tiles, and blend what is computed on them."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from camn.system.cancellation import stop_if_cancelled

Tile = tuple[slice, slice]
"""A range of rows and a range of columns."""

Extractor = Callable[[NDArray[np.float32]], Sequence[NDArray[np.float32]]]
"""Maps (1, 3, height, width) normalised pixels to (1, channels, rows, cols) feature maps."""


def cut(rows: int, cols: int, side: int, overlap: int, multiple: int = 1) -> list[Tile]:
    """Return the fewest tiles of one shape, at most `side` a side, that cover a grid, row by row.

    Neighbours share at least `overlap`. A tile is as small as that allows, rounded up to
    `multiple`, so that a network sees few shapes.
    """
    down, across = (_spans(length, side, overlap, multiple) for length in (rows, cols))
    return list(itertools.product(down, across))


def weights_of(tile: Tile, rows: int, cols: int) -> NDArray[np.float32]:
    """Return a tile's positive blending weights, which fall linearly towards its inner edges."""
    return np.outer(_ramp(tile[0], rows), _ramp(tile[1], cols))


def blend_features(
    extract: Extractor, pixels: NDArray[np.float32], tiles: Sequence[Tile], patch_size: int
) -> Sequence[NDArray[np.float32]]:
    """Return the feature maps of all of `pixels`, as the weighted mean of those of its tiles."""
    if len(tiles) <= 1:
        return extract(pixels)
    rows, cols = (side // patch_size for side in pixels.shape[2:])
    total = np.zeros((rows, cols), np.float32)
    for tile in tiles:
        total[tile] += weights_of(tile, rows, cols)
    merged: list[NDArray[np.float32]] = []
    for tile in tiles:
        stop_if_cancelled()
        down, across = (slice(patch_size * each.start, patch_size * each.stop) for each in tile)
        maps = extract(np.ascontiguousarray(pixels[..., down, across]))
        merged = merged or [np.zeros((*each.shape[:2], rows, cols), np.float32) for each in maps]
        share = weights_of(tile, rows, cols) / total[tile]
        for whole, part in zip(merged, maps, strict=True):
            whole[..., *tile] += share * part
    return merged


def _spans(length: int, side: int, overlap: int, multiple: int) -> list[slice]:
    if length <= side:
        return [slice(0, length)]
    count = math.ceil((length - overlap) / (side - overlap))
    needed = overlap + (length - overlap) / count
    side = min(side, multiple * math.ceil(needed / multiple))
    starts = (number * (length - side) // (count - 1) for number in range(count))
    return [slice(start, start + side) for start in starts]


def _ramp(span: slice, length: int) -> NDArray[np.float32]:
    rising = np.arange(0.5, span.stop - span.start)
    ramp = np.full_like(rising, len(rising) / 2)
    if span.start > 0:
        ramp = np.minimum(ramp, rising)
    if span.stop < length:
        ramp = np.minimum(ramp, rising[::-1])
    return ramp.astype(np.float32)
