"""Read PNGs and TIFFs with samples of more than 8 bits, which Pillow truncates or refuses."""

import io
from typing import Any, NamedTuple

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image, ImageFile

from camn.errors import CamnError, UnsupportedFormatError
from camn.images.decoding.codecs import accepted_formats
from camn.images.decoding.orientation import turn_for, upright
from camn.images.decoding.pillow import open_image
from camn.images.decoding.sources import Encoded, check_size

_PNG_MAGIC = b"\x89PNG"
_TIFF_MAGICS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_LOW_BYTE_RAW_MODES = {"LA;16B": "RGBA"} | {
    f"{mode};16{order}": f"{mode};16{other}"
    for mode in ("RGB", "RGBA", "RGBX")
    for order, other in (("B", "L"), ("L", "B"), ("N", "B" if np.little_endian else "L"))
}
"""For each raw mode of which Pillow keeps only the high bytes, one that yields the low bytes."""


class Deep(NamedTuple):
    """A decoded picture with more than 8 bits per sample."""

    samples: NDArray[Any]
    """Upright (height, width, channels) in the file's dtype: grey, grey + alpha, RGB or RGBA."""
    icc_profile: bytes | None


def read_deep(file: Encoded, max_megapixels: float) -> Deep | None:
    """Read a PNG or TIFF that Pillow would truncate to 8 bits or refuse. Otherwise return None."""
    if is_tiff(file.data):
        return _read_deep_tiff(file, max_megapixels)
    if is_16_bit_png(file.data):
        return _read_16_bit(file, max_megapixels)
    return None


def is_tiff(start: bytes) -> bool:
    """Return whether a file that starts with these bytes is a TIFF, and TIFFs are accepted."""
    return start.startswith(_TIFF_MAGICS) and "TIFF" in accepted_formats()


def is_16_bit_png(start: bytes) -> bool:
    """Return whether a file's first 25 bytes are those of a 16-bit PNG."""
    return start.startswith(_PNG_MAGIC) and start[24:25] == b"\x10"


def _raw_mode(image: ImageFile.ImageFile) -> Any:
    arguments = image.tile[0].args if image.tile else None
    return arguments[0] if isinstance(arguments, tuple) else arguments


def _read_16_bit(file: Encoded, max_megapixels: float) -> Deep | None:
    """Decode with Pillow twice, for the high and the low bytes. None if Pillow needs no help.

    A colour key becomes an alpha channel.
    """
    with open_image(file, max_megapixels) as image:
        raw_mode = _raw_mode(image)
        color_key = image.info.get("transparency")
        if raw_mode not in _LOW_BYTE_RAW_MODES and color_key is None:
            return None
        profile = image.info.get("icc_profile")
        samples = np.array(upright(image), np.uint16)
    if raw_mode in _LOW_BYTE_RAW_MODES:
        with open_image(file, max_megapixels) as image:
            low_mode = _LOW_BYTE_RAW_MODES[raw_mode]
            image.tile = [
                tile._replace(
                    args=(low_mode, *tile.args[1:]) if isinstance(tile.args, tuple) else low_mode
                )
                for tile in image.tile
            ]
            low = np.asarray(upright(image))
        if raw_mode == "LA;16B":
            samples = samples[..., ::3].copy()
            low = low[..., 1::2]
        samples <<= 8
        samples |= low
    samples = np.atleast_3d(samples)
    if color_key is not None:
        samples = np.dstack([samples, (samples != color_key).any(2) * np.uint16(65535)])
    return Deep(samples, profile)


def _read_deep_tiff(file: Encoded, max_megapixels: float) -> Deep | None:
    try:
        page = tifffile.TiffFile(io.BytesIO(file.data)).pages.first
        channels = page.samplesperpixel
        dtype = page.dtype
        grey_or_rgb = page.photometric in (
            tifffile.PHOTOMETRIC.MINISBLACK,
            tifffile.PHOTOMETRIC.RGB,
        )
        if not (grey_or_rgb and dtype is not None and dtype.kind in "uif" and dtype.itemsize > 1):
            return None
    except Exception:  # leave the file to Pillow, which reads it or reports the error
        return None
    if channels > 4 or page.imagedepth > 1 or (channels == 1 and dtype in ("u2", "i2", "i4", "f4")):
        return None
    if channels > 2 and dtype == np.uint16 and page.planarconfig == tifffile.PLANARCONFIG.CONTIG:
        return _read_16_bit(file, max_megapixels)  # Pillow supports more compression schemes
    try:
        check_size(page.imagewidth, page.imagelength, max_megapixels, file.name)
        if page.is_tiled:
            check_size(
                page.tilewidth, page.tilelength, max_megapixels, f"{file.name} has a tile that"
            )
        if page.compression not in tifffile.TIFF.DECOMPRESSORS or (
            page.predictor not in tifffile.TIFF.UNPREDICTORS
        ):
            raise UnsupportedFormatError(
                f"{file.name} is a TIFF of {channels} {dtype} channels, compressed in a way that "
                "camn cannot read at that depth. Save it uncompressed, or with 8 or 16 bits."
            )
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        samples = np.moveaxis(planes, 0, 2).reshape(*planes.shape[1:3], channels)
        samples = _transposed(samples, turn_for(page.tags.valueof("Orientation", 1)))
    except CamnError:
        raise
    except Exception as error:
        raise file.damaged(error) from error
    return Deep(samples.astype(dtype.newbyteorder("="), copy=False), page.iccprofile)


def _transposed(samples: NDArray[Any], transpose: Image.Transpose | None) -> NDArray[Any]:
    """Apply a Pillow transpose to an array. A 2x2 probe shows which axes it swaps and flips."""
    if transpose is None:
        return samples
    corners = np.asarray(Image.frombytes("L", (2, 2), bytes(range(4))).transpose(transpose), int)
    down, right = corners[1, 0] - corners[0, 0], corners[0, 1] - corners[0, 0]
    swapped = samples.swapaxes(0, 1) if abs(down) == 1 else samples
    return swapped[:: np.sign(down), :: np.sign(right)]
