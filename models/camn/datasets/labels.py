"""Decode a mask file to class ids. The file may hold ids, the classes' colours, or 0 and 255."""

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
    """A decoded mask file: its class ids, and the classes' colours."""

    ids: NDArray[np.uint8]
    """(height, width) uint8 class ids, with 255 for unlabelled."""
    colors: list[str] | None
    """Each class's `#rrggbb`, where the file or the legend gives colours."""


def are_black_and_white(
    legend: Legend, paths: Iterable[Path], max_megapixels: float = MAX_MEGAPIXELS
) -> bool:
    """Return whether 255 in these masks means the second class, instead of unlabelled.

    That is so if there are two classes, some mask has 255, and none has the id 1.
    """
    if len(legend.names) != 2:
        return False
    has_white = False
    for path in paths:
        with suppress(InputError):  # the error is reported when the mask is read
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
    """Read a mask file as (height, width) uint8 class ids, however the file encodes them."""
    raster = read_raster(path, max_megapixels)
    classes = len(legend.names)
    if not raster.lossy:  # `ids_of` refuses lossy files
        if legend.colors and not _holds_grey_ids(raster, classes):
            return Mask(
                _ids_from_colors(raster, legend.colors, path, "labelmap.txt"), legend.colors
            )
        if raster.pixels.ndim == 3 and _holds_colors(raster, classes, is_voc):
            if not is_voc:
                raise invalid(
                    f"{path} has colours but no palette. Expected class ids, or a labelmap.txt "
                    "beside classes.txt with a line name:R,G,B:: for each class."
                )
            colors = [voc_color(each) for each in range(classes)]
            return Mask(_ids_from_colors(raster, colors, path, "PASCAL VOC's colour map"), colors)
    ids = ids_of(raster, path)
    highest = ids.max(initial=0, where=ids != UNLABELLED)
    if highest >= classes:
        raise invalid(
            f"{path} has the id {highest} at {_first_xy(ids == highest)}, but {legend.source} "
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
    """Return whether a mask with channels holds colours, and not ids as grey levels.

    One of PASCAL VOC's colours is a grey: 128, for id 7.
    """
    channels, _ = raster.channels()
    return bool(
        np.ptp(channels, axis=2).any() or (is_voc and classes <= 128 and (channels == 128).any())
    )


def _palette_of(raster: Raster, classes: int) -> list[str] | None:
    if raster.palette is None:
        return None
    rgb = raster.palette[:classes, :3]
    is_grey_ramp = (rgb == np.arange(classes)[:, None]).all()
    return None if is_grey_ramp else ["#" + bytes(each).hex() for each in rgb]


def _ids_from_colors(
    raster: Raster, colors: list[str], path: Path, source: str
) -> NDArray[np.uint8]:
    channels, _ = raster.channels()
    red, green, blue = np.moveaxis(np.broadcast_to(channels, (*channels.shape[:2], 3)), 2, 0)
    packed = red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue.astype(np.int32)
    known = {voc_color(UNLABELLED): UNLABELLED} | {each: n for n, each in enumerate(colors)}
    if raster.palette is not None:  # entry 255 is unlabelled, unless its colour is a class's
        known.setdefault("#" + bytes(raster.palette[UNLABELLED, :3]).hex(), UNLABELLED)
    ids = np.empty(packed.shape, np.uint8)
    for value in np.unique(packed):
        color = f"#{value:06x}"
        has_color = packed == value
        if color not in known:
            rgb = ",".join(map(str, bytes.fromhex(color[1:])))
            raise invalid(
                f"{path} has the colour {rgb} ({color}) at {_first_xy(has_color)}, which "
                f"{source} does not declare. Add a line name:{rgb}:: to labelmap.txt, or repaint "
                "those pixels."
            )
        ids[has_color] = known[color]
    return ids


def _first_xy(pixels: NDArray[np.bool_]) -> str:
    y, x = divmod(int(pixels.argmax()), pixels.shape[1])
    return f"x={x}, y={y}"
