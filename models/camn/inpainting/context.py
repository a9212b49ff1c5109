"""The density of each label in a hole, conditioned on the hole's whole rim.

The training windows that match the rim give a mean and a covariance. The density is the mean of
that Gaussian, given the cells around the hole. So where the matches miss the rim, the correction
follows the ways in which they differ among themselves, and fades smoothly where they do not.
"""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import linalg, ndimage

from camn.crf.jit import compiled
from camn.inpainting.window import Window
from camn.shapes.cache import Lookups
from camn.shapes.index import GRID, SCALE_STEP, ShapeIndex
from camn.shapes.matching import MATCH, Query, best_matches, cells_of

_FADE = 2.5
"""Cells from the hole over which a cell's say in the matching falls by 1/e."""
_OBSERVED = 5.0
"""Cells from the hole within which the Gaussian is conditioned."""
_MAX_OBSERVED = 448
_THIN, _THIN_RATIO = 8, 9
"""A piece this shallow, in pixels and against its window, needs only a quick search."""
_TEMPERATURE = 0.3
"""A match that costs this share more than the best one counts 1/e as much."""
_SMOOTH_VARIANCE, _SMOOTH_LENGTH, _NOISE = 0.1, 4.0, 0.015
_APART = np.hypot(*np.mgrid[1 - GRID : GRID, 1 - GRID : GRID]) * 3**0.5 / _SMOOTH_LENGTH
_SMOOTH = (_SMOOTH_VARIANCE * (1 + _APART) * np.exp(-_APART)).astype(np.float32)
"""Matérn 3/2, by two cells' offset. It bends the mean as a thin plate would."""
_SEAM = 1.5
"""Pixels over which what the grid cannot resolve is carried from the rim into the hole."""


def rim_density(window: Window, lookups: Lookups, ground: int | None) -> NDArray[np.float32]:
    """Return (candidates, free pixels) probabilities. `ground` is a shape's background label."""
    known, side = window.known, len(window.labels)
    coverage = _resize(known, GRID)
    distance = _resize(window.distance, GRID) * (GRID / side)
    usable = coverage > coverage.max() / 2
    distance -= max(0, distance[usable].min() - 1)
    weights = usable * coverage * np.exp(-distance / _FADE)
    weights = _bytes(weights / weights.max())
    observed = np.flatnonzero(usable & (distance <= _OBSERVED))
    observed = observed[np.argsort(distance.flat[observed], kind="stable")[:_MAX_OBSERVED]]
    noise = _NOISE / coverage.flat[observed] ** 4
    depth = ndimage.distance_transform_cdt(~known)[window.free].max()
    thin = bool(depth <= _THIN and side >= _THIN_RATIO * depth)
    scale = round(math.log(window.zoom * side / GRID, SCALE_STEP))

    labels = window.candidates.tolist()
    if len(labels) == 2:  # one density gives the other
        labels.remove(ground if ground in labels else labels[0])
    shapes = [window.labels == label for label in labels]
    queries = [_resize(shape, GRID) / np.maximum(coverage, 1e-6) for shape in shapes]
    all_matches = _look_up(
        [Query(_bytes(each), weights, scale, ground is not None, thin) for each in queries], lookups
    )
    nearness = ndimage.gaussian_filter(known, _SEAM, output=np.float32) + 0.1
    densities = []
    for shape, query, matches in zip(shapes, queries, all_matches, strict=True):
        cells = _condition(lookups.index, matches, observed, query.flat[observed], noise)
        field = _resize(cells, side, Image.Resampling.BICUBIC)
        missed = ndimage.gaussian_filter((shape - field.clip(0, 1)) * known, _SEAM)
        densities.append((field + missed / nearness)[window.free])
    if len(labels) == 1:
        densities.insert(int(labels[0] == window.candidates[0]), 1 - densities[0])
    found = np.stack(densities).clip(1e-3, 1)
    return np.asarray(found / found.sum(0), np.float32)


def _look_up(queries: list[Query], lookups: Lookups) -> list[NDArray[np.void]]:
    def search(query: Query) -> bytes:
        return best_matches(lookups.index, query).tobytes()

    jobs = [(query.digest(), partial(search, query)) for query in queries]
    found = lookups.fetch("rim1", dict(jobs))
    return [np.frombuffer(found[name], MATCH) for name, _ in jobs]


def _condition(
    index: ShapeIndex,
    matches: NDArray[np.void],
    observed: NDArray[np.intp],
    values: NDArray[np.floating],
    noise: NDArray[np.floating],
) -> NDArray[np.float32]:
    """Return the (GRID, GRID) mean, given that the `observed` cells have these `values`."""
    cells, costs = cells_of(index, matches).reshape(len(matches), -1), matches["cost"]
    shares = np.exp((costs[0] - costs) / (_TEMPERATURE * costs[0] + 0.002))
    shares /= shares.sum()
    mean = shares @ cells
    roots, rows, cols = np.sqrt(shares + 1e-12), *np.divmod(observed, GRID)
    seen = cells.take(observed, 1)
    seen -= mean[observed]
    seen *= roots[:, None]
    smooth = _smooth_among(_SMOOTH, rows, cols)
    smooth[np.diag_indices_from(smooth)] += noise
    # Transposed, both are in LAPACK's order, so nothing is copied. One triangle is computed.
    covariance = linalg.blas.ssyrk(1, seen.T, 1, smooth.T, overwrite_c=True)
    factor = linalg.cho_factor(covariance, overwrite_a=True, check_finite=False)
    pull = linalg.cho_solve(factor, values - mean[observed], check_finite=False).astype(np.float32)
    votes = (seen @ pull) * roots
    like_matches = (mean * (1 - votes.sum()) + votes @ cells).reshape(GRID, GRID)
    return np.asarray(like_matches + _smooth_sum(_SMOOTH, rows, cols, pull))


@compiled
def _smooth_among(
    by_offset: NDArray[np.float32], rows: NDArray[np.intp], cols: NDArray[np.intp]
) -> NDArray[np.float32]:
    among = np.empty((len(rows), len(rows)), np.float32)
    flat, places = by_offset.ravel(), rows * len(by_offset) + cols
    for one in range(len(rows)):
        origin = len(flat) // 2 - places[one]
        for other in range(len(rows)):
            among[one, other] = flat[np.uint64(origin + places[other])]
    return among


@compiled
def _smooth_sum(
    by_offset: NDArray[np.float32],
    rows: NDArray[np.intp],
    cols: NDArray[np.intp],
    weights: NDArray[np.float32],
) -> NDArray[np.float32]:
    """Each cell's covariances with these cells, weighted and summed."""
    total = np.zeros((GRID, GRID), np.float32)
    for each in range(len(rows)):
        for y in range(GRID):
            line = by_offset[GRID - 1 + y - rows[each], GRID - 1 - cols[each] :]
            for x in range(GRID):
                total[y, x] += weights[each] * line[x]
    return total


def _resize(
    values: NDArray[np.generic], side: int, how: Image.Resampling = Image.Resampling.BILINEAR
) -> NDArray[np.float32]:
    return np.asarray(Image.fromarray(values.astype(np.float32)).resize((side, side), how))


def _bytes(shares: NDArray[np.floating]) -> NDArray[np.uint8]:
    return np.asarray(np.rint(255 * shares.clip(0, 1)), np.uint8)
