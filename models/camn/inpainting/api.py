"""The library's public API for filling holes."""

import functools
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from camn.errors import InputError, TooLargeError
from camn.formats.png import encode_png
from camn.images.decoding import MAX_MEGAPIXELS, Encoded, Frame, stored_size
from camn.images.holes import MAX_HOLE_MEGAPIXELS, Box, hole_in, mask_notices
from camn.images.pictures import PictureSource
from camn.images.rasters import Raster, read_raster
from camn.images.regions import Kind, find_regions
from camn.inpainting import pieces
from camn.inpainting.model import Crf
from camn.inpainting.options import Method, Parameters
from camn.notices import Notice
from camn.shapes.builder import IndexBuilder
from camn.shapes.cache import Cache, Lookups, MemoryCache
from camn.shapes.index import ShapeIndex
from camn.shapes.store import DEFAULT_INDEX, IndexStore
from camn.system.blas import one_blas_thread
from camn.system.files import remove_partial_files, write_atomically
from camn.system.home import resolve_home

_CACHE = MemoryCache()
_store_in = functools.lru_cache(maxsize=4)(IndexStore)


@dataclass(frozen=True, eq=False)
class Inpainting:
    """A filled shape or label map."""

    raster: Raster = field(repr=False)
    confidence: NDArray[np.uint8] = field(repr=False)
    """(height, width) uint8: the chosen label's marginal, 0 to 255, and 255 outside the hole."""
    kind: Literal["shape", "labels"]
    index: str
    parameters: Parameters
    hole_pixels: int
    cache_hits: int
    cache_misses: int
    notices: list[Notice] = field(default_factory=list)

    @property
    def labels(self) -> NDArray[Any]:
        """The input with its hole filled, in its own values and dtype.

        The layout is the input's too: (height, width) or (height, width, channels).
        """
        return self.raster.pixels

    def image(self) -> Image.Image:
        """Return `labels` as a Pillow image, with the input's palette if it has one."""
        return self.raster.image()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `image()` as a PNG, atomically."""
        remove_partial_files(Path(path).parent)
        write_atomically(Path(path), encode_png(self.image()))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.labels, dtype, copy=copy)


def inpaint(
    labels: PictureSource,
    hole: PictureSource | None = None,
    *,
    box: str | Sequence[int] | None = None,
    invert: bool = False,
    index: str | ShapeIndex = DEFAULT_INDEX,
    method: Method = "context",
    sigma_w: float | None = None,
    sigma_f: float | None = None,
    weight: float | None = None,
    landmarks: int | None = None,
    dimensions: int | Literal["auto"] | None = None,
    iterations: int | None = None,
    seed: int | None = None,
    kind: Kind = "auto",
    ignore: int | str | None = None,
    home: str | os.PathLike[str] | None = None,
    cache: Cache | None = None,
    max_megapixels: float = MAX_MEGAPIXELS,
    max_hole_megapixels: float = MAX_HOLE_MEGAPIXELS,
    for_png: bool = False,
) -> Inpainting:
    """Fill a hole in a shape or a label map.

    `labels` and the mask `hole` are paths, files' bytes, Pillow images or arrays, of the same size.
    An array is (height, width) numbers or (height, width, channels) uint8. `box`, as x, y, width
    and height, can be given instead of the mask. `InpaintOptions` describes the other options.
    `home`, where indexes are found, defaults to CAMN_HOME. With `for_png`, values that a PNG cannot
    hold are refused before the fill, not when the result is written.
    """
    parameters = Parameters.of(
        method,
        sigma_w=sigma_w,
        sigma_f=sigma_f,
        weight=weight,
        landmarks=landmarks,
        dimensions=dimensions,
        iterations=iterations,
        seed=seed,
    )
    where = hole if box is None else Box.parse(box)
    if where is None or (hole is not None and box is not None):
        raise InputError("Say where the hole is with either a mask or a box.", "invalid_hole")
    if isinstance(index, str):
        index = _store_in(resolve_home(home)).open(index)
    raster, mask, notices = _read(labels, where, invert, max_megapixels, max_hole_megapixels)
    known = ~mask
    count = int(np.count_nonzero(mask))
    regions = find_regions(raster, known, kind)
    if for_png:
        regions.raster.with_pixels(regions.values[regions.present][None]).image()
    ignored = regions.ignored(ignore)
    lookups = Lookups(index, cache or _CACHE)
    pixels = regions.raster.pixels.copy()
    confidence = np.full(mask.shape, 255, np.uint8)
    if count:
        crf = Crf(parameters, lookups, regions.ground(known))
        with one_blas_thread():
            crop, canvas = pieces.fill(regions.ids, mask, ignored, crf)
        inside = mask[crop]
        pixels[crop][inside] = regions.values[canvas.labels[inside]]
        confidence[crop][inside] = np.rint(255 * (1 - canvas.doubt[inside]))
    return Inpainting(
        regions.raster.with_pixels(pixels),
        confidence,
        regions.kind,
        index.name,
        parameters,
        count,
        lookups.hits,
        lookups.misses,
        notices,
    )


@functools.cache
def warm_up() -> None:
    """Compile every hot loop, or load it from disk, so that no later call waits for that."""
    shape = np.tri(96, dtype=bool)
    builder = IndexBuilder()
    builder.add_image([shape])
    inpaint(shape, box=(16, 16, 64, 64), index=builder.finish("warm-up"), cache=MemoryCache())


def _read(
    labels: PictureSource,
    hole: PictureSource | Box,
    invert: bool,
    max_megapixels: float,
    max_hole_megapixels: float,
) -> tuple[Raster, NDArray[np.bool_], list[Notice]]:
    """Return the picture, its (height, width) bool hole mask, and the doubts about both.

    An oversized hole is refused before the picture is decoded.
    """
    source = (
        labels
        if isinstance(labels, np.ndarray | Image.Image | Frame)
        else Encoded.of(labels, "The picture")
    )
    if isinstance(hole, Box):
        if isinstance(source, Encoded) and (size := stored_size(source, max_megapixels)):
            areas = hole.area_in(size), hole.area_in(size[::-1])  # EXIF may swap the sides
            _check_area(math.prod(size) - max(areas) if invert else min(areas), max_hole_megapixels)
        raster = read_raster(source, max_megapixels, "The picture")
        mask = hole.mask(raster.size) ^ invert
        _check_area(np.count_nonzero(mask), max_hole_megapixels)
    else:
        drawn = read_raster(hole, max_megapixels, "The mask")
        mask = hole_in(drawn) ^ invert
        _check_area(np.count_nonzero(mask), max_hole_megapixels)
        raster = read_raster(source, max_megapixels, "The picture")
    if mask.shape[::-1] != raster.size:
        raise InputError(
            f"The mask is {mask.shape[1]}x{mask.shape[0]} and the picture is {raster.size[0]}x"
            f"{raster.size[1]}, as displayed. They must be the same: a mask is never stretched.",
            "mask_size_mismatch",
        )
    if mask.all():
        raise InputError(
            "The hole covers the whole picture, so nothing is known to fill it from. In a mask, "
            "the bright or the opaque part is the hole; `invert` takes the other part.",
            "all_hole",
        )
    doubts = [] if isinstance(hole, Box) else mask_notices(drawn, raster)
    return raster, mask, [*raster.notices, *doubts]


def _check_area(pixels: int | np.integer, max_megapixels: float) -> None:
    if pixels > max_megapixels * 1e6:
        raise TooLargeError(
            f"The hole has {pixels:,} pixels, over the limit of {max_megapixels:g} megapixels. "
            "Check `invert`, scale the picture down, or raise CAMN_MAX_HOLE_MEGAPIXELS.",
            "hole_too_large",
        )
