"""A request's peak memory, from its files' headers alone.

The bytes a pixel are peaks measured on 12-megapixel files of each kind, rounded up.
"""

import io
from collections.abc import Iterable
from typing import BinaryIO, NamedTuple

from camn import OVERLAY_SIDE, PREVIEW_SIDE, read_header
from camn_service.storage.result_store import StoredResult

QUICK = 32 * 2**20
"""For work on a stored preview."""

_PASS = 64 * 2**20
"""The network's activations, and the picture at its working size."""
_JPEG, _PROGRESSIVE_JPEG, _EIGHT_BITS, _DEEP = 2, 8, 18, 32
_MAPS, _OVERLAY, _FILL, _CRF = 8, 16, 30, 450


class _Header(NamedTuple):
    file_bytes: int
    pixels: int
    decoding: int
    """Bytes a pixel."""


def for_result(pixels: int, *, refine: bool = False) -> int:
    return _PASS + _MAPS * pixels + refine * _refining(pixels)


def for_segment(
    upload: BinaryIO, max_megapixels: float, *, overlay: bool = False, refine: bool = False
) -> int:
    """Decoding is over before the maps are made, except that an overlay decodes again."""
    header = _header(upload, max_megapixels)
    peak = max(header.decoding, _MAPS) * header.pixels
    if overlay:
        drawing = _OVERLAY * min(header.pixels, OVERLAY_SIDE**2)
        peak = max(peak + header.pixels, drawing + 2 * header.pixels)
    return _PASS + header.file_bytes + peak + refine * _refining(header.pixels)


def for_inpaint(
    files: Iterable[BinaryIO], result: StoredResult | None, max_megapixels: float
) -> int:
    headers = [_header(file, max_megapixels) for file in files]
    peaks = [max(each.decoding, _FILL) * each.pixels for each in headers]
    if result:
        pixels = result.record.pixels
        peaks += [_FILL * pixels, (result.refine != "none") * _refining(pixels)]
    return _PASS + sum(each.file_bytes for each in headers) + max(peaks, default=0)


def _refining(pixels: int) -> int:
    """A small picture may have many classes. The CRF shrinks a large one that has."""
    return _CRF * min(4 * pixels, PREVIEW_SIDE**2)


def _header(file: BinaryIO, max_megapixels: float) -> _Header:
    """A file that the readers will refuse from its header counts as no pixels."""
    file_bytes = file.seek(0, io.SEEK_END)
    header = read_header(file)
    limit = round(max_megapixels * 1e6)
    pixels = limit if header.pixels is None else header.pixels  # an unknown size runs alone
    if header.jpeg:
        decoding = _PROGRESSIVE_JPEG if header.progressive else _JPEG
    else:
        decoding = _DEEP if header.deep else _EIGHT_BITS
    return _Header(file_bytes, pixels if pixels <= limit else 0, decoding)
