"""Find the picture files in a folder. Labelling, data sets and indexes all use this one walk."""

import os
from collections import deque
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from camn.errors import InputError
from camn.images.decoding import SUFFIXES


def walk_pictures(
    top: Path, skip: Collection[Path] = (), on_error: Callable[[OSError], None] | None = None
) -> Iterator[tuple[Path, list[str]]]:
    """Yield each folder at any depth, with the sorted names of the picture files in it.

    Hidden files and folders are left out, as are the folders in `skip`. Symlinks are followed
    last, so each folder is yielded once, under its real path if that is below `top`. A folder that
    cannot be listed raises InputError, unless `on_error` is given.
    """
    visited = {each.resolve() for each in skip}
    pending = deque([top])
    while pending:
        for found, subfolders, files in os.walk(
            pending.popleft(), onerror=on_error or _raise_unreadable
        ):
            folder = Path(found)
            if folder != top and folder.resolve() in visited:
                subfolders.clear()
                continue
            visited.add(folder.resolve())
            subfolders[:] = sorted(each for each in subfolders if not each.startswith("."))
            pending.extend(folder / each for each in subfolders if (folder / each).is_symlink())
            yield folder, sorted(filter(_is_picture, files))


def find_pictures(top: Path) -> list[Path]:
    """Return the sorted paths of all picture files that `walk_pictures` finds."""
    return sorted(folder / name for folder, names in walk_pictures(top) for name in names)


def _is_picture(name: str) -> bool:
    return not name.startswith(".") and Path(name).suffix.lower() in SUFFIXES


def _raise_unreadable(error: OSError) -> None:
    raise InputError(f"Cannot list {error.filename}: {error.strerror}.", "unreadable_file")
