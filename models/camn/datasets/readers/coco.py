"""COCO JSON, with polygons and run-length encoded masks. Roboflow and CVAT export it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from posixpath import dirname
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, FiniteFloat

from camn.datasets import polygons, words
from camn.datasets.class_lists import Legend
from camn.datasets.labels import Sample, check_same_size
from camn.datasets.lists import invalid, read_json
from camn.datasets.outlines import NoOutlinesError, Outlines, Shape
from camn.datasets.pairing import two_readings
from camn.datasets.readers.reading import Reading, Request, entries_of, files_with
from camn.datasets.references import Finder
from camn.notices import Notice, counted, first_few

_Id = int | str


@dataclass(slots=True)
class _Image:
    id: _Id
    file_name: str
    width: int | None = None
    height: int | None = None


@dataclass(slots=True)
class _Category:
    id: _Id
    name: str
    supercategory: str | None = None


@dataclass(slots=True)
class _Rle:
    size: tuple[int, int]
    counts: list[int] | str


@dataclass(slots=True)
class _Annotation:
    image_id: _Id
    category_id: _Id
    segmentation: _Rle | list[list[FiniteFloat]] | list[FiniteFloat] | None = None
    bbox: list[FiniteFloat] | None = None
    area: float | None = None


class _File(BaseModel):
    images: list[_Image]
    categories: list[_Category] = []
    annotations: list[_Annotation] = []


class _Object(NamedTuple):
    """An annotation in a compact form. `name` is None if only its box is known."""

    name: str | None
    outline: _Rle | list[polygons.Points]


def read(request: Request) -> Reading | None:
    """Read every COCO file. Categories are matched across them by name."""
    root = request.tree.root
    files = files_with(request, "images", "file_name", without="caption")
    if not files:
        return None
    photos = request.photos()
    finder = Finder(photos)
    names: dict[str, None] = {}
    pairs: dict[tuple[str, str | None], str] = {}
    content: dict[tuple[str, str], tuple[_Image, list[_Object]]] = {}
    missing = []
    cover_all = True
    for file in files:
        coco = read_json(root / file, _File, "COCO JSON")
        categories = _categories(coco, root / file)
        names |= dict.fromkeys(categories.values())
        objects = _objects(coco, categories, root / file)
        cover_all &= _covers_all(coco)
        split = words.split_in(file, loosely=True)
        for image in coco.images if coco.annotations else []:
            picture = _picture_of(image, file, finder, request)
            if picture is None:
                missing.append(image.file_name)
                continue
            if rival := pairs.get((picture, split)):
                if rival == file:
                    raise invalid(f"{root / file} lists {picture} twice. Keep one entry.")
                raise two_readings(f"{root / picture} is in two files", rival, file, "--labels")
            pairs[picture, split] = file
            content[str(root / picture), str(root / file)] = image, objects[str(image.id)]
    _require_outlines(content, missing, root / files[0])

    def shapes_of(sample: Sample, size: tuple[int, int]) -> Iterator[Shape]:
        image, objects = content[str(sample.picture_path), str(sample.labels_path)]
        subject = f"In {sample.labels_path}, {image.file_name}"
        check_same_size(subject, (image.width or size[0], image.height or size[1]), size)
        for name, outline in objects:
            if isinstance(outline, _Rle):
                yield Shape(name, _decode(outline, size, subject))
            else:
                yield Shape(name, polygons.fill(outline, size))

    labelled = [(picture, file) for (picture, _), file in pairs.items()]
    bare = sorted(set(photos) - {picture for picture, _ in labelled})
    entries = entries_of(sorted(labelled) + [(each, "") for each in bare], shares_labels=True)
    labels = Outlines(Legend(files[0], list(names)), shapes_of, cover_all=cover_all)
    message = f"Left out {counted(len(missing), 'listed picture')} not found: {first_few(missing)}."
    notices = [Notice(code="pictures_missing", message=message)] if missing else []
    return Reading(list(entries), labels, notices=notices)


def _categories(coco: _File, path: object) -> dict[str, str]:
    """Return the names by id, in order. Roboflow's category 0 only names the project."""
    used = {str(each.category_id) for each in coco.annotations}
    parents = {each.supercategory for each in coco.categories if each.id != 0}
    if len({str(each.id) for each in coco.categories}) < len(coco.categories):
        raise invalid(f"{path} gives two categories one id. Export it again.")
    return {
        str(each.id): each.name
        for each in sorted(coco.categories, key=lambda each: str(each.id).zfill(20))
        if each.id != 0 or "0" in used or each.name not in parents
    }


