"""LabelMe's JSON files, one for each picture."""

import base64
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from posixpath import splitext
from typing import Literal

import numpy as np
from pydantic import BaseModel, FiniteFloat

from camn.datasets import polygons
from camn.datasets.class_lists import IGNORE, Legend, find_legend
from camn.datasets.labels import Sample, check_same_size
from camn.datasets.lists import invalid, read_json
from camn.datasets.outlines import Outlines, Shape
from camn.datasets.readers.reading import Entry, Reading, Request, entries_of, files_with
from camn.datasets.references import Finder
from camn.images.rasters import read_raster

_LINE_WIDTH = 10
"""The width in px that LabelMe's own export gives lines and points."""
_CIRCLE = np.exp(1j * np.linspace(0, 2 * np.pi, 128, endpoint=False)).view(float).reshape(-1, 2)


class _Shape(BaseModel):
    label: str
    points: list[tuple[FiniteFloat, FiniteFloat]]
    shape_type: (
        Literal[
            "polygon", "rectangle", "oriented_rectangle", "rotation", "circle", "line", "linestrip",
            "point", "points", "mask",
        ]
        | None
    ) = None  # fmt: skip
    mask: str | None = None


class _File(BaseModel):
    shapes: list[_Shape]
    imagePath: str | None = None
    imageData: str | None = None
    imageWidth: int | None = None
    imageHeight: int | None = None


def read(request: Request) -> Reading | None:
    """Pair each file with the picture of its name, else the one that it names or holds."""
    tree = request.tree
    files = files_with(request, "shapes")
    if not files:
        return None
    pictures = request.photos()
    pairs = request.pair(pictures, files)
    paired = set(pairs.values())
    finder = Finder([each for each in pictures if each not in pairs])
    legend = find_legend(tree.root, tree.files)
    scratch = None
    embedded = []
    names = set()
    for file in files:
        content = _read(tree.root / file)
        names |= {each.label for each in content.shapes}
        if legend and (unknown := names - {*legend.names, IGNORE}):
            raise invalid(
                f"{tree.root / file} has the label {min(unknown)!r}, which {legend.source} does "
                "not list. Add it there, or correct it."
            )
        if file in paired:
            continue
        found = finder.find(content.imagePath or "", near=file)
        if len(found) == 1 and found[0] not in pairs:
            pairs[found[0]] = file
        elif content.imageData:
            scratch = scratch or tree.scratch()
            (path := scratch / splitext(file)[0]).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(_from_base64(content.imageData, tree.root / file))
            embedded.append(Entry(splitext(file)[0], str(path), file))
    if not pairs and not embedded:
        raise invalid(
            f"{tree.root / files[0]} has no picture. Put the pictures beside their files."
        )

    def shapes_of(sample: Sample, size: tuple[int, int]) -> Iterator[Shape]:
        content = _read(sample.labels_path)
        drawn_at = content.imageWidth or size[0], content.imageHeight or size[1]
        check_same_size(sample.labels_path, drawn_at, size)
        for each in content.shapes:
            yield Shape(each.label, _area(each, size, sample.labels_path, request.max_megapixels))

    entries = entries_of([(each, pairs.get(each, "")) for each in pictures])
    ordered = sorted(names, key=lambda name: (name.strip("_") != "background", name))
    legend = legend or Legend("LabelMe's export", ordered)
    return Reading([*entries, *embedded], Outlines(legend, shapes_of), legend.files)


def _read(path: Path) -> _File:
    return read_json(path, _File, "LabelMe JSON")


def _from_base64(text: str, path: Path) -> bytes:
    try:
        return base64.b64decode(text)
    except ValueError as error:
        raise invalid(
            f"{path} has a picture or a mask that is not base64. Save it again."
        ) from error


def _area(shape: _Shape, size: tuple[int, int], path: Path, limit: float) -> polygons.Area:
    points = np.array(shape.points, np.float64).reshape(-1, 2)
    kind = shape.shape_type
    if kind == "mask" and shape.mask and len(points):
        raster = read_raster(_from_base64(shape.mask, path), limit, f"A mask in {path}")
        rows, cols = np.nonzero(np.atleast_3d(raster.pixels)[..., 0])
        rows, cols = (
            rows + int(points[0, 1].clip(-1e8, 1e8)),
            cols + int(points[0, 0].clip(-1e8, 1e8)),
        )
        inside = (rows >= 0) & (rows < size[1]) & (cols >= 0) & (cols < size[0])
        pixels = cols[inside] * size[1] + rows[inside]
        return polygons.union([polygons.Area(pixels, pixels + 1)])
    if kind in ("rectangle", "circle") and len(points) == 2:
        first, second = points
        circle = first + np.hypot(*(second - first)) * _CIRCLE
        rings = [circle if kind == "circle" else polygons.rectangle(*first, *second)]
    elif kind in ("line", "linestrip", "point", "points"):
        rings = [] if kind == "line" else [each + _LINE_WIDTH / 2 * _CIRCLE for each in points]
        rings += [_band(*ends) for ends in pairwise(points) if kind.startswith("line")]
    else:
        rings = [points]
    return polygons.fill(rings, size)


def _band(start: polygons.Points, end: polygons.Points) -> polygons.Points:
    """Return the corners of a line segment that is `_LINE_WIDTH` wide."""
    dx, dy = end - start
    side = np.array([-dy, dx]) * _LINE_WIDTH / 2 / max(np.hypot(dx, dy), 1e-9)
    return np.array([start + side, end + side, end - side, start - side])
