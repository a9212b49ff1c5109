"""Where the hole is: a mask or a box."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from camn.errors import InputError
from camn.images.decoding import MAX_MEGAPIXELS
from camn.images.pictures import PictureSource
from camn.images.rasters import read_raster

MAX_HOLE_MEGAPIXELS = 16.0

_JPEG_NOISE = 16


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @classmethod
    def parse(cls, box: str | Sequence[int]) -> Self:
        try:
            found = cls(*map(int, box.split(",") if isinstance(box, str) else box))
        except (TypeError, ValueError):
            found = None
        if found is None or min(found) < 0 or 0 in found[2:]:
            raise InputError(
                f"The box is {box!r}. Expected x,y,width,height: four whole numbers, none "
                "negative, and a width and a height of at least 1.",
                "invalid_box",
            )
        return found

    def area_in(self, size: tuple[int, int]) -> int:
        return max(0, min(self.width, size[0] - self.x)) * max(
            0, min(self.height, size[1] - self.y)
        )

    def mask(self, size: tuple[int, int]) -> NDArray[np.bool_]:
        """The part of the box that lies in a picture of this width and height."""
        if self.x >= size[0] or self.y >= size[1]:
            raise InputError(
                f"The box starts at x={self.x}, y={self.y}, outside the {size[0]}x{size[1]} "
                "picture. Expected x,y,width,height from the top left.",
                "outside_picture",
            )
        hole = np.zeros(size[::-1], bool)
        hole[self.y : self.y + self.height, self.x : self.x + self.width] = True
        return hole


def read_hole_mask(
    source: PictureSource, max_megapixels: float = MAX_MEGAPIXELS
) -> NDArray[np.bool_]:
    """Return the hole: the opaque part of a mask that has a clear part, else the bright part.

    The threshold is halfway between the mask's own extremes.
    """
    raster = read_raster(source, max_megapixels, "The mask")
    if raster.pixels.dtype == np.bool_:
        return raster.pixels
    colors, alpha = raster.channels()
    if alpha is not None and alpha.min() <= alpha.max() // 2:
        return _upper_part(alpha)
    if colors.shape[2] == 3:
        brightness = colors[..., 0].astype(np.uint16) + colors[..., 1] + colors[..., 2]
    else:
        brightness = colors[..., 0]
    if raster.palette is not None and _goes_by_ids(raster.pixels, raster.palette):
        return _upper_part(raster.pixels)
    if raster.lossy and brightness.max() < _JPEG_NOISE * colors.shape[2]:
        return np.zeros(brightness.shape, bool)
    return _upper_part(brightness)


def _goes_by_ids(ids: NDArray[np.uint8], palette: NDArray[np.uint8]) -> bool:
    """Whether a palette's colours say nothing: they are equal, or are class colours for 0 and 1."""
    used = np.flatnonzero(Image.fromarray(ids).histogram())
    colors = palette[used, :3]
    if len(used) > 1 and (colors == colors[0]).all():
        return True
    return bool(used.tolist() == [0, 1] and colors.any(1).all() and np.ptp(colors, axis=1).any())


def _upper_part(values: NDArray[Any]) -> NDArray[np.bool_]:
    low, high = float(values.min()), float(values.max())
    if not np.isfinite(high - low):
        raise InputError(
            "The mask has NaN or infinite values. Expected 1 in the hole and 0 elsewhere.",
            "invalid_mask",
        )
    if high - low <= high / 4:  # one tone
        return np.full(values.shape, high > 0)
    middle = (low + high) / 2
    return np.asarray(values > (middle if values.dtype.kind == "f" else int(middle // 1)))
