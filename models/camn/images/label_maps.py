"""Read and write maps whose pixel values are class ids."""

import os
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from camn.errors import InputError
from camn.images.decoding import MAX_MEGAPIXELS
from camn.images.rasters import Raster, read_raster

UNLABELLED = 255
"""The ignore index: the id of pixels that have no class."""

_Id = TypeVar("_Id", np.uint8, np.int32)


def read_label_map(
    path: str | os.PathLike[str], max_megapixels: float = MAX_MEGAPIXELS
) -> NDArray[np.uint8]:
    """Return (height, width) uint8 class ids from a palette or a grey file, even grey as RGB."""
    return ids_of(read_raster(path, max_megapixels), path)


def ids_of(raster: Raster, path: str | os.PathLike[str]) -> NDArray[np.uint8]:
    """Return a raster's (height, width) uint8 class ids. `path` names the file in errors."""
    if raster.lossy:
        raise _invalid_label_map(path, "is a JPEG or has other lossy compression, which blurs ids")
    ids = raster.pixels
    if ids.ndim == 3:
        colors, _ = raster.channels()
        ids = colors[..., 0]
        if (colors != colors[..., :1]).any():
            raise _invalid_label_map(path, "has colours but no palette")
    if ids.dtype == np.uint16:  # white is unlabelled at any bit depth
        ids = np.where(ids == 65535, UNLABELLED, ids)
    if ids.dtype != np.uint8 and not np.isin(ids, np.arange(256)).all():
        raise _invalid_label_map(path, f"has values from {ids.min():g} to {ids.max():g}")
    return ids.astype(np.uint8)


def _invalid_label_map(path: str | os.PathLike[str], fault: str) -> InputError:
    return InputError(
        f"{os.fspath(path)} {fault}. Expected a palette or grey PNG whose pixel values are class "
        "ids from 0 to 255.",
        "invalid_label_map",
    )


def palette_image(labels: NDArray[np.uint8], colors: Sequence[str]) -> Image.Image:
    """Return a palette image of (height, width) uint8 ids, with one `#rrggbb` colour per id.

    The palette always has 256 entries: Pillow saves a shorter one with fewer bits a pixel.
    """
    image = Image.fromarray(labels)
    image.putpalette(b"".join(bytes.fromhex(color[1:]) for color in colors).ljust(768, b"\0"))
    return image


def resized_ids(ids: NDArray[_Id], size: tuple[int, int]) -> NDArray[_Id]:
    """Return a (height, width) map of uint8 or int32 ids at another (width, height)."""
    width, height = size
    rows, cols = _nearest(ids.shape[0], height), _nearest(ids.shape[1], width)
    if height < len(ids):  # taking whole rows is quick, so take the columns of the fewer rows
        return ids.take(rows, 0).take(cols, 1)
    return ids.take(cols, 1).take(rows, 0)


def _nearest(source: int, target: int) -> NDArray[np.int32]:
    """Return the source pixel of each target pixel on one axis, just as Pillow chooses it."""
    numbers = Image.fromarray(np.arange(source, dtype=np.int32)[None])
    return np.asarray(numbers.resize((target, 1), Image.Resampling.NEAREST))[0, :]
