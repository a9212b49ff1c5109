"""Outputs that camn can recognise: a rerun skips finished ones, and spares the user's files."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from camn.system.files import atomic_path, sha256_of, write_atomically

_KEYWORD = "camn"
_END = b"IEND\xaeB`\x82"


def write_marked(path: Path, image: Image.Image, mark: str) -> None:
    text, buffer = PngInfo(), io.BytesIO()
    text.add_text(_KEYWORD, mark)
    image.save(buffer, "PNG", pnginfo=text, compress_level=3)
    write_atomically(path, buffer.getvalue())


def standing(path: Path, mark: str) -> Literal["due", "finished", "foreign"]:
    """A file with no mark is the user's: a corrected label map, perhaps, or another picture."""
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return "due"
    label = b"tEXt" + _KEYWORD.encode() + b"\0"
    if label + mark.encode() in data and data.endswith(_END):
        return "finished"
    return "due" if label in data or not data else "foreign"


@contextmanager
def receipted_path(path: Path) -> Iterator[Path]:
    """As `atomic_path`, for a format that holds no mark: its hash is kept apart."""
    with atomic_path(path) as partial:
        yield partial
        # The old hash stays, in case a kill comes before the file is replaced.
        hashes = [sha256_of(each) for each in (partial, path) if each.exists()]
        write_atomically(_receipt(path), " ".join(hashes).encode())


def lacks_receipt(path: Path) -> bool:
    """Whether the file is there, and not as camn wrote it."""
    receipt = _receipt(path)
    return path.exists() and not (receipt.exists() and sha256_of(path) in receipt.read_text())


def _receipt(path: Path) -> Path:
    return path.parent / ".camn" / f"{path.name}.sha256"
