"""Repair one label map: fill its void, and remove its small regions."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from camn.errors import InputError
from camn.images.rasters import Raster
from camn.images.regions import find_regions, is_colour_coded
from camn.images.runs import number_regions
from camn.inpainting.inputs import void_in
from camn.inpainting.model import Crf
from camn.inpainting.options import DEFAULTS
from camn.shapes.cache import Lookups
from camn.shapes.geometry import fill_from_nearest

_ROUNDS = 8
_SOFT_EDGE_LEVELS = 32
"""A black and white mask with a soft edge has at least this many greys."""


class Changes(NamedTuple):
    """What cleaning did to one label map."""

    filled_pixels: int = 0
    """The pixels that had the void value."""
    removed_regions: int = 0
    removed_pixels: int = 0
    """The other pixels that got a new label."""


def cleaned(
    raster: Raster,
    value: int | str | None,
    min_area: int,
    photo: NDArray[np.uint8] | None,
    lookups: Lookups,
) -> tuple[Raster, Changes]:
    """Return the map with no pixel of `value`, and no region under `min_area` pixels.

    The void goes first, because a band can cut a large region into small ones.
    """
    void = np.zeros(raster.pixels.shape[:2], bool) if value is None else void_in(raster, value)
    if void.all():
        raise InputError(f"Every pixel has the value {value}, so nothing can fill it.", "all_hole")
    is_shape = value is None and (raster.lossy or is_black_and_white(raster))
    regions = find_regions(raster, ~void, "auto" if is_shape else "labels")
    ids = regions.ids.copy()
    crf = Crf(DEFAULTS["context"], lookups)

    def fill(hole: NDArray[np.bool_]) -> None:
        crop, canvas = crf.fill(ids, hole, [], photo, limited=False)
        ids[crop] = canvas.labels

    if void.any():
        fill(void)
    removed = 0
    for attempt in range(_ROUNDS if min_area > 1 else 0):
        small, count = _small_regions(ids, min_area)
        if not count:
            break
        if attempt:  # the model has put a label back, from a region close by
            ids = fill_from_nearest(ids, small)
        else:
            removed = count
            fill(small)
    changed = void | (ids != regions.ids)
    pixels = regions.raster.pixels.copy()
    pixels[changed] = regions.values[ids[changed]]
    filled = int(np.count_nonzero(void))
    changes = Changes(filled, removed, int(np.count_nonzero(changed)) - filled)
    return regions.raster.with_pixels(pixels), changes


def is_black_and_white(raster: Raster) -> bool:
    """Return whether a mask has no other class than 0 and 255. Its edge may be soft."""
    if is_colour_coded(raster):
        return False
    levels = set(np.unique(np.atleast_3d(raster.pixels)[..., 0]).tolist())
    if raster.palette is not None:  # PASCAL VOC's 255 is not white
        return levels <= {0, 255} and bool((raster.palette[255, :3] == 255).all())
    if raster.lossy or len(levels) >= _SOFT_EDGE_LEVELS:
        with suppress(InputError):
            return find_regions(raster, np.ones(raster.pixels.shape[:2], bool)).kind == "shape"
    return levels <= {0, 255}


def _small_regions(ids: NDArray[np.integer], min_area: int) -> tuple[NDArray[np.bool_], int]:
    """Return the pixels of the regions under `min_area`, and the number of those regions."""
    numbers, areas = number_regions(ids)
    small = areas < min_area
    if small.all():
        raise InputError(
            f"Every region has under {min_area:,} pixels, so none would be left. "
            "Lower the minimum area.",
            "all_hole",
        )
    return small[numbers], int(small.sum())
