"""The classes that a user names for teaching."""

import re
from collections.abc import Sequence

from camn.errors import InputError
from camn.images.classes import ClassInfo, class_colors, names_fault
from camn.images.label_maps import UNLABELLED


def name_classes(names: Sequence[str], colors: Sequence[str] | None) -> tuple[ClassInfo, ...]:
    """Return a class for each name. `colors` has an `rrggbb` for each, with or without a `#`."""
    _check_count(len(names))
    if fault := names_fault(names):
        raise _invalid(f"The list {fault}.")
    colors = class_colors(names) if colors is None else colors
    if len(colors) != len(names) or not all(re.fullmatch("(?i)#?[0-9a-f]{6}", c) for c in colors):
        raise _invalid(
            f"The colours are {','.join(colors)!r}. Expected {len(names)} like ff8800, one for "
            "each class."
        )
    return tuple(
        ClassInfo(id=number, name=name, color=f"#{colors[number][-6:].lower()}")
        for number, name in enumerate(names)
    )


def with_classes(known: Sequence[ClassInfo], added: Sequence[ClassInfo]) -> tuple[ClassInfo, ...]:
    """Return `known`, then the classes of `added` with new names. A colour in use is replaced."""
    classes = {each.name: each for each in known}
    _check_count(len(classes.keys() | {each.name for each in added}))
    for each in added:
        if each.name not in classes:
            used = {other.color for other in classes.values()}
            choices = [each.color, *class_colors([""] * 2 * UNLABELLED)]
            color = next(choice for choice in choices if choice not in used)
            classes[each.name] = ClassInfo(id=len(classes), name=each.name, color=color)
    return tuple(classes.values())


def _check_count(count: int) -> None:
    if not 0 < count <= UNLABELLED:
        raise _invalid(f"There are {count} classes. Expected 2 to {UNLABELLED}, such as soil,crop.")


def _invalid(message: str) -> InputError:
    return InputError(message, "invalid_classes")
