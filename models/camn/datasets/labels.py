"""A mask file to class ids. It may hold the ids, the classes' colours, or 0 and 255."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from camn.datasets.legend import Legend, voc_color
from camn.datasets.lists import invalid
from camn.errors import InputError
from camn.images.decoding import MAX_MEGAPIXELS
from camn.images.label_maps import UNLABELLED, ids_of, read_label_map
from camn.images.rasters import Raster, read_raster


class Mask(NamedTuple):
    ids: NDArray[np.uint8]
    """(height, width)."""
    colors: list[str] | None
    """Each class's `#rrggbb`, where the file or the legend gives colours."""


def are_black_and_white(
    legend: Legend, paths: Iterable[Path], max_megapixels: float = MAX_MEGAPIXELS
) -> bool:
    """With two classes and no id 1 in any mask, 255 is the second class, and not unlabelled."""
    if len(legend.names) != 2:
        return False
    has_white = False
    for path in paths:
        with suppress(InputError):  # it is reported when the mask is read
            ids = read_label_map(path, max_megapixels)
            if (ids == 1).any():
                return False
            has_white |= bool((ids == UNLABELLED).any())
    return has_white


def read_labels(
    path: Path,
    legend: Legend,
    is_voc: bool,
    black_and_white: bool,
    max_megapixels: float = MAX_MEGAPIXELS,
) -> Mask:
    """Read a data set's mask file as class ids, in whichever way it codes them."""
    raster = read_raster(path, max_megapixels)
    classes = len(legend.names)
    if not raster.lossy:  # `ids_of` refuses those
        if legend.colors and not _holds_grey_ids(raster, classes):
            return Mask(_by_color(raster, legend.colors, path, "labelmap.txt"), legend.colors)
        if raster.pixels.ndim == 3 and _holds_colors(raster, classes, is_voc):
            if not is_voc:
                raise invalid(
                    f"{path} has colours but no palette. Expected class ids, or a labelmap.txt "
                    "beside classes.txt with a line name:R,G,B:: for each class."
                )
            colors = [voc_color(each) for each in range(classes)]
            return Mask(_by_color(raster, colors, path, "PASCAL VOC's colour map"), colors)
    ids = ids_of(raster, path)
    highest = ids.max(initial=0, where=ids != UNLABELLED)
    if highest >= classes:
        raise invalid(
            f"{path} has the id {highest} at {_where(ids == highest)}, but {legend.source} "
            f"declares ids 0 to {classes - 1}. Add the class, or mark its pixels {UNLABELLED}. "
            "If the mask was resized or smoothed, make it again with hard edges."
        )
    if black_and_white:
        return Mask(np.minimum(ids, 1), legend.colors or ["#000000", "#ffffff"])
    return Mask(ids, legend.colors or _palette_of(raster, classes))


def _holds_grey_ids(raster: Raster, classes: int) -> bool:
    grey = raster.pixels.ndim == 2 and raster.palette is None
    return grey and bool(((raster.pixels < classes) | (raster.pixels >= UNLABELLED)).all())


def _holds_colors(raster: Raster, classes: int, is_voc: bool) -> bool:
    """One of PASCAL VOC's colours is a grey: that of id 7."""
    seen, _ = raster.channels()
    return bool(np.ptp(seen, axis=2).any() or (is_voc and classes <= 128 and (seen == 128).any()))


def _palette_of(raster: Raster, classes: int) -> list[str] | None:
    if raster.palette is None:
        return None
    rgb = raster.palette[:classes, :3]
    is_grey_ramp = (rgb == np.arange(classes)[:, None]).all()
    return None if is_grey_ramp else ["#" + bytes(each).hex() for each in rgb]


def _by_color(raster: Raster, colors: list[str], path: Path, source: str) -> NDArray[np.uint8]:
    seen, _ = raster.channels()
    red, green, blue = np.moveaxis(np.broadcast_to(seen, (*seen.shape[:2], 3)), 2, 0)
    packed = red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue.astype(np.int32)
    known = {voc_color(UNLABELLED): UNLABELLED} | {each: n for n, each in enumerate(colors)}
    if raster.palette is not None:  # entry 255 is unlabelled, unless its colour is a class's
        known.setdefault("#" + bytes(raster.palette[UNLABELLED, :3]).hex(), UNLABELLED)
    ids = np.empty(packed.shape, np.uint8)
    for value in np.unique(packed):
        color, there = f"#{value:06x}", packed == value
        if color not in known:
            rgb = ",".join(map(str, bytes.fromhex(color[1:])))
            raise invalid(
                f"{path} has the colour {rgb} ({color}) at {_where(there)}, which {source} does "
                f"not declare. Add a line name:{rgb}:: to labelmap.txt, or repaint those pixels."
            )
        ids[there] = known[color]
    return ids


def _where(pixels: NDArray[np.bool_]) -> str:
    y, x = divmod(int(pixels.argmax()), pixels.shape[1])
    return f"x={x}, y={y}"
