"""GeoJSON: a Feature for each region, in pixels or in the coordinates of the picture's map."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic_core import to_json

from camn.formats.regions import Region
from camn.images.classes import ClassInfo
from camn.images.places import Place
from camn.notices import Notice

_WGS84 = 4326


def encode_geojson(
    regions: Sequence[Region], classes: Sequence[ClassInfo], place: Place | None
) -> bytes:
    """Return a FeatureCollection. Outlines run anticlockwise, and holes clockwise."""
    import shapely  # it is slow to import

    collection: dict[str, Any] = {"type": "FeatureCollection"}
    polygons = np.array([each.polygon for each in regions])
    if place and place.transform:
        polygons = shapely.orient_polygons(shapely.transform(polygons, place.to_map))
        if place.epsg:  # RFC 7946 has dropped `crs`, but GDAL and QGIS still follow it
            name = "OGC:1.3:CRS84" if place.epsg == _WGS84 else f"EPSG::{place.epsg}"
            collection["crs"] = {"type": "name", "properties": {"name": f"urn:ogc:def:crs:{name}"}}
    _, points, (ring_ends, polygon_ends) = shapely.to_ragged_array(polygons)
    listed = (points if place and place.transform else points.astype(int)).tolist()
    rings = [listed[start:end] for start, end in pairwise(ring_ends)]
    collection["classes"] = [each.name for each in classes]
    collection["features"] = [
        {
            "type": "Feature",
            "properties": region.properties(),
            "geometry": {"type": "Polygon", "coordinates": rings[start:end]},
        }
        for region, (start, end) in zip(regions, pairwise(polygon_ends), strict=True)
    ]
    return to_json(collection)


def place_notices(place: Place | None) -> list[Notice]:
    """Return the doubts about a GeoJSON file's coordinates."""
    if place and not place.transform:
        message = (
            "The picture's georeferencing is no affine transform, so the coordinates are pixels. "
            "Warp it first, as with gdalwarp."
        )
        return [Notice(code="not_georeferenced", message=message)]
    if place and not place.epsg:
        message = "The picture's coordinate system has no EPSG code. Give the layer the same one."
        return [Notice(code="crs_unnamed", message=message)]
    return []
