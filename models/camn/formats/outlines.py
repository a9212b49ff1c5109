"""Trace the regions of a label map as polygons that share their borders exactly."""

import numpy as np
import shapely
from numpy.typing import NDArray

from camn.images.runs import Runs

Geometries = NDArray[np.object_]


def trace(runs: Runs, regions: NDArray[np.int32], tolerance: float) -> Geometries:
    """Return a valid shapely Polygon for each region, on the pixels' corners.

    `regions` numbers the runs, joined by their sides. Each border between two regions is simplified
    once, by at most `tolerance` pixels, so the polygons still cover the picture with no overlap.
    """
    inner, frame = _segments(runs)
    arcs = shapely.get_parts(
        shapely.line_merge(shapely.multilinestrings(shapely.linestrings(inner)))
    )
    arcs = np.concatenate([arcs, shapely.linestrings(frame)])
    sides = _regions_beside(arcs, runs, regions)
    count = int(regions.max()) + 1
    while True:
        simple = (
            shapely.get_parts(shapely.simplify(shapely.multilinestrings(arcs), tolerance))
            if tolerance
            else arcs
        )
        faces = shapely.orient_polygons(shapely.get_parts(shapely.polygonize(simple)))
        owners = _owners(faces, simple, sides, runs.shape)
        if not tolerance or np.array_equal(np.sort(owners), np.arange(count)):
            return np.asarray(faces[np.argsort(owners)])
        tolerance = tolerance // 2  # GEOS has let an arc jump over a small region


def _segments(runs: Runs) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the straight borders within the picture, and along its frame, as (n, 2, 2) x and y.

    A segment ends wherever a label on either side changes, so that others meet it only at its ends.
    """
    height, width = runs.shape
    # Between rows: from each run's start in either row to the next, counting the frame as a label.
    points = np.union1d(runs.starts, runs.starts + width)
    y, x = np.divmod(points, width)
    ends = np.append(points[1:], (height + 1) * width) - y * width
    on_frame = (y == 0) | (y == height)
    differs = runs.labels[runs.at(points)] != runs.labels[runs.at(points - width)]
    across = np.column_stack([x, y, ends, y])

    # Between columns: each run's start, and the frame's right side, joined downwards.
    y, x = np.divmod(np.append(runs.starts, np.arange(height) * width), width)
    x[-height:] = width
    y, x = (each[np.lexsort((y, x))] for each in (y, x))
    left, right = (runs.labels[runs.at(y * width + each.clip(0, width - 1))] for each in (x - 1, x))
    continues = (
        (np.diff(x) == 0) & (np.diff(y) == 1) & (left[1:] == left[:-1]) & (right[1:] == right[:-1])
    )
    first, last = np.append(True, ~continues), np.append(~continues, True)
    down = np.column_stack([x[first], y[first], x[last], y[last] + 1])
    at_side = x[first] % width == 0
    inner = np.vstack([across[differs & ~on_frame], down[~at_side]])
    return inner.reshape(-1, 2, 2), np.vstack([across[on_frame], down[at_side]]).reshape(-1, 2, 2)


def _first_steps(lines: Geometries) -> NDArray[np.intp]:
    """Return (2, lines, 2): each line's first two points."""
    points = [shapely.get_coordinates(shapely.get_point(lines, each)) for each in (0, 1)]
    return np.array(points, np.intp)


def _regions_beside(arcs: Geometries, runs: Runs, regions: NDArray[np.int32]) -> NDArray[np.int32]:
    """Return (2, arcs): the region that each arc goes round anticlockwise, and the other one."""
    start, end = _first_steps(arcs)
    step = np.sign(end - start)
    normal = step[:, ::-1] * [-1, 1]
    x, y = np.moveaxis((2 * start + step + [normal, -normal]) // 2, -1, 0)
    return np.asarray(regions[runs.at(y * runs.shape[1] + x)])


def _owners(
    faces: Geometries, arcs: Geometries, sides: NDArray[np.int32], shape: tuple[int, ...]
) -> NDArray[np.int32]:
    """Return each face's region, by finding the first edge of its outline among the arcs'."""
    corners = (shape[0] + 1) * (shape[1] + 1)

    def key(start: NDArray[np.intp], end: NDArray[np.intp]) -> NDArray[np.intp]:
        return np.asarray(start @ [1, shape[1] + 1] * corners + end @ [1, shape[1] + 1])

    points, numbers = shapely.get_coordinates(arcs, return_index=True)
    within = np.flatnonzero(numbers[1:] == numbers[:-1])
    start, end = points[[within, within + 1]].astype(np.intp)
    keys = np.concatenate([key(start, end), key(end, start)])
    order = np.argsort(keys)
    found = np.searchsorted(
        keys, key(*_first_steps(shapely.get_exterior_ring(faces))), sorter=order
    )
    return np.asarray(sides[:, numbers[within]].ravel()[order[found]])
