"""Where a GeoTIFF lies on its map."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tifffile import TiffPage

_USER_DEFINED = 32767
_RASTER_TYPE, _MODEL_TYPE, _GEOGRAPHIC, _PROJECTED = 1025, 1024, 2048, 3072
_PIXEL_IS_POINT = 2


class Place(NamedTuple):
    """A picture's georeferencing."""

    transform: tuple[float, ...] = ()
    """The two rows of the affine map from (x, y, 1) in pixels. Empty if there is no such map."""
    epsg: int | None = None
    """The code of the coordinate reference system, if it has one."""

    def to_map(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """Convert (n, 2) pixel coordinates."""
        matrix = np.reshape(self.transform, (2, 3))
        return np.asarray(points @ matrix[:, :2].T + matrix[:, 2])

    def to_pixels(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """Convert (n, 2) map coordinates."""
        matrix = np.reshape(self.transform, (2, 3))
        return np.asarray(np.linalg.solve(matrix[:, :2], (points - matrix[:, 2]).T).T)


def place_of(page: TiffPage) -> Place | None:
    """Return a page's place, or None if it has no GeoTIFF tags for one."""
    scale, tie, matrix = (page.tags.valueof(code) for code in (33550, 33922, 34264))
    if tie is None and matrix is None:
        return None
    with suppress(TypeError, ValueError, IndexError):  # damaged tags leave the pixels usable
        entries = np.reshape(page.tags.valueof(34735, ()), (-1, 4))[1:].tolist()
        keys = {key: value for key, stored_in, _, value in entries if not stored_in}
        if matrix is not None:
            (a, b, _, c), (d, e, _, f) = np.reshape(matrix, (4, 4))[:2]
        else:  # more than one tie point is a set of control points, and raises
            col, row, _, x, y, _ = np.ravel(tie)
            a, b, c, d, e, f = scale[0], 0, x - col * scale[0], 0, -scale[1], y + row * scale[1]
        if keys.get(_RASTER_TYPE) == _PIXEL_IS_POINT:
            c, f = c - (a + b) / 2, f - (d + e) / 2
        code = keys.get(_GEOGRAPHIC if keys.get(_MODEL_TYPE) == 2 else _PROJECTED, 0)
        transform = tuple(map(float, (a, b, c, d, e, f)))
        upright = page.tags.valueof("Orientation", 1) == 1
        if upright and all(math.isfinite(2**16 * each) for each in transform) and a * e != b * d:
            return Place(transform, code if 0 < code < _USER_DEFINED else None)
    return Place()
