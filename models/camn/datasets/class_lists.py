"""The classes that a data set declares: a list of names, a table, or CVAT's labelmap.txt."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from posixpath import basename
from typing import NamedTuple

from camn.datasets.lists import invalid, read_lines
from camn.images.label_maps import UNLABELLED
from camn.notices import Notice, first_few

VOC_CLASSES = (
    "background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair",
    "cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa",
    "train", "tvmonitor",
)  # fmt: skip

CLASS_LISTS = (
    "classes.txt", "labelmap.txt", "class_names.txt", "_classes.csv", "classes.csv",
    "class_dict.csv", "label_colors.txt", "obj.names", "labels.txt",
)  # fmt: skip
"""The file names that hold classes, in order of precedence."""
IGNORE = "__ignore__"
"""LabelMe's name for unlabelled pixels."""

_ENTRY = re.compile(r"(.+?)\s*:\s*(\d+)\s*,\s*(\d+)\s*,\s*(\d+)\s*(?::.*)?")
_GAP = r"(?:\s*[,;:=]\s*|\s+)"
_RGB = rf"(?P<r>\d{{1,3}}){_GAP}(?P<g>\d{{1,3}}){_GAP}(?P<b>\d{{1,3}})"
_ROWS = (
    rf"(?:\d+\s*[,;\t]\s*)?(?P<name>.+?){_GAP}{_RGB}",
    rf"{_RGB}{_GAP}(?P<name>.+)",
    rf"(?P<value>-1|\d{{1,9}})[.)]?{_GAP}(?P<name>.+)",
    r"(?P<name>.+?)\s*[,;:=\t]\s*(?P<value>-1|\d{1,9})",
)
"""The forms of a table's row. A file is a table if all its lines have one of them."""
_HEADING = re.compile(
    r"#\s.*|(?=.*(class|name|label|categor))"
    r"(\W|_|class(es)?|names?|labels?|category|categories|list|ids?|index|pixel|values?)+",
    re.IGNORECASE,
)
_VOID = ("void", "ignore", "unlabelled", "unlabeled")


class Legend(NamedTuple):
    """A data set's class names, and their colours or pixel values if it declares any."""

    source: str
    """Where the classes are declared, as named in error messages."""
    names: list[str]
    """A name's position is its id."""
    colors: list[str] | None = None
    """Each class's `#rrggbb`."""
    values: list[int] | None = None
    """Each class's value in a mask, if that is not its id."""
    files: Sequence[str] = ()
    notices: Sequence[Notice] = ()
    heading: str | None = None
    """A first line that was skipped, though it could be the name of a class."""


VOC_LEGEND = Legend("PASCAL VOC's list, used for want of a classes.txt,", list(VOC_CLASSES))


def find_legend(root: Path, files: Sequence[str]) -> Legend | None:
    """Read the class list that lies nearest to the root, if there is one among `files`.

    With classes.txt and labelmap.txt both, the first gives the ids and the second the colours.
    """
    ranked = sorted(
        (each.count("/"), CLASS_LISTS.index(name), each)
        for each in files
        if (name := basename(each).lower()) in CLASS_LISTS
    )
    if not ranked:
        return None
    first, *copies = (each for *rank, each in ranked if tuple(rank) == ranked[0][:2])
    legend = _read(root / first)
    for each in copies:  # Roboflow writes one for each split
        if _read(root / each)[1:4] != legend[1:4]:
            raise invalid(
                f"{root / first} and {each} list different classes. Make them agree, or put one "
                f"{basename(first)} in {root}."
            )
    labelmap = first.removesuffix(basename(first)) + "labelmap.txt"
    if basename(first) == "classes.txt" and labelmap in files:
        colors = _read_labelmap(root / labelmap)
        if absent := [name for name in legend.names if name not in colors]:
            raise invalid(
                f"{root / labelmap} has no colour for {absent[0]!r}, which {root / first} lists."
            )
        legend = legend._replace(colors=[colors[name] for name in legend.names])
        copies.append(labelmap)
    return legend._replace(files=[first, *copies])


def unnamed_legend(names: list[str]) -> Legend:
    """Return classes that are named by their `#rrggbb` or their number, with a notice."""
    by_color = names[0].startswith("#")
    how = "a labelmap.txt of lines name:R,G,B::" if by_color else "a classes.txt of lines `0 name`"
    message = (
        f"There is no class list, so the classes are named by their "
        f"{'colours' if by_color else 'numbers'}: {first_few(names)}. To name them, add {how}"
    )
    notice = Notice(code="classes_unnamed", message=message)
    return Legend("the labels", names, names if by_color else None, notices=[notice])


