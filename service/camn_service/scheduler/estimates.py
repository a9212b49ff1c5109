"""Estimate a request's peak memory, from its files' headers alone.

The bytes per pixel are peaks measured on 12-megapixel files of each kind, rounded up.
"""

import io
import math
from collections.abc import Iterable
from typing import BinaryIO, NamedTuple

from camn import OVERLAY_SIDE, PREVIEW_SIDE, Manifest, Record, read_header
from camn_service.storage.result_store import StoredResult

QUICK = 32 * 2**20
"""The estimate for a quick job, which works on a stored preview, in bytes."""

_FORWARD_PASS = 64 * 2**20
"""Bytes for the network's activations and the resized input picture."""
_FITTING = 64 * 2**20
"""Bytes to fit a taught head to a full memory."""

_TILED_AREA = 120
"""Bytes for each of the backbone's pixels in a tiled picture: its features, and the decoder's."""
_DETAIL_WINDOW = 96 * 2**20
_DETAIL_PIXEL = 24

# Bytes per pixel to decode each kind of file.
_JPEG = 2
_PROGRESSIVE_JPEG = 8
_EIGHT_BITS = 18
_HIGH_BIT_DEPTH = 32

# Bytes per pixel of each later stage.
_OUTPUT_MAPS = 8
_OVERLAY = 16
_INPAINT = 30
_CRF = 450


class _FileCost(NamedTuple):
    file_bytes: int
    pixels: int
    decoding: int
    """Bytes per pixel needed to decode the file."""
    size: tuple[int, int]


def for_result(pixels: int, *, refine: bool = False) -> int:
    """Return the peak bytes needed to relabel a stored result of `pixels` pixels."""
    return _FORWARD_PASS + _OUTPUT_MAPS * pixels + refine * _crf_bytes(pixels)


def for_record(record: Record, manifest: Manifest, *, refine: bool = False) -> int:
    """As `for_result`, with the record's tiles and detail."""
    features = record.features
    patches = math.prod(features.patches.shape[:2]) * bool(features.context.size)
    area = patches * manifest.preprocessing.patch_size**2
    fine = _fine_bytes(area, features.pixels.size // 3, len(manifest.classes), refine)
    return for_result(record.pixels, refine=refine) + fine


def for_segment(
    upload: BinaryIO,
    max_megapixels: float,
    *,
    overlay: bool = False,
    refine: bool = False,
    manifest: Manifest | None = None,
    size: int | None = None,
) -> int:
    """Return the peak bytes needed to segment an upload.

    Decoding ends before the label and confidence maps are made, so their peaks do not add up.
    An overlay decodes the picture a second time.
    """
    cost = _file_cost(upload, max_megapixels)
    peak = max(cost.decoding, _OUTPUT_MAPS) * cost.pixels
    if overlay:
        drawing = _OVERLAY * min(cost.pixels, OVERLAY_SIDE**2)
        peak = max(peak + cost.pixels, drawing + 2 * cost.pixels)
    if manifest and cost.pixels:
        plan = manifest.plan(*cost.size, size)
        area = math.prod(plan.grid) * manifest.preprocessing.patch_size**2 * bool(plan.context)
        detail = math.prod(plan.detail_size) * manifest.resolution.detail
        peak += _fine_bytes(area, detail, len(manifest.classes), refine)
    return _FORWARD_PASS + cost.file_bytes + peak + refine * _crf_bytes(cost.pixels)


def for_inpaint(
    files: Iterable[BinaryIO],
    result: StoredResult | None,
    max_megapixels: float,
    manifest: Manifest | None = None,
) -> int:
    """Return the peak bytes needed to inpaint the uploaded files, or a stored result."""
    costs = [_file_cost(file, max_megapixels) for file in files]
    peaks = [max(each.decoding, _INPAINT) * each.pixels for each in costs]
    if result:
        pixels = result.record.pixels
        peaks += [_INPAINT * pixels, (result.refine != "none") * _crf_bytes(pixels)]
        if manifest:
            relabelling = for_record(result.record, manifest, refine=result.refine != "none")
            peaks.append(relabelling - _FORWARD_PASS)
    return _FORWARD_PASS + sum(each.file_bytes for each in costs) + max(peaks, default=0)


def for_teaching(files: Iterable[BinaryIO], max_megapixels: float, tiled_size: int = 0) -> int:
    """Return the peak bytes needed to teach from pictures and strokes, one pair at a time.

    `tiled_size` is the largest size that the model may get, if that takes tiles.
    """
    costs = [_file_cost(file, max_megapixels) for file in files]
    largest = max(each.file_bytes + each.decoding * each.pixels for each in costs)
    return _FORWARD_PASS + _FITTING + largest + _fine_bytes(tiled_size**2, tiled_size**2)


def _fine_bytes(area: int, detail_pixels: int, classes: int = 1, refine: bool = False) -> int:
    """Return the bytes that tiles with this many pixels and a detail decoder add."""
    scores = 4 * classes * (1 + refine)
    detail = bool(detail_pixels) * _DETAIL_WINDOW + detail_pixels * (_DETAIL_PIXEL + scores)
    return area * (_TILED_AREA + classes) + detail


def _crf_bytes(pixels: int) -> int:
    """Return the peak bytes of CRF refinement.

    The factor of 4 allows for a small picture with many classes. The CRF downscales a large
    picture with many classes, hence the cap.
    """
    return _CRF * min(4 * pixels, PREVIEW_SIDE**2)


def _file_cost(file: BinaryIO, max_megapixels: float) -> _FileCost:
    """Read a file's header. A file over the limit counts as 0 pixels: it will not be decoded."""
    file_bytes = file.seek(0, io.SEEK_END)
    header = read_header(file)
    limit = round(max_megapixels * 1e6)
    # An unknown size counts as the largest allowed, so that the job runs alone.
    pixels = limit if header.pixels is None else header.pixels
    if header.jpeg:
        decoding = _PROGRESSIVE_JPEG if header.progressive else _JPEG
    else:
        decoding = _HIGH_BIT_DEPTH if header.deep else _EIGHT_BITS
    if header.pixels:  # a TIFF may have many bands: they are held once more while being decoded
        decoding = max(decoding, 2 * header.sample_bytes // header.pixels)
    size = header.size if header.pixels else (math.isqrt(limit), math.isqrt(limit))
    return _FileCost(file_bytes, pixels if pixels <= limit else 0, decoding, size)
