"""Decide which class each pixel value stands for, once for all the masks of a data set."""

from camn.datasets import words
from camn.datasets.class_lists import VOC_LEGEND, Legend, heading_notice
from camn.datasets.codings import colors, numbers, two_classes, unnamed
from camn.datasets.codings.palettes import with_palette_colors
from camn.datasets.codings.swatches import Census, Coding, Swatch
from camn.images.label_maps import UNLABELLED
from camn.notices import Notice


def choose_coding(legend: Legend | None, census: Census, is_voc: bool, as_ids: bool) -> Coding:
    """Return the one coding that fits the masks, or raise InputError if two do.

    `as_ids` takes grey values and palette indices for class ids, whatever else they might be.
    """
    if coding := two_classes.by_alpha(legend, census):
        return coding
    unlabelled = {
        each: UNLABELLED
        for each in census.pixels
        if each.kind == "nodata" or (each.clear and census.clear_beside_twin)
    }
    swatches = [each for each in census.pixels if each not in unlabelled]
    legend = (
        _fitted(legend, swatches, census) if legend else _voc_legend(swatches) if is_voc else None
    )
    if legend is None:
        coding = unnamed.by_value(swatches, census, as_ids)
    elif legend.colors and not as_ids:
        coding = colors.by_listed_color(legend, swatches, census)
    else:
        coding = numbers.by_number(legend, swatches, census, as_ids)
        coding = colors.with_unlisted_colors(coding, swatches, is_voc)
    background = words.background_id(coding.legend.names)
    clear = {each: background for each in swatches if each.clear}  # if it hides no class's value
    return with_palette_colors(coding._replace(ids=clear | coding.ids | unlabelled))


def _fitted(legend: Legend, swatches: list[Swatch], census: Census) -> Legend:
    """Let the masks settle whether a list's first line is a heading, and what its numbers are."""
    held = {each.number for each in swatches} - {UNLABELLED}
    first, *others = legend.names
    if _numbers_are_in_names(legend, held):
        message = (
            f"The masks have values that no line of {legend.source} starts with, so each line is "
            f"a whole name: 0 is {legend.lines[0]!r}. To say otherwise, number the lines in order."
        )
        notice = Notice(code="values_renumbered", message=message)
        return Legend(legend.source, list(legend.lines), files=legend.files, notices=[notice])
    if legend.heading and len(legend.names) in held:
        return legend._replace(names=[legend.heading, *legend.names], notices=())
    is_plain = not (legend.colors or legend.is_numbered) and len(others) > 1
    is_shifted = held == set(range(len(others))) and census.pixels_of(0) > census.pixels_of(1)
    if is_plain and is_shifted and words.is_background(others[0]):
        return legend._replace(
            names=others, notices=[heading_notice(legend.source, first, others[0])]
        )
    return two_classes.with_background(legend)


def _numbers_are_in_names(legend: Legend, held: set[float | None]) -> bool:
    """Return whether lines such as `3 severe`, out of order, fit the masks only by position."""
    numbers = [int(line.split()[0]) for line in legend.lines]
    fits_positions = held <= set(range(len(numbers)))
    return numbers != sorted(numbers) and fits_positions and not held <= set(numbers)


def _voc_legend(swatches: list[Swatch]) -> Legend | None:
    """Return PASCAL VOC's classes, unless the masks are black and white or have other colours."""
    known = colors.voc_ids(len(VOC_LEGEND.names))
    other_colors = any(each.kind == "color" and each.color not in known for each in swatches)
    if other_colors or {each.number for each in swatches} == {0, UNLABELLED}:
        return None
    message = "There is no class list, so the classes are PASCAL VOC's 21."
    return VOC_LEGEND._replace(notices=[Notice(code="voc_classes", message=message)])
