"""Estimate a request's peak memory, from its files' headers alone.

The bytes per pixel are peaks measured on 12-megapixel files of each kind, rounded up.
"""

import io
import math
from collections.abc import Iterable
from contextlib import suppress
from typing import BinaryIO, NamedTuple, cast
from zipfile import ZipFile

from PIL import Image

import camn
from camn import OVERLAY_SIDE, PREVIEW_SIDE, InpaintOptions, Manifest, Record, read_header
from camn_service.storage.result_store import StoredResult

QUICK = 32 * 2**20
"""The estimate for a quick job, which works on a stored preview, in bytes."""

_FORWARD_PASS = 64 * 2**20
"""Bytes for the network's activations and the resized input picture."""
_FITTING = 64 * 2**20
"""Bytes to fit a taught head to a full memory."""

_FULL_ATLAS = 400 * 2**20
"""Bytes for the largest index's atlas and windows, twice over."""
_WORKER_PROCESS = 64 * 2**20
_WORTH_COUNTING = 128 * 2**20

_GUIDED_FILTER = 96 * 2**20
_TILE = 96 * 2**20
_TILED_AREA = 48
"""Bytes for each of the backbone's pixels in a tiled picture: its features, and the decoder's."""
_DETAIL_WINDOW = 96 * 2**20
_DETAIL_PIXEL = 24

# Bytes per pixel to decode each kind of file.
_JPEG = 2
_PROGRESSIVE_JPEG = 8
_EIGHT_BITS = 18
_HIGH_BIT_DEPTH = 32
_TIFF_COPIES = 4
"""How often all of a TIFF's bands are held at once, in the worker process and here."""

# Bytes per pixel of each later stage.
_OUTPUT_MAPS = 8
_OVERLAY = 16
_CUTOUT = 20
_POLYGONS = 8
_INPAINT = 30
_GUIDE = 12
_INDEXING = 30
_CRF = 450


class FileCost(NamedTuple):
    """What it takes to read an upload."""

    file_bytes: int
    """The file's own, and those of any worker process that decodes it."""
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
    """Return the peak bytes needed to segment an upload."""
    return for_picture(file_cost(upload, max_megapixels), overlay, refine, manifest, size)


def for_picture(
    cost: FileCost, overlay: bool, refine: bool, manifest: Manifest | None, size: int | None
) -> int:
    """As `for_segment`, for an upload whose header has been read.

    Decoding ends before the label and confidence maps are made, so their peaks do not add up.
    An overlay decodes the picture a second time.
    """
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


def for_output(name: str, pixels: int) -> int:
    """Return the bytes that an output format takes beyond the label and confidence maps."""
    if name == "cutout":
        return _GUIDED_FILTER + _CUTOUT * pixels
    has_polygons = name in camn.OUTPUT_FORMATS and "tolerance" in camn.OUTPUT_FORMATS[name].takes
    return has_polygons * _POLYGONS * pixels


def for_inpaint(
    files: Iterable[BinaryIO],
    result: StoredResult | None,
    max_megapixels: float,
    manifest: Manifest | None = None,
) -> int:
    """Return the peak bytes needed to inpaint the files or a stored result, without the CRFs."""
    costs = [file_cost(file, max_megapixels) for file in files]
    peaks = [max(each.decoding, _INPAINT) * each.pixels for each in costs]
    if result:
        pixels = result.record.pixels
        peaks += [_INPAINT * pixels, (result.refine != "none") * _crf_bytes(pixels)]
        if manifest:
            relabelling = for_record(result.record, manifest, refine=result.refine != "none")
            peaks.append(relabelling - _FORWARD_PASS)
    return _FORWARD_PASS + sum(each.file_bytes for each in costs) + max(peaks, default=0)


def for_guide(photo: BinaryIO | None, result: StoredResult | None, max_megapixels: float) -> int:
    """Return the bytes that a fill's photo adds: the uploaded one, or else the result's."""
    if photo:
        cost = file_cost(photo, max_megapixels)
        return max(cost.decoding, _GUIDE) * cost.pixels
    return _GUIDE * result.record.pixels if result else 0


def for_kernels(options: InpaintOptions, picture: BinaryIO | None, labels: int | None) -> int:
    """Return the bytes of a fill's CRFs. If they may be many, count a small PNG's labels."""
    if picture and camn.fill_bytes(options) > _WORTH_COUNTING:
        with suppress(Exception), Image.open(picture, formats=["PNG"]) as image:  # any fault recurs
            if image.width * image.height <= PREVIEW_SIDE**2:
                labels = len(image.getcolors() or [])
        picture.seek(0)
    return camn.fill_bytes(options, labels)


def for_teaching(files: Iterable[BinaryIO], max_megapixels: float, tiled_size: int = 0) -> int:
    """Return the peak bytes needed to teach from pictures and strokes, one pair at a time.

    `tiled_size` is the largest size that the model may get, if that takes tiles.
    """
    costs = [file_cost(file, max_megapixels) for file in files]
    largest = max(each.file_bytes + each.decoding * each.pixels for each in costs)
    return _FORWARD_PASS + _FITTING + largest + _fine_bytes(tiled_size**2, tiled_size**2)


def for_indexing(upload: BinaryIO, max_megapixels: float, max_unpacked_mb: float) -> int:
    """Return the peak bytes needed to store an index, or to build one from a zip's pictures."""
    largest = upload.seek(0, io.SEEK_END)
    with suppress(Exception), ZipFile(upload) as archive:  # the work reports any fault
        members = archive.infolist()
        if sum(each.file_size for each in members) <= max_unpacked_mb * 2**20:
            for each in members:
                with suppress(Exception), archive.open(each) as file:
                    cost = file_cost(cast(BinaryIO, file), max_megapixels)
                    pixels = max(cost.decoding, _INDEXING) * cost.pixels
                    largest = max(largest, cost.file_bytes + pixels)
    upload.seek(0)
    return _FULL_ATLAS + largest


def _fine_bytes(area: int, detail_pixels: int, classes: int = 1, refine: bool = False) -> int:
    """Return the bytes that tiles with this many pixels and a detail decoder add."""
    scores = 4 * classes * (1 + refine)
    detail = bool(detail_pixels) * _DETAIL_WINDOW + detail_pixels * (_DETAIL_PIXEL + scores)
    return bool(area) * _TILE + area * (_TILED_AREA + classes) + detail


def _crf_bytes(pixels: int) -> int:
    """Return the peak bytes of CRF refinement.

    The factor of 4 allows for a small picture with many classes. The CRF downscales a large
    picture with many classes, hence the cap.
    """
    return _CRF * min(4 * pixels, PREVIEW_SIDE**2)


def file_cost(file: BinaryIO, max_megapixels: float) -> FileCost:
    """Read a file's header. A file that is damaged or over the limit will not be decoded."""
    file_bytes = file.seek(0, io.SEEK_END)
    header = read_header(file)
    if not header.pixels or header.pixels > max_megapixels * 1e6:
        return FileCost(file_bytes, 0, 0, header.size)
    if header.isolated:
        file_bytes = 3 * file_bytes + _WORKER_PROCESS
    if header.jpeg:
        decoding = _PROGRESSIVE_JPEG if header.progressive else _JPEG
    else:
        decoding = _HIGH_BIT_DEPTH if header.deep or header.webp else _EIGHT_BITS
    decoding = max(decoding, _TIFF_COPIES * header.sample_bytes // header.pixels)
    return FileCost(file_bytes, header.pixels, decoding, header.size)
