"""Write files atomically, and remove what a killed process left behind.

A process holds a shared lock on a folder while it has temporary files there. The lock is released
when the process dies, so whoever gets the exclusive lock knows that those files are abandoned.
"""

import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl

MAX_FOLDER_DEPTH = 100
"""Python walks, makes and removes folders by recursion, so it cannot go much deeper."""

_PARTIAL_FILES = f".*.{'[0-9a-f]' * 8}.partial"
_SCRATCH_PREFIX = "camn-scratch-"


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, which replaces `path` if the block raises no error."""
    with _partial_beside(path) as partial:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)


def write_atomically(path: Path, data: bytes) -> None:
    """Write a file so that a reader sees either all of the old one or all of the new one."""
    with atomic_path(path) as partial:
        partial.write_bytes(data)


def try_link(source: Path, target: Path) -> bool:
    """Atomically make `target` a hard link to `source`. Return whether that succeeded."""
    with suppress(OSError), _partial_beside(target) as partial:
        partial.hardlink_to(source.resolve())
        partial.replace(target)
        return True
    return False


def remove_partial_files(folder: Path, *, recursive: bool = False) -> None:
    """Remove the unfinished files of killed processes. A folder in use is left for next time."""
    with suppress(OSError):
        for path in list((folder.rglob if recursive else folder.glob)(_PARTIAL_FILES)):
            with suppress(OSError), _lock(path.parent, exclusive=True) as abandoned:
                if abandoned:
                    path.unlink()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a temporary folder, after removing any that killed processes left behind."""
    for old in Path(tempfile.gettempdir()).glob(f"{_SCRATCH_PREFIX}*"):
        with suppress(OSError), _lock(old, exclusive=True) as abandoned:
            if abandoned and any(old.iterdir()):  # an empty one may be about to be locked
                shutil.rmtree(old)
    folder = Path(tempfile.mkdtemp(prefix=_SCRATCH_PREFIX))
    try:
        with _lock(folder):
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _partial_beside(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.partial")
    with _lock(path.parent):
        try:
            yield partial
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def _lock(folder: Path, exclusive: bool = False) -> Iterator[bool]:
    """Lock a folder with flock, and yield whether that succeeded. On Windows it never does.

    An exclusive lock is non-blocking.
    """
    with ExitStack() as stack:
        held = False
        if sys.platform != "win32":
            with suppress(OSError):
                descriptor = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                mode = fcntl.LOCK_EX | fcntl.LOCK_NB if exclusive else fcntl.LOCK_SH
                fcntl.flock(descriptor, mode)
                held = True
        yield held
