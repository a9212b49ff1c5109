"""Find the picture that a line of a list, or an entry of a label file, refers to."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from posixpath import basename, dirname

from camn.datasets import words
from camn.datasets.pairing import name_keys
from camn.datasets.tree import shared_start, stem_of
from camn.images.folders import is_picture


class Finder:
    """Looks pictures up by a name, a number, or a path that may be from another machine."""

    def __init__(self, pictures: Sequence[str]) -> None:
        self._pictures = pictures
        self._by_file_name = _grouped((each, {_parts(each)[-1]}) for each in pictures)

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        return _grouped(
            (picture, {"/".join(_parts(picture)[-2:]), *keys, *map(_unpadded, keys)})
            for picture, keys in name_keys(self._pictures)
        )

    def find(self, reference: str, split: str | None = None, near: str = "") -> list[str]:
        """Return the pictures that fit best: one, unless the reference is wrong or ambiguous.

        Among namesakes, those in a folder of `split` win, then those whose path ends most like the
        reference, then those nearest to the file `near`.
        """
        parts = _parts(reference)
        if len(found := self._by_file_name.get(parts[-1], [])) == 1:
            return found
        stem = stem_of(parts[-1]) if is_picture(parts[-1]) else parts[-1]
        keys = ("/".join(parts[-2:]), parts[-1], stem, _unpadded(stem))
        found = next(filter(None, map(self._by_key.get, keys)), [])
        if len(found) < 2:
            return found

        def fit(picture: str) -> tuple[int, bool, bool, int]:
            own = _parts(picture)
            return (
                shared_start(own[-2::-1], parts[-2::-1]),
                split is not None and words.split_in(dirname(picture), loosely=True) == split,
                basename(reference) in (basename(picture), stem_of(picture)),
                shared_start(own[:-1], _parts(near)[:-1]),
            )

        best = max(map(fit, found))
        return [each for each in found if fit(each) == best]


def _grouped(keyed: Iterable[tuple[str, set[str]]]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for picture, keys in keyed:
        for key in keys:
            groups.setdefault(key, []).append(picture)
    return groups


def _parts(path: str) -> list[str]:
    return words.folded(path).replace("\\", "/").split("/")


def _unpadded(key: str) -> str:
    """Return a number without its leading zeros, as spreadsheets and YAML lists have it."""
    return key.lstrip("0") or "0" if key.isdecimal() else key
