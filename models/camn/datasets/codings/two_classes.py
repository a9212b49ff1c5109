"""Masks of a foreground and a background: 0 and 255, black and a colour, or an alpha channel."""

from collections.abc import Mapping

from camn.datasets import words
from camn.datasets.class_lists import Legend, check_names, unnamed_legend
from camn.datasets.codings.swatches import BLACK, WHITE, Census, Coding, Swatch
from camn.datasets.lists import invalid
from camn.images.label_maps import UNLABELLED
from camn.notices import Notice

_ONLY_0_AND_255 = frozenset({0, UNLABELLED})


def coding_of(
    legend: Legend | None,
    is_second: Mapping[Swatch, bool],
    looks: tuple[str, str],
    code: str = "black_and_white",
) -> Coding:
    """Return a coding of two classes. `looks` describes the pixels of each, for its notice."""
    legend = with_background(legend or unnamed_legend([BLACK, WHITE]))
    if len(legend.names) != 2:
        raise invalid(
            f"The masks are read as {' and '.join(looks)}, which is two classes, but "
            f"{legend.source} lists {len(legend.names)}. Save them with one grey for each class."
        )
    first, second = (f"{look} is {name!r}" for look, name in zip(looks, legend.names, strict=True))
    notice = Notice(code=code, message=f"In the masks, {first}, and {second}.")
    ids = {swatch: int(each) for swatch, each in is_second.items()}
    return Coding(legend._replace(colors=legend.colors or [BLACK, WHITE]), ids, [notice], True)


def on_ground(
    legend: Legend | None, is_drawn: Mapping[Swatch, bool], looks: tuple[str, str], code: str
) -> Coding:
    """As `coding_of`, but what is not drawn is the background even if that is listed second."""
    if legend and any(map(words.is_background, legend.names[1:])):
        return coding_of(legend, {s: not each for s, each in is_drawn.items()}, looks[::-1], code)
    return coding_of(legend, is_drawn, looks, code)


def with_background(legend: Legend) -> Legend:
    """Put a background before the class of a list that has only one."""
    if len(legend.names) > 1 or words.is_background(legend.names[0]):
        check_names(legend.names, legend.source, least=2)
        return legend
    return legend._replace(
        names=["background", *legend.names],
        colors=legend.colors and [WHITE if legend.colors == [BLACK] else BLACK, *legend.colors],
        values=None if legend.values in (None, [1]) else [0, *(legend.values or [])],
    )


def by_alpha(legend: Legend | None, census: Census) -> Coding | None:
    """Read the alpha channel, if the masks have one and their colours say no more than it."""
    shown = {each.color for each in census.pixels if not each.clear}
    hidden = {each.color for each in census.pixels if each.clear}
    needs_colors = legend and (
        len(legend.names) > 2 or (shown - {BLACK}) & {*(legend.colors or ())}
    )
    if not shown or not hidden or (needs_colors and len(shown | hidden) > 1):
        return None
    has_one_ink = len(shown) == 1 and hidden <= {BLACK, WHITE, *shown}
    is_cut_out = legend is not None and len(shown | hidden) > 3
    if not (has_one_ink or is_cut_out):
        return None
    is_drawn = {each: not each.clear for each in census.pixels}
    return on_ground(legend, is_drawn, ("transparent", "opaque"), "mask_in_alpha")


def by_white(
    legend: Legend | None, numbers: Mapping[Swatch, float], census: Census
) -> Coding | None:
    """Read 255 as the second class, unless an id 1 shows that it means unlabelled.

    A white 1, as in a 1-bit file, is the same as 255. Raise InputError if the masks disagree.
    """
    with_1 = [held for held in census.files if 1 in held]
    has_both = any(UNLABELLED in held for held in with_1)
    if not has_both and all(each.color == WHITE for each in numbers if numbers[each] == 1):
        is_second = {each: n > 0 for each, n in numbers.items() if n in (0, 1, UNLABELLED)}
        return coding_of(legend, is_second, ("0", "255"))
    zeros, ones, whites = map(census.pixels_of, (0, 1, UNLABELLED))
    are_strokes = zeros < whites < 1000 * ones
    few_files = sum(census.files[held] for held in with_1) <= census.files[_ONLY_0_AND_255]
    is_odd = not has_both or (few_files and 10 * ones < whites)
    if with_1 and _ONLY_0_AND_255 in census.files and is_odd and not are_strokes:
        raise invalid(
            f"{census.example[with_1[0]]} has the value 1, but {census.example[_ONLY_0_AND_255]} "
            "has only 0 and 255. If 255 is the second class, add --coding binary. If it is "
            "unlabelled, add --coding ids."
        )
    return None
