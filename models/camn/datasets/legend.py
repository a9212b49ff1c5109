"""The classes that a data set declares: classes.txt, CVAT's labelmap.txt, or PASCAL VOC's own."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from camn.datasets.lists import invalid, read_lines
from camn.images.label_maps import UNLABELLED

VOC_CLASSES = (
    "background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair",
    "cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa",
    "train", "tvmonitor",
)  # fmt: skip

_ENTRY = re.compile(r"(.+?)\s*:\s*(\d+)\s*,\s*(\d+)\s*,\s*(\d+)\s*(?::.*)?")


class Legend(NamedTuple):
    """A data set's class names, and their colours if it declares any."""

    source: str
    """Where the classes are declared, as named in error messages."""
    names: list[str]
    """A name's position is its id."""
    colors: list[str] | None = None
    """Each class's `#rrggbb`, if labelmap.txt gives them."""


def read_legend(root: Path, is_voc: bool) -> Legend:
    """Read the classes from classes.txt or labelmap.txt, or else use PASCAL VOC's if `is_voc`.

    With both files, classes.txt gives the ids and labelmap.txt the colours.
    """
    listing = root / "classes.txt"
    labelmap = root / "labelmap.txt"
    colors = _read_labelmap(labelmap) if labelmap.exists() else None
    if listing.exists():
        names = _checked(read_lines(listing), listing)
        if colors is None:
            return Legend(listing.name, names)
        if absent := [name for name in names if name not in colors]:
            raise invalid(f"{labelmap} has no colour for {absent[0]!r}, which {listing} lists.")
        return Legend(listing.name, names, [colors[name] for name in names])
    if colors is not None:
        return Legend(labelmap.name, list(colors), list(colors.values()))
    if is_voc:
        return Legend("PASCAL VOC's list, used for want of a classes.txt,", list(VOC_CLASSES))
    raise invalid(f"{listing} does not exist. List the classes there, one a line, from id 0.")


def voc_color(number: int) -> str:
    """Return a class id's `#rrggbb` in PASCAL VOC's colour map.

    The id's bits, lowest first, go to red, green and blue in turn, from their highest bit down.
    """
    rgb = (sum((number >> 3 * bit + c & 1) << 7 - bit for bit in range(3)) for c in range(3))
    return "#" + bytes(rgb).hex()


def _read_labelmap(path: Path) -> dict[str, str]:
    entries: list[tuple[str, str]] = []
    for number, line in enumerate(read_lines(path), 1):
        if not line or line.startswith("#"):
            continue
        found = _ENTRY.fullmatch(line)
        rgb = [int(each) for each in found.groups()[1:]] if found else []
        if not found or max(rgb) > 255:
            raise invalid(
                f"Line {number} of {path} is {line!r}. Expected name:R,G,B:: with each of R, G "
                "and B from 0 to 255."
            )
        color = "#" + bytes(rgb).hex()
        if same := [name for name, each in entries if each == color]:
            raise invalid(
                f"{path} gives {same[0]!r} and {found[1]!r} one colour, so masks cannot tell them "
                "apart. Change one's colour in the labelling tool, and export again."
            )
        entries.append((found[1], color))
    _checked([name for name, _ in entries], path)
    return dict(entries)


def _checked(names: list[str], path: Path) -> list[str]:
    if "" in names:
        raise invalid(
            f"Line {names.index('') + 1} of {path} is blank. A line's position is its class id, "
            "so remove the line or name the class."
        )
    if not 2 <= len(names) <= UNLABELLED:
        raise invalid(
            f"{path} lists {len(names)} classes. Expected 2 to {UNLABELLED}, one a line, with the "
            "background among them."
        )
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise invalid(f"{path} lists {name!r} {count} times. Give each class its own name.")
    return names
