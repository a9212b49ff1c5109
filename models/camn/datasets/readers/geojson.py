"""camn's own GeoJSON: a file of polygons for each picture, perhaps edited since."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, FiniteFloat

from camn.datasets import polygons
from camn.datasets.class_lists import Legend
from camn.datasets.labels import Sample
from camn.datasets.lists import invalid, read_json
from camn.datasets.outlines import Outlines, Shape
from camn.datasets.readers.reading import Reading, Request, entries_of, start_of
from camn.images.decoding import Encoded, is_tiff, tiff_frames
from camn.images.places import Place, place_of

_Rings = list[list[tuple[FiniteFloat, FiniteFloat]]]
_OWN_KEYS = re.compile(rb'"class_id"|"classes"')
"""A picture with nothing but background has no feature, and so no `class_id`."""


class _Geometry(BaseModel):
    type: Literal["Polygon", "MultiPolygon"]
    coordinates: _Rings | list[_Rings]


class _Properties(BaseModel):
    name: str
    class_id: int | None = None


class _Feature(BaseModel):
    properties: _Properties
    geometry: _Geometry


class _File(BaseModel):
    features: list[_Feature]
    classes: list[str] = []
    """An editor drops it."""


def read(request: Request) -> Reading | None:
    """Pair each file with the picture of its name."""
    tree = request.tree
    files = request.label_files(tree.with_suffix(".geojson"))
    files = [each for each in files if _OWN_KEYS.search(start_of(tree.root / each, 2**16))]
    pictures = request.photos() if files else []
    if not (pairs := request.pair(pictures, files)):
        return None
    numbered: set[tuple[int, str]] = set()
    cover_all = True
    for file in pairs.values():
        content = _read(tree.root / file)
        cover_all &= bool(content.classes)
        found = (each.properties for each in content.features)
        numbered |= {(255 if each.class_id is None else each.class_id, each.name) for each in found}
        numbered |= {*enumerate(content.classes)}
    names = list(dict.fromkeys(name for _, name in sorted(numbered)))
    entries = entries_of([(each, pairs.get(each, "")) for each in pictures])
    legend = Legend("The GeoJSON", names)
    return Reading(list(entries), Outlines(legend, _shapes_of, cover_all=cover_all))


def _read(path: Path) -> _File:
    return read_json(path, _File, "GeoJSON of polygons, each with a `name`")


def _shapes_of(sample: Sample, size: tuple[int, int]) -> Iterator[Shape]:
    place = _place_of(sample.picture_path)
    for feature in _read(sample.labels_path).features:
        geometry = feature.geometry
        for rings in [geometry.coordinates] if geometry.type == "Polygon" else geometry.coordinates:
            points = [np.reshape(np.array(ring, float), (-1, 2)) for ring in rings if ring]
            if not points:
                continue
            if place and place.transform:
                points = [place.to_pixels(each) for each in points]
            if (points[0].min(0) > size).any() or (points[0].max(0) < 0).any():
                raise invalid(
                    f"A polygon in {sample.labels_path} lies outside {sample.picture_path}. "
                    "Expected the picture's own coordinate system, or pixels if it has none."
                )
            yield Shape(feature.properties.name, polygons.fill_rings(points, size))


def _place_of(picture: Path) -> Place | None:
    if not is_tiff(start_of(picture)):
        return None
    return place_of(tiff_frames(Encoded.of(picture))[0].pages[0])
