"""Find the pictures under some paths, and give each a name of its own for its output."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from camn.errors import InputError
from camn.images.decoding import SUFFIXES


class Source(NamedTuple):
    path: Path
    relative: PurePosixPath
    """From the folder that holds all the given paths."""
    name: str
    """`relative` without its suffix, or with it where another picture would get the same name."""


class Sources:
    """It lists one folder at a time, so it can be walked twice and never holds the whole tree."""

    def __init__(self, paths: Sequence[Path], out: Path) -> None:
        given = {Path(os.path.abspath(path)): path for path in paths}  # noqa: PTH100  (keeps links)
        for path in given.values():
            if not path.exists():
                raise InputError(f"{path} does not exist.", "unreadable_file")
        self._out = out.resolve()
        folders = {path for path in given if path.is_dir()}
        self._folders = sorted(each for each in folders if folders.isdisjoint(each.parents))
        self._files: dict[Path, list[str]] = {}
        for path in sorted(given.keys() - folders):
            if not any(_is_found_in(path, folder) for folder in self._folders):
                self._files.setdefault(path.parent, []).append(path.name)
        self._root = Path(os.path.commonpath([*self._folders, *self._files]))
        for folder in self._folders:
            if (self._out / folder.relative_to(self._root)).resolve() == folder.resolve():
                raise InputError(
                    f"--out is {out}, which puts outputs among the pictures in {given[folder]}. "
                    "Choose another folder, so that none is labelled in its turn."
                )
        self.unlisted: dict[Path, str] = {}
        """The folders that could not be read, and why."""

    def __iter__(self) -> Iterator[Source]:
        loose, seen = self._files.copy(), {self._out}
        for top in self._folders:
            for found, folders, files in os.walk(top, onerror=self._note, followlinks=True):
                folder = Path(found)
                seen.add(folder.resolve())  # a link may lead back up
                folders[:] = sorted(
                    each
                    for each in folders
                    if not each.startswith(".") and (folder / each).resolve() not in seen
                )
                yield from self._named(
                    folder, [*filter(_is_picture, files), *loose.pop(folder, [])]
                )
        for folder, files in loose.items():
            yield from self._named(folder, files)

    def _named(self, folder: Path, files: Sequence[str]) -> Iterator[Source]:
        """Case is ignored, as some file systems do."""
        taken = Counter(
            each.casefold() for file in files for each in {file, PurePosixPath(file).stem}
        )
        for file in sorted(files):
            relative = PurePosixPath((folder / file).relative_to(self._root).as_posix())
            own_place = (self._out / relative.with_suffix(".png")) == folder.resolve() / file
            alone = taken[relative.stem.casefold()] == 1 and not own_place
            yield Source(
                folder / file, relative, str(relative.with_suffix("") if alone else relative)
            )

    def _note(self, error: OSError) -> None:
        self.unlisted[Path(error.filename)] = f"Cannot list it: {error.strerror}."


def _is_picture(name: str) -> bool:
    return not name.startswith(".") and PurePosixPath(name).suffix.lower() in SUFFIXES


def _is_found_in(path: Path, folder: Path) -> bool:
    inside = folder in path.parents
    return (
        inside and _is_picture(path.name) and "/." not in f"/{path.relative_to(folder).as_posix()}"
    )
