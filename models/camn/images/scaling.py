"""Samples of more than 8 bits: read the ones that Pillow cuts short, and scale any to 8 bits."""

import io
from typing import Any, NamedTuple

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image, ImageFile

from camn.errors import CamnError, UnsupportedFormatError
from camn.images.codecs import accepted_formats
from camn.images.decoding import Encoded, check_size, open_image, turn_for, upright

_PNG, _TIFF = b"\x89PNG", (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_LOW_BYTES = {"LA;16B": "RGBA"} | {
    f"{mode};16{order}": f"{mode};16{other}"
    for mode in ("RGB", "RGBA", "RGBX")
    for order, other in (("B", "L"), ("L", "B"), ("N", "B" if np.little_endian else "L"))
}
"""Pillow keeps only the high bytes of these layouts. Read as the other, they give the low ones."""
_SAMPLE = 2**20


class Deep(NamedTuple):
    samples: NDArray[Any]
    """Upright (height, width, channels): grey, grey + alpha, RGB or RGBA."""
    icc_profile: bytes | None


def read_deep(file: Encoded, max_megapixels: float) -> Deep | None:
    """Read a PNG or TIFF whose samples Pillow would cut or refuse. Return None for other files."""
    if file.data.startswith(_TIFF) and "TIFF" in accepted_formats():
        return _deep_tiff(file, max_megapixels)
    if file.data.startswith(_PNG) and file.data[24:25] == b"\x10":
        return _both_bytes(file, max_megapixels)
    return None


def to_8_bits(samples: NDArray[Any]) -> NDArray[np.uint8]:
    """Scale (height, width, channels) by the type's range, or stretch what is narrow or beyond it.

    With 2 or 4 channels the last is alpha. It is never stretched, and what it hides is not counted.
    """
    if samples.dtype == np.uint8:
        return samples
    result = np.empty(samples.shape, np.uint8)
    colors, step = samples, max(1, round((samples.size / _SAMPLE) ** 0.5))
    if samples.shape[2] in (2, 4):
        colors, alpha = samples[..., :-1], samples[..., -1]
        top = np.nan_to_num(alpha).max()
        _scale(alpha, 0, next((f for f in _full_scales(alpha) if top <= f), top), result[..., -1])
        some = colors[::step, ::step][result[::step, ::step, -1] > 0]
    else:
        some = colors[::step, ::step]
    low, high = _shown_range(some[np.isfinite(some)], _full_scales(samples))
    _scale(colors, low, high, result[..., : colors.shape[2]])
    return result


def _full_scales(samples: NDArray[Any]) -> tuple[int, ...]:
    if samples.dtype.kind == "f":
        return 1, 255, 65535
    return (65535,) if samples.dtype.str[1:] == "u2" else (255, 65535)


def _shown_range(values: NDArray[Any], scales: tuple[int, ...]) -> tuple[float, float]:
    if not values.size:
        return 0, scales[0]
    low, most_low, most_high, high = map(
        float, np.quantile(values, [0, 0.001, 0.999, 1], method="nearest")
    )
    if 0 < most_high - most_low < (high - low) / 8:  # a few hot or no-data pixels lie far out
        low, high = most_low, most_high
    for full in scales:
        if low >= 0 and high <= full and (low == high or high - low >= full / 4):
            return 0, full
    return (low, high) if low < high else (low - 1, low + 1)


def _scale(values: NDArray[Any], low: float, high: float, out: NDArray[np.uint8]) -> None:
    rows = max(1, _SAMPLE // values.shape[1])
    for top in range(0, len(values), rows):
        with np.errstate(all="ignore"):
            part = (values[top : top + rows].astype(np.float64) - low) / (high - low) * 255
        out[top : top + rows] = np.rint(np.nan_to_num(part).clip(0, 255))


def _layout(image: ImageFile.ImageFile) -> Any:
    arguments = image.tile[0].args if image.tile else None
    return arguments[0] if isinstance(arguments, tuple) else arguments


def _both_bytes(file: Encoded, max_megapixels: float) -> Deep | None:
    with open_image(file, max_megapixels) as image:
        layout, clear = _layout(image), image.info.get("transparency")
        if layout not in _LOW_BYTES and clear is None:
            return None
        profile, samples = image.info.get("icc_profile"), np.array(upright(image), np.uint16)
    if layout in _LOW_BYTES:
        with open_image(file, max_megapixels) as image:
            other = _LOW_BYTES[layout]
            image.tile = [
                tile._replace(
                    args=(other, *tile.args[1:]) if isinstance(tile.args, tuple) else other
                )
                for tile in image.tile
            ]
            low = np.asarray(upright(image))
        if layout == "LA;16B":
            samples, low = samples[..., ::3].copy(), low[..., 1::2]
        samples <<= 8
        samples |= low
    samples = np.atleast_3d(samples)
    if clear is not None:
        samples = np.dstack([samples, (samples != clear).any(2) * np.uint16(65535)])
    return Deep(samples, profile)


def _deep_tiff(file: Encoded, max_megapixels: float) -> Deep | None:
    try:
        page = tifffile.TiffFile(io.BytesIO(file.data)).pages.first
        channels, dtype = page.samplesperpixel, page.dtype
        plain = page.photometric in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)
        if not (plain and dtype is not None and dtype.kind in "uif" and dtype.itemsize > 1):
            return None
    except Exception:  # Pillow reads it, or says what is wrong
        return None
    if channels > 4 or page.imagedepth > 1 or (channels == 1 and dtype in ("u2", "i2", "i4", "f4")):
        return None
    if channels > 2 and dtype == np.uint16 and page.planarconfig == tifffile.PLANARCONFIG.CONTIG:
        return _both_bytes(file, max_megapixels)  # Pillow knows more compressions
    try:
        check_size(page.imagewidth, page.imagelength, max_megapixels)
        if page.is_tiled:
            check_size(page.tilewidth, page.tilelength, max_megapixels)
        if page.compression not in tifffile.TIFF.DECOMPRESSORS or (
            page.predictor not in tifffile.TIFF.UNPREDICTORS
        ):
            raise UnsupportedFormatError(
                f"{file.name} is a TIFF of {channels} {dtype} channels, compressed in a way that "
                "camn cannot read at that depth. Save it uncompressed, or with 8 or 16 bits."
            )
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        samples = np.moveaxis(planes, 0, 2).reshape(*planes.shape[1:3], channels)
        samples = _turned(samples, turn_for(page.tags.valueof("Orientation", 1)))
    except CamnError:
        raise
    except Exception as error:
        raise file.damaged(error) from error
    return Deep(samples.astype(dtype.newbyteorder("="), copy=False), page.iccprofile)


def _turned(samples: NDArray[Any], turn: Image.Transpose | None) -> NDArray[Any]:
    """Turn an array as Pillow would: learn the turn from where it puts four corners."""
    if turn is None:
        return samples
    corners = np.asarray(Image.frombytes("L", (2, 2), bytes(range(4))).transpose(turn), int)
    down, right = corners[1, 0] - corners[0, 0], corners[0, 1] - corners[0, 0]
    swapped = samples.swapaxes(0, 1) if abs(down) == 1 else samples
    return swapped[:: np.sign(down), :: np.sign(right)]
