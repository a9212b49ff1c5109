"""A shape index, and its file: one header, then arrays that are memory-mapped where they lie.

"CAMNINDX" | the header's length, 4 bytes, little-endian | the header, JSON | the arrays
"""

import hashlib
import json
import math
import mmap
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, NonNegativeInt

from camn.errors import UnavailableError, raise_if_exhausted
from camn.system.files import atomic_path

FORMAT_VERSION = 1

GRID = 32
"""A window is compared with the training shapes on a square grid of this many cells a side."""
SCALE_STEP = 2 ** (1 / 3)
"""Between the scales at which a training shape is kept."""
ANY_SCALE = 255
"""The scale of a window from a generated shape, which has no true size."""
REACH = 40
"""The patch tables hold offsets of up to this many pixels."""
PATCH_BITS = 1 << np.arange(9).reshape(3, 3)
"""A 3x3 patch's code is the sum of these over its set pixels."""

_MAGIC = b"CAMNINDX"
_ALIGNMENT = 64


class IndexArrays(NamedTuple):
    atlas: NDArray[np.uint8]
    """The training shapes at several scales, row after row: each cell's coverage, 0 to 255."""
    windows: NDArray[np.int32]
    """(windows, 2): where a window's first cell lies in `atlas`, and the length of a row there."""
    scales: NDArray[np.uint8]
    """(windows,): the side of a cell in the training picture's pixels, as a power of SCALE_STEP."""
    sketches: NDArray[np.uint64]
    """(windows, 4): each window reduced to 16x16 bits."""
    patch_counts: NDArray[np.float32]
    """(512,): how often each 3x3 patch occurs."""
    patch_means: NDArray[np.uint8]
    """(512, 2 * REACH + 1, 2 * REACH + 1): the mean shape around each patch, 0 to 255."""


_TYPES = IndexArrays("u1", "<i4", "u1", "<u8", "<f4", "u1")  # type: ignore[arg-type]


class IndexHeader(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    images: int
    shapes: int
    """A label map gives one shape for each of its labels."""
    content_hash: str
    """SHA-256 of the arrays' shapes and bytes."""
    array_shapes: dict[str, tuple[NonNegativeInt, ...]]

    @property
    def windows(self) -> int:
        return math.prod(self.array_shapes.get("windows", (0,))[:1])

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file:
                return cls.from_file(file, path)
        except OSError as error:
            raise_if_exhausted(error)
            raise _damaged(path, error.strerror) from error

    @classmethod
    def from_file(cls, file: BinaryIO, path: Path) -> Self:
        if file.read(len(_MAGIC)) != _MAGIC:
            raise _damaged(path, "it does not start as an index does")
        try:
            fields = json.loads(file.read(min(int.from_bytes(file.read(4), "little"), 2**20)))
            if fields["format_version"] > FORMAT_VERSION:
                raise UnavailableError(
                    f"The index {path.stem!r} has format {fields['format_version']}, and this "
                    f"camn reads up to {FORMAT_VERSION}. Upgrade camn.",
                    "index_too_new",
                )
            return cls.model_validate(fields)
        except (ValueError, KeyError, TypeError) as error:
            raise _damaged(path, "its header cannot be read") from error


@dataclass(frozen=True, eq=False)
class ShapeIndex:
    """What the CRF knows of shapes. It is read-only, and can be shared between threads."""

    name: str
    header: IndexHeader
    arrays: IndexArrays

    @classmethod
    def of(cls, name: str, arrays: IndexArrays, images: int, shapes: int) -> Self:
        header = IndexHeader(
            images=images,
            shapes=shapes,
            content_hash=_hash(arrays),
            array_shapes={field: array.shape for field, array in arrays._asdict().items()},
        )
        for array in arrays:
            array.flags.writeable = False
        return cls(name, header, arrays)

    @classmethod
    def open(cls, path: Path, name: str | None = None, *, verify: bool = True) -> Self:
        """Map a file. Its hash is checked, because the compiled loops trust its offsets."""
        try:
            with path.open("rb") as file:
                header, offset = IndexHeader.from_file(file, path), file.tell()
                mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            found: list[NDArray[Any]] = []
            for field, dtype in _TYPES._asdict().items():
                shape, offset = header.array_shapes[field], offset + -offset % _ALIGNMENT
                found.append(np.frombuffer(mapped, dtype, math.prod(shape), offset).reshape(shape))
                offset += found[-1].nbytes
        except OSError as error:
            raise_if_exhausted(error)
            raise _damaged(path, error.strerror) from error
        except (ValueError, KeyError, OverflowError) as error:
            raise _damaged(path, "it is cut short") from error
        arrays = IndexArrays(*found)
        if verify and _hash(arrays) != header.content_hash:
            raise _damaged(path, "its content differs from its hash")
        if hasattr(mmap, "MADV_DONTNEED"):  # hashing made every page resident
            mapped.madvise(mmap.MADV_DONTNEED)
        return cls(name or path.stem, header, arrays)

    def save(self, path: Path) -> None:
        """Replace `path` in one step. A process that has the old file mapped keeps it."""
        header = self.header.model_dump_json().encode()
        with atomic_path(path) as partial, partial.open("wb") as file:
            file.write(_MAGIC + len(header).to_bytes(4, "little") + header)
            for array in self.arrays:
                file.write(bytes(-file.tell() % _ALIGNMENT))
                file.write(array.data)


def _hash(arrays: IndexArrays) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(str(array.shape).encode())
        digest.update(array.data)
    return digest.hexdigest()


def _damaged(path: Path, cause: str | None) -> UnavailableError:
    return UnavailableError(
        f"The index {path.stem!r} is damaged: {cause}. Build it again with `camn index build`.",
        "index_damaged",
    )
