"""The shape indexes in CAMN_HOME, and the `default` one, which is generated on first use.

indexes/NAME.index            a user's
built-in/default-N.index      N is the generator's version, so an upgrade makes a new one
"""

import logging
import threading
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from camn.errors import InputError, NotFoundError, UnavailableError
from camn.shapes import generator
from camn.shapes.builder import IndexBuilder
from camn.shapes.index import IndexHeader, ShapeIndex
from camn.system.files import built_in_folder, check_name, is_name

DEFAULT = "default"

_log = logging.getLogger(__name__)


def check_own_name(name: str) -> None:
    """Refuse a name that a user's index cannot have."""
    if check_name(name).lower() == DEFAULT:
        raise InputError(f"{name!r} is the built-in index's name. Choose another.", "reserved_name")


class IndexStore:
    """Threads can share it. Each index stays mapped until its file is replaced."""

    def __init__(self, home: Path) -> None:
        self._root = home / "indexes"
        self._default_path = built_in_folder(home) / f"{DEFAULT}-{generator.VERSION}.index"
        self._default: ShapeIndex | None = None
        self._opened: dict[str, tuple[tuple[int, int, int], ShapeIndex]] = {}
        self._lock, self._default_lock = threading.Lock(), threading.Lock()

    def names(self) -> list[str]:
        own = {path.stem for path in self._root.glob("*.index") if is_name(path.stem)}
        return [DEFAULT, *sorted(own - {DEFAULT})]

    def headers(self) -> dict[str, IndexHeader]:
        """Describe every index. One that cannot be read is logged, and hides no other."""
        found = {DEFAULT: self.open(DEFAULT).header}
        for name in self.names()[1:]:
            try:
                found[name] = IndexHeader.read(self._path(name))
            except UnavailableError as error:
                _log.warning("%s", error)
        return found

    def open(self, name: str) -> ShapeIndex:
        """Return the index as it is on disk now."""
        if name == DEFAULT:
            with self._default_lock:
                self._default = self._default or self._open_default()
                return self._default
        with self._lock:
            try:
                if not is_name(name):
                    raise FileNotFoundError
                status = self._path(name).stat()
            except OSError:
                self._opened.pop(name, None)
                raise NotFoundError(
                    f"There is no index {name!r}. Choose from: {', '.join(self.names())}. "
                    "`camn index build` makes one.",
                    "unknown_index",
                ) from None
            stamp = status.st_ino, status.st_mtime_ns, status.st_size
            if name not in self._opened or self._opened[name][0] != stamp:
                self._opened[name] = stamp, ShapeIndex.open(self._path(name))
            return self._opened[name][1]

    def install(self, index: ShapeIndex) -> Path:
        """Save an index under its name. An older one goes once this one is whole."""
        check_own_name(index.name)
        try:
            index.save(self._path(index.name))
        except OSError as error:
            raise UnavailableError(
                f"Cannot write the index {index.name!r} in {self._root}: {error.strerror}. "
                "Set CAMN_HOME to a writable folder with free space.",
                "home_not_writable",
            ) from error
        return self._path(index.name)

    def _path(self, name: str) -> Path:
        return self._root / f"{name}.index"

    def _open_default(self) -> ShapeIndex:
        path = self._default_path
        with suppress(UnavailableError):
            return ShapeIndex.open(path, DEFAULT)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_name(f".{DEFAULT}.lock")):
                with suppress(UnavailableError):  # another process was first
                    return ShapeIndex.open(path, DEFAULT)
                for older in path.parent.glob(f"*{DEFAULT}-*.index*"):
                    older.unlink()
                _generate().save(path)
                return ShapeIndex.open(path, DEFAULT)
        except OSError as error:
            _log.warning("The default index stays in memory: cannot write %s: %s", path, error)
            return _generate()


def _generate() -> ShapeIndex:
    builder = IndexBuilder(true_sizes=False)
    for shape in generator.generated_shapes():
        builder.add_image([shape])
    return builder.finish(DEFAULT)
