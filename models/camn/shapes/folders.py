"""Make a shape index from a folder of masks or label maps."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from camn.errors import InputError
from camn.images.decoding import MAX_MEGAPIXELS, SUFFIXES
from camn.images.rasters import Raster, read_raster
from camn.images.regions import Kind, find_regions
from camn.progress import SILENT, Reporter
from camn.shapes.builder import IndexBuilder
from camn.shapes.index import ShapeIndex
from camn.shapes.store import IndexStore, check_own_name
from camn.system.files import resolve_home

_MAX_LABELS = 64
"""Of one label map, the largest that become shapes."""


def build_index(
    folder: str | os.PathLike[str],
    name: str,
    *,
    kind: Kind = "auto",
    ignore: int | str | None = None,
    home: str | os.PathLike[str] | None = None,
    max_megapixels: float = MAX_MEGAPIXELS,
    reporter: Reporter = SILENT,
) -> ShapeIndex:
    """Index the pictures in a folder and those below it, and install the result as `name`.

    A shape gives its foreground, and a label map each of its labels. A file that is neither
    stops the build, and an older index of that name stays.
    """
    check_own_name(name)
    builder = IndexBuilder()
    for path in reporter.track(_pictures_in(Path(folder)), "Indexing"):
        try:
            builder.add_image(_shapes_in(read_raster(path, max_megapixels), kind, ignore))
        except InputError as error:
            message = str(error) if str(path) in str(error) else f"{path}: {error}"
            raise type(error)(message, error.code) from error
    index = builder.finish(name)
    IndexStore(resolve_home(home)).install(index)
    return index


def _pictures_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Expected one of masks or label maps.")
    found = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not path.is_dir()
    )
    if not found:
        raise InputError(f"{folder} has no pictures. Expected masks or label maps, such as PNGs.")
    return found


def _shapes_in(raster: Raster, kind: Kind, ignore: int | str | None) -> Iterator[NDArray[np.bool_]]:
    seen = np.ones(raster.size[::-1], bool)
    regions = find_regions(raster, seen, kind)
    ignored = regions.ignored(ignore)
    ids, left_out = regions.ids, [*ignored, regions.ground(seen)]
    if ignored and len(ignored) < len(regions.present):  # the labels meet across what is ignored
        nearest = ndimage.distance_transform_edt(
            np.isin(ids, ignored), return_distances=False, return_indices=True
        )
        ids = ids[tuple(nearest)]
    labels = [label for label in regions.present.tolist() if label not in left_out]
    if len(labels) > _MAX_LABELS:
        labels = sorted(labels, key=np.bincount(ids.ravel()).item)[-_MAX_LABELS:]
    return (ids == label for label in labels)
