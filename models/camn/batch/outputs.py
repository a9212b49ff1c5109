"""Record where each output came from, so that a rerun knows what to skip, redo or leave alone."""

import errno
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple, cast

from PIL import Image

from camn.errors import InputError
from camn.formats.png import encode_png, with_text
from camn.images.decoding.tiff_pages import list_frames
from camn.system.fingerprints import sha256_of
from camn.system.locations import Location, Url, absolute, local_copy, location_of, replacing, write

WORK_FOLDER = ".camn"
TIFF_SUFFIXES = ".tif", ".tiff"
HOW_TO_REPLACE = "Move it, choose another --out, or replace it with --overwrite."

_TEXT_SUFFIXES = ".geojson", ".txt", ".yaml"
_NAME_ERRORS = (errno.ENAMETOOLONG, errno.EISDIR, errno.ENOTDIR, errno.EEXIST)
_KEYWORD = "camn"
_MARK = re.compile(
    rb"(?:tEXt%b\0|^camn )([0-9a-f]{32}) (?:([0-9a-f]{32}) ([0-9a-f]{32}))?" % _KEYWORD.encode()
)
"""Matches a `Mark` in a file. Earlier releases wrote only the first fingerprint."""
_PNG_END = b"IEND\xaeB`\x82"


class Mark(NamedTuple):
    """An output's provenance: three hashes, in a PNG's tEXt chunk or a TIFF's description."""

    picture: str
    """The hash of the input file's bytes."""
    origin: str
    """The hash of the input's path, relative to the output folder."""
    settings: str
    """The hash of the model, its precision, the options and the format."""

    def __str__(self) -> str:
        return " ".join(self)


@contextmanager
def blaming_name(path: Location) -> Iterator[None]:
    """Raise InputError for an error that an output's path causes, which fails only that picture.

    Others stop the job, since a full or read-only disk would fail every picture.
    """
    try:
        yield
    except OSError as error:
        if error.errno not in _NAME_ERRORS:
            raise
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def describe(mark: Mark | str) -> str:
    """Return a TIFF's description that holds `mark`."""
    return f"{_KEYWORD} {mark}"


def write_marked(path: Location, image: Image.Image | bytes, mark: Mark | str) -> None:
    """Write atomically: an image as a PNG with `mark` in a tEXt chunk, or a text file's bytes.

    A text file's mark is in its receipt, after the hash of the content that it belongs to.
    """
    if isinstance(image, Image.Image):
        return write(path, with_text(encode_png(image), _KEYWORD, str(mark)))
    # The old line stays, in case the process is killed before the file is replaced.
    old = _receipt_lines(path)[-1:]
    write(
        _receipt(path, "mark"), b"\n".join([*old, f"{sha256_of(image)} {describe(mark)}".encode()])
    )
    return write(path, image)


def output_state(path: Location, mark: Mark) -> Literal["due", "finished", "foreign", "taken"]:
    """Compare the file at `path` with the mark of the output that should be there.

    `finished` is up to date. `due` is missing, stale or truncated, and must be written. `foreign`
    has no mark, so it is the user's. `taken` is the output of another picture.
    """
    try:
        data, is_whole = _read_marked(path)
    except FileNotFoundError:
        return "due"
    match = _MARK.search(data)
    if match is None:
        return "foreign" if data else "due"
    found = Mark(*(each.decode() for each in match.groups(b"")))
    if found.picture != mark.picture:
        return "due" if found.origin == mark.origin else "taken"
    return "finished" if found.settings == mark.settings and is_whole else "due"


def _read_marked(path: Location) -> tuple[bytes, bool]:
    """Return the bytes of an output that would hold its mark, and whether the file is whole."""
    if path.suffix in _TEXT_SUFFIXES:
        digest = f"{sha256_of(path.read_bytes())} ".encode()
        own = (each for each in reversed(_receipt_lines(path)) if each.startswith(digest))
        return next(own, b"edited").removeprefix(digest), True
    if path.suffix.lower() not in TIFF_SUFFIXES:
        data = path.read_bytes()
        return data, data.endswith(_PNG_END)
    with path.open("rb") as file:
        if not (size := file.seek(0, os.SEEK_END)):
            return b"", False
        file.seek(0)
        with suppress(Exception):  # tifffile raises many types on bad data
            page = list_frames(cast(BinaryIO, file))[0][0]
            end = max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True)))
            return f"{page.description}.".encode(), end <= size
    return b"unreadable", False


def _receipt_lines(path: Location) -> list[bytes]:
    try:
        return _receipt(path, "mark").read_bytes().splitlines()
    except FileNotFoundError:
        return []


def standing(path: Path, mark: str) -> Literal["due", "finished", "foreign"]:
    """As `output_state`, for a mark that is any text. Kept for backward compatibility."""
    data = path.read_bytes() if path.exists() else b""
    chunk = f"tEXt{_KEYWORD}\0"
    if (chunk + mark).encode() in data and data.endswith(_PNG_END):
        return "finished"
    return "due" if chunk.encode() in data or not data else "foreign"


def origin_of(path: Location, out: Location) -> str:
    """Return an input's path relative to the output folder, so both can be moved together."""
    if isinstance(path, Url):
        return str(path)
    real = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    with suppress(ValueError):  # they are on two Windows drives
        if isinstance(out, Path):
            return os.path.relpath(real, out.resolve())
    return str(real)


@contextmanager
def receipted_path(path: Location, inputs: Sequence[Location] = ()) -> Iterator[Path]:
    """As `atomic_path`, and also write a receipt, for a file that cannot hold a mark.

    The receipt is two sidecar files in `WORK_FOLDER`: the file's SHA-256, and its input paths.
    """
    with replacing(path) as partial:
        yield partial
        # The old hash stays, in case the process is killed before the file is replaced.
        hashes = [_hash_of(each) for each in (partial, path) if each.exists()]
        write(_receipt(path, "sha256"), " ".join(hashes).encode())
        origins = [origin_of(each, path.parent) for each in inputs]
        write(_receipt(path, "inputs"), json.dumps(origins).encode())


def lacks_receipt(path: Location) -> bool:
    """Return whether the file exists, and camn did not write it or it has been edited since."""
    receipt = _receipt(path, "sha256")
    return path.exists() and not (
        receipt.exists() and _hash_of(path).encode() in receipt.read_bytes()
    )


def dropped_inputs(path: Location, inputs: Sequence[Location]) -> list[Location]:
    """Return the input paths in the file's receipt that `inputs` no longer cover."""
    receipt = _receipt(path, "inputs")
    if not (path.exists() and receipt.exists()):
        return []
    out = path.parent.resolve()

    def located(origin: str) -> Location:
        found = location_of(origin)
        return absolute(out / found) if isinstance(found, Path) and isinstance(out, Path) else found

    now = {located(origin_of(each, out)) for each in inputs}
    before = map(located, json.loads(receipt.read_bytes()))
    return [each for each in before if now.isdisjoint([each, *each.parents])]


def _hash_of(path: Location) -> str:
    with local_copy(path) as copy:
        return sha256_of(copy)


def _receipt(path: Location, kind: str) -> Location:
    return path.parent / WORK_FOLDER / f"{path.name}.{kind}"
