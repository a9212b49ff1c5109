"""YOLO segmentation: a line for each region, and a data.yaml that names the classes."""

from collections.abc import Sequence

import yaml

from camn.formats.regions import Region
from camn.images.classes import ClassInfo

COVERS_ALL = "polygons_cover_all"
"""A key of data.yaml: no pixel is left over, so a reader need not add a background class."""


def encode_yolo(regions: Sequence[Region], size: tuple[int, int]) -> bytes:
    """Return each region's class id and points, as fractions of the picture's (width, height)."""
    lines = []
    for each in regions:
        values = (f"{value:.7f}" for value in (each.one_ring() / size).ravel().tolist())
        lines.append(f"{each.class_id} {' '.join(values)}\n")
    return "".join(lines).encode()


def data_yaml(classes: Sequence[ClassInfo]) -> bytes:
    """Return the settings file, to which the user adds the splits' folders."""
    settings = {"names": {each.id: each.name for each in classes}, COVERS_ALL: True}
    return yaml.safe_dump(settings, encoding="utf-8", allow_unicode=True)