def _objects(coco: _File, categories: dict[str, str], path: object) -> dict[str, list[_Object]]:
    """Return each image's annotations, by its id."""
    objects: dict[str, list[_Object]] = {str(each.id): [] for each in coco.images}
    if len(objects) < len(coco.images):
        raise invalid(f"{path} gives two images one id, as merged files often do. Renumber them.")
    for number, each in enumerate(coco.annotations):
        name = categories.get(str(each.category_id))
        if name is None or str(each.image_id) not in objects:
            raise invalid(
                f"Annotation {number} of {path} has image_id {each.image_id!r} and category_id "
                f"{each.category_id!r}. Expected ids that the file lists."
            )
        outline = each.segmentation or []
        if not isinstance(outline, _Rle):
            rings = outline if not outline or isinstance(outline[0], list) else [outline]
            if any(np.size(ring) % 2 for ring in rings):
                raise invalid(f"Annotation {number} of {path} has an x without its y.")
            points = [np.reshape(ring, (-1, 2)) for ring in rings if np.size(ring) >= 6]
            if not points and each.bbox and len(each.bbox) == 4:
                x, y, width, height = each.bbox
                name, points = None, [polygons.rectangle(x, y, x + width, y + height)]
        found = _Object(name, outline if isinstance(outline, _Rle) else points)
        objects[str(each.image_id)].append(found)
    return objects


def _covers_all(coco: _File) -> bool:
    """Return whether the annotations share out all of every picture, as in camn's own export."""
    areas: dict[_Id, float] = defaultdict(float)
    for each in coco.annotations:
        areas[each.image_id] += (each.area or 0) if each.segmentation else np.inf
    return all(areas[each.id] == (each.width or -1) * (each.height or 1) for each in coco.images)


def _picture_of(image: _Image, file: str, finder: Finder, request: Request) -> str | None:
    """Find an image's file. A namesake in the folder of another split is not it."""
    found = finder.find(image.file_name, words.split_in(file, loosely=True), near=file)
    if split := words.split_in(dirname(file)):
        found = [each for each in found if words.split_in(dirname(each)) in (None, split)]
    if len(found) > 1:
        subject = f"In {request.tree.root / file}, {image.file_name} fits two pictures"
        raise two_readings(subject, found[0], found[1], "--images")
    return found[0] if found else None


def _require_outlines(
    content: dict[tuple[str, str], tuple[_Image, list[_Object]]], missing: list[str], path: object
) -> None:
    if missing and not content:
        raise invalid(
            f"None of the pictures that {path} lists was found, such as {missing[0]}. Put them "
            "beside it, or export again with the images."
        )
    if not any(each.name for _, objects in content.values() for each in objects):
        raise NoOutlinesError(
            f"{path} has boxes or nothing, and no outlines. Export the labels as COCO segmentation."
        )


def _decode(rle: _Rle, size: tuple[int, int], subject: str) -> polygons.Area:
    """Return the pixels of runs that go down the columns, starting outside."""
    check_same_size(f"{subject} has a mask that", rle.size[::-1], size)
    runs = _decompress(rle.counts) if isinstance(rle.counts, str) else rle.counts
    if min(runs, default=0) < 0 or sum(runs) != size[0] * size[1]:
        raise invalid(f"{subject} has a mask whose runs do not add up. Export it again.")
    ends = np.cumsum(runs, dtype=np.intp)
    return polygons.Area(ends[:-1:2], ends[1::2])


def _decompress(text: str) -> list[int]:
    """Parse COCO's string of run lengths: five bits a character, lowest first.

    The sixth bit means that more follow, and the last of the five bits is the sign. From the fourth
    run on, the number is the difference from the run two before.
    """
    runs: list[int] = []
    value = shift = 0
    for code in (ord(each) - 48 for each in text):
        value |= (code & 31) << shift
        shift += 5
        if not code & 32 or shift > 60:
            value -= (code >> 4 & 1) << shift
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
