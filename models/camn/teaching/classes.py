"""The classes that a user names for teaching."""

import re
from collections import Counter
from collections.abc import Sequence

from camn.errors import InputError
from camn.images.classes import ClassInfo, class_colors
from camn.images.label_maps import UNLABELLED

_MAX_NAME = 100


def with_classes(
    known: Sequence[ClassInfo], names: Sequence[str], colors: Sequence[str] | None
) -> tuple[ClassInfo, ...]:
    """Return the `known` classes, followed by those of `names` that are new.

    `colors` has an `#rrggbb` for each name, with or without the `#`.
    """
    _check_names(names)
    all_names = list(dict.fromkeys([*(each.name for each in known), *names]))
    if len(all_names) > UNLABELLED:
        raise _invalid(f"There are {len(all_names)} classes. Expected at most {UNLABELLED}.")
    chosen = dict(zip(all_names, class_colors(all_names), strict=True))
    if colors is not None:
        if len(colors) != len(names) or not all(map(_is_color, colors)):
            raise _invalid(
                f"The colours are {','.join(colors)!r}. Expected {len(names)} like ff8800, one "
                "for each class."
            )
        given = {name: f"#{each[-6:].lower()}" for name, each in zip(names, colors, strict=True)}
        if not {each.color for each in known} & set(given.values()):
            chosen |= given
    added = (ClassInfo(id=n, name=name, color=chosen[name]) for n, name in enumerate(all_names))
    return (*known, *list(added)[len(known) :])


def _check_names(names: Sequence[str]) -> None:
    if not names:
        raise _invalid("No class is named. Name one for each value in the strokes: soil,crop.")
    for name, count in Counter(names).items():
        if not 0 < len(name) <= _MAX_NAME or re.search(r"[\x00-\x1f\ud800-\udfff]", name):
            raise _invalid(
                f"A class is named {name[: _MAX_NAME + 1]!r}. Expected 1 to {_MAX_NAME} "
                "characters on one line."
            )
        if count > 1:
            raise _invalid(f"{count} classes are named {name!r}. Give each its own name.")


def _is_color(text: str) -> bool:
    return re.fullmatch("#?[0-9a-fA-F]{6}", text) is not None


def _invalid(message: str) -> InputError:
    return InputError(message, "invalid_classes")
