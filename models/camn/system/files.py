"""Where camn keeps its files, and how it writes them so that a kill never leaves half of one."""

import hashlib
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from camn.errors import InputError

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


def resolve_home(home: str | os.PathLike[str] | None = None) -> Path:
    """Return `home`, else `CAMN_HOME`, else the user's data folder."""
    chosen = home or os.environ.get("CAMN_HOME") or platformdirs.user_data_dir("camn", False)
    return Path(chosen).expanduser().absolute()


def built_in_folder(home: Path) -> Path:
    """Where built-in models and indexes are assembled. An image keeps them out of its volume."""
    return Path(os.environ.get("CAMN_BUILT_IN") or home / "built-in")


def is_name(name: str) -> bool:
    """Whether `name` can name a model: it is one plain path component on every system."""
    return _NAME.fullmatch(name) is not None and not name.endswith(".")


def check_name(name: str) -> str:
    if not is_name(name):
        raise InputError(
            f"{name!r} is not a valid name. Use up to 64 letters, digits, '.', '_' or '-', "
            "starting with a letter or a digit.",
            "invalid_name",
        )
    return name


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It replaces `path` only if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes) -> None:
    with atomic_path(path) as partial:
        partial.write_bytes(data)
