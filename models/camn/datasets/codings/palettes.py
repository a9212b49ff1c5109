"""Check that the masks' palettes agree, and take the classes' colours from them."""

from collections.abc import Collection
from itertools import combinations

from camn.datasets.codings.swatches import Census, Coding, Swatch
from camn.datasets.lists import invalid
from camn.images.classes import class_colors, hex_color
from camn.images.label_maps import UNLABELLED
from camn.notices import Notice


def palette_greys(swatches: Collection[Swatch], count: int, census: Census) -> dict[Swatch, float]:
    """Return the grey of each palette entry, if the ids are there and not in the indices.

    A GIF of greys is saved so. Raise InputError if palettes of other colours contradict each other.
    """
    entries = [each for each in swatches if each.kind == "palette"]
    clash = find_clash(entries)
    if all(len(set(each.rgb)) == 1 for each in entries):
        greys = {each: float(each.rgb[0]) for each in entries}
        highest = max(set(greys.values()) - {UNLABELLED}, default=0)
        return greys if clash or 0 < highest < count else {}
    if clash:
        one, other = clash
        raise invalid(
            f"The colour {one.color} is palette entry {one.number} in {census.first_file[one]}, "
            f"but entry {other.number} in {census.first_file[other]}. If a colour is a class, add "
            "a labelmap.txt with a line name:R,G,B:: for each. If an entry is, add --coding ids."
        )
    return {}


def find_clash(entries: Collection[Swatch]) -> tuple[Swatch, Swatch] | None:
    """Return two entries with one colour, where one's index has another colour elsewhere."""
    by_color: dict[str | None, list[Swatch]] = {}
    colors: dict[float | None, set[str | None]] = {}
    for each in entries:
        if each.number != UNLABELLED:
            by_color.setdefault(each.color, []).append(each)
            colors.setdefault(each.number, set()).add(each.color)
    pairs = (pair for same in by_color.values() for pair in combinations(same, 2))
    return next((pair for pair in pairs if any(len(colors[e.number]) > 1 for e in pair)), None)


def with_palette_colors(coding: Coding) -> Coding:
    """Give the classes the colours of the masks' palette, unless they have their own."""
    entries = {
        each: id_
        for each, id_ in coding.ids.items()
        if each.kind == "palette" and id_ != UNLABELLED
        if not id_ or each.color != hex_color([id_] * 3)  # an id as a grey is no colour to draw in
    }
    found = {id_: str(each.color) for each, id_ in entries.items()}
    if coding.legend.colors or not found.keys() - {0}:
        return coding
    notices = list(coding.notices)
    if odd := next((each for each, id_ in entries.items() if found[id_] != each.color), None):
        message = (
            f"The masks' palettes differ: entry {odd.number} is {odd.color} in some and "
            f"{found[entries[odd]]} in others. An entry was taken for a class. If a colour is one, "
            "add a labelmap.txt of lines name:R,G,B::"
        )
        notices.append(Notice(code="palettes_differ", message=message))
    colors = [found.get(*pair) for pair in enumerate(class_colors(coding.legend.names))]
    return coding._replace(legend=coding.legend._replace(colors=colors), notices=notices)
