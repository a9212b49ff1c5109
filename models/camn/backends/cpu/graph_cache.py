"""Rewritten graphs on disk, so that a later start need not import onnx and quantise again.

A file holds the SHA-256 of the rest, and then the rest. Any file may be deleted at any time.
"""

import functools
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from camn.system.files import remove_partial_files, write_atomically
from camn.system.fingerprints import fingerprint, sha256_of

_HASH_BYTES = 64


def cached(folder: Path | None, key: str, make: Callable[[], bytes]) -> bytes:
    """Return the bytes stored under `key`, or make and store them. None stores nothing."""
    if folder is None:
        return make()
    path = folder / f"{_code_version()}-{key}.graph"
    with suppress(OSError), path.open("rb") as file:
        sha256 = file.read(_HASH_BYTES)
        if sha256_of(data := file.read()).encode() == sha256:
            return data
    data = make()
    with suppress(OSError):  # a read-only or full disk only costs time
        remove_partial_files(folder)
        for other in folder.glob("*.graph"):
            if not other.name.startswith(_code_version()):
                other.unlink()
        write_atomically(path, sha256_of(data).encode() + data)
    return data


@functools.cache
def _code_version() -> str:
    """Return a hash of the code that rewrites graphs."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return fingerprint(*(path.read_bytes() for path in sources))[:8]