def check_names(names: list[str], source: object, least: int = 1) -> list[str]:
    """Return class names, or raise InputError if they are too few, too many or not distinct."""
    if not least <= len(names) <= UNLABELLED:
        raise invalid(
            f"{source} lists {len(names)} classes. Expected 2 to {UNLABELLED}, with the "
            "background among them."
        )
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise invalid(f"{source} lists {name!r} {count} times. Give each class its own name.")
    return names


def hex_color(rgb: Sequence[int]) -> str:
    """Return red, green and blue, each from 0 to 255, as `#rrggbb`."""
    return "#" + bytes(rgb).hex()


def voc_color(number: int) -> str:
    """Return a class id's `#rrggbb` in PASCAL VOC's colour map.

    The id's bits, lowest first, go to red, green and blue in turn, from their highest bit down.
    """
    rgb = (sum((number >> 3 * bit + c & 1) << 7 - bit for bit in range(3)) for c in range(3))
    return hex_color(list(rgb))


def _read(path: Path) -> Legend:
    if path.name.lower() == "labelmap.txt":
        colors = _read_labelmap(path)
        return Legend(path.name, list(colors), list(colors.values()))
    lines = read_lines(path)
    start = 0
    while start < len(lines) - 1 and _is_heading(lines, start):
        start += 1
    if "" in lines[start:]:
        raise invalid(
            f"Line {lines.index('', start) + 1} of {path} is blank. A line's position is its "
            "class id, so remove the line or name the class."
        )
    legend = _table(path, lines[start:]) or Legend(path.name, lines[start:])
    check_names(legend.names, path)
    if not start or lines[0] == IGNORE or "," in lines[0]:
        return legend
    heading = lines[0] if start == 1 and legend.names == lines[1:] else None
    message = (
        f"The first line of {path.name}, {lines[0]!r}, was taken for a heading, so the first class "
        f"is {legend.names[0]!r}. If it is a class, number the lines: `0 {lines[0]}`."
    )
    return legend._replace(
        notices=[Notice(code="heading_skipped", message=message)], heading=heading
    )


def _is_heading(lines: list[str], index: int) -> bool:
    """Return whether a line at the top of a class list is a title, a header or a count."""
    line, *rest = lines[index:]
    if line == IGNORE or (not line and index) or (len(rest) > 1 and _HEADING.fullmatch(line)):
        return True
    if line == str(len(rest)):
        return not any(map(str.isdecimal, rest))
    return bool(re.fullmatch(r"[^\d]*[,;\t][^\d]*", line) and _rows(rest))


def _rows(lines: list[str]) -> list[dict[str, str]]:
    for form in _ROWS:
        found = [re.fullmatch(form, line.replace('"', "")) for line in lines]
        if all(found):
            return [each.groupdict() for each in found if each]
    return []


def _table(path: Path, lines: list[str]) -> Legend | None:
    """Read lines that each have a name and a pixel value or a colour. None if they do not."""
    rows = _rows(lines)
    if not rows or len({row["name"] for row in rows}) < len(rows):  # as in `1 euro`, `2 euro`
        return None
    if "value" not in rows[0]:
        entries = [(row["name"], [int(row[each]) for each in "rgb"]) for row in rows]
        colors = _colors_by_name(entries, path)
        return Legend(path.name, list(colors), list(colors.values()))
    numbered = sorted(
        (value, row["name"])
        for row in rows
        if (value := int(row["value"])) >= 0
        and not (value == UNLABELLED and row["name"].strip("_").lower() in _VOID)
    )
    values = [value for value, _ in numbered]
    if len(set(values)) < len(values):
        raise invalid(f"{path} gives two classes one value. Give each class its own.")
    own_values = None if values == list(range(len(values))) else values
    return Legend(path.name, [name for _, name in numbered], values=own_values)


def _read_labelmap(path: Path) -> dict[str, str]:
    entries = []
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
        entries.append((found[1], rgb))
    return _colors_by_name(entries, path)


def _colors_by_name(entries: list[tuple[str, list[int]]], path: Path) -> dict[str, str]:
    check_names([name for name, _ in entries], path)
    names: dict[str, str] = {}
    for name, rgb in entries:
        if max(rgb) > 255:
            raise invalid(f"{path} gives {name!r} the colour {rgb}. Expected 0 to 255 for each.")
        if (first := names.setdefault(hex_color(rgb), name)) != name:
            raise invalid(
                f"{path} gives {first!r} and {name!r} one colour, so masks cannot tell them "
                "apart. Change one's colour in the labelling tool, and export again."
            )
    return {name: color for color, name in names.items()}
