"""Masks whose grey values or palette indices number the classes."""

from collections.abc import Collection, Sequence

import numpy as np

from camn.datasets import words
from camn.datasets.class_lists import Legend
from camn.datasets.codings import two_classes
from camn.datasets.codings.palettes import palette_greys
from camn.datasets.codings.swatches import Census, Coding, Swatch
from camn.images.label_maps import UNLABELLED
from camn.notices import Notice, first_few

_MIN_GREY_STEP = 16
_MAX_VOID_SHARE = 0.05
"""With ids that count from 1, the value 0 is taken for unlabelled if it is rarer than this."""


def by_number(
    legend: Legend, swatches: list[Swatch], census: Census, as_ids: bool = False
) -> Coding:
    """Read the numbers as the list gives them, or as ids, ids from 1, spread greys or 0 and 255."""
    count = len(legend.names)
    numbers = {each: each.number for each in swatches if each.number is not None}
    if not as_ids:
        numbers |= palette_greys(numbers, count, census)
    present = set(numbers.values())
    may_be_white = count == 2 and UNLABELLED in present and not (as_ids or legend.values)
    if may_be_white and (coding := two_classes.by_white(legend, numbers, census)):
        return coding
    listed = legend.values or list(range(count))
    values = listed if as_ids else _class_values(legend, present, census) or listed
    table = {0: UNLABELLED, UNLABELLED: UNLABELLED} | {each: n for n, each in enumerate(values)}
    ids = {swatch: table[number] for swatch, number in numbers.items() if number in table}
    drops_0 = 0 in present and 0 not in values
    if values == listed and not drops_0:
        return Coding(legend, ids)
    meanings = [f"{each:g} is {name!r}" for each, name in zip(values, legend.names, strict=True)]
    message = (
        f"In the masks, {'0 is unlabelled, ' * drops_0}{first_few(meanings)}. To say otherwise, "
        f"start each line of {legend.source} with its value: `0 background`."
    )
    return Coding(legend, ids, [Notice(code="values_renumbered", message=message)])


def _class_values(legend: Legend, present: set[float], census: Census) -> Sequence[float] | None:
    """Return each class's value, where the masks show that the list's own are not meant."""
    count = len(legend.names)
    from_0, from_1 = list(range(count)), list(range(1, count + 1))
    inner = present - {UNLABELLED}
    if inner <= set(from_0):
        return from_0 if legend.values == from_1 and 0 in inner else None  # the lines are numbered
    if legend.values:
        return None
    # If 0 is common, it may be a class that the list lacks.
    zeros = census.pixels_of(0)
    is_void = zeros < _MAX_VOID_SHARE * census.pixels.total()
    says_from_0 = legend.is_numbered or (zeros and words.is_background(legend.names[0]))
    if inner <= {0, *from_1} and is_void and not says_from_0:
        return from_1
    return _evenly_spread(present, count) or _evenly_spread(inner, count)


def _evenly_spread(numbers: Collection[float], count: int) -> list[float] | None:
    """Return the values in order, if there is one for each class and they are like 0, 128, 255."""
    steps = np.diff(sorted(numbers))
    even = len(numbers) == count and steps.min() >= _MIN_GREY_STEP and np.ptp(steps) <= 2
    return sorted(numbers) if even else None
