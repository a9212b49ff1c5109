"""Open a file as a Pillow image: listed formats only, a size limit, and errors with a cause."""

import io
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pi_heif
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from camn.errors import CamnError, InputError, TooLargeError, UnsupportedFormatError

FileSource = bytes | str | os.PathLike[str]

FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF")
SUFFIXES = {
    ".jpg", ".jpeg", ".png", ".webp", ".avif", ".heic", ".heif", ".tif", ".tiff", ".bmp", ".gif",
}  # fmt: skip
MAX_MEGAPIXELS = 128.0
MAX_SIDE = 65535

_EXPECTED = "Expected JPEG, PNG, WebP, AVIF, HEIC, TIFF, BMP or GIF."
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pi_heif.register_heif_opener()


@contextmanager
def open_image(
    source: FileSource, max_megapixels: float = MAX_MEGAPIXELS, what: str = "The file"
) -> Iterator[ImageFile.ImageFile]:
    """Yield the image with only its header read. Decoding faults in the block become InputError."""
    name = what if isinstance(source, bytes) else os.fspath(source)
    data = source if isinstance(source, bytes) else _read(Path(source))
    if not data:
        raise InputError(f"{name} is empty. {_EXPECTED}", "empty_file")
    try:
        with Image.open(io.BytesIO(data), formats=FORMATS) as image:
            check_size(*image.size, max_megapixels)
            yield image
    except CamnError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise _too_many_pixels("The picture is far too large", max_megapixels) from error
    except UnidentifiedImageError as error:
        known = _format_by_signature(data)
        if known in FORMATS:
            raise _damaged(name, f"its {known} header cannot be read") from error
        kind = f"looks like {known}, which camn does not read" if known else "is not a picture"
        raise UnsupportedFormatError(f"{name} {kind}. {_EXPECTED}") from error
    except Exception as error:  # decoders report bad data with almost every built-in type
        raise _damaged(name, str(error).strip() or type(error).__name__) from error


def upright_turn(image: Image.Image) -> Image.Transpose | None:
    """What shows a loaded image as it is displayed. A TIFF turns itself while it loads."""
    return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))


def upright(image: Image.Image) -> Image.Image:
    image.load()
    turn = upright_turn(image)
    return image if turn is None else image.transpose(turn)


def check_size(width: int, height: int, max_megapixels: float) -> None:
    if width < 1 or height < 1:
        raise InputError(
            f"The picture is {width}x{height}. Expected at least 1x1.", "empty_picture"
        )
    if width * height > max_megapixels * 1e6:
        raise _too_many_pixels(f"The picture is {width}x{height}", max_megapixels)
    if max(width, height) > MAX_SIDE:
        raise TooLargeError(
            f"The picture is {width}x{height}, over the limit of {MAX_SIDE} px a side. "
            "Scale it down, or cut it into parts.",
            "too_many_pixels",
        )


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", "unreadable_file") from error


def _format_by_signature(data: bytes) -> str | None:
    """Name the format from its first bytes, without running its parser."""
    Image.init()
    for name, (_, accept) in Image.OPEN.items():
        try:
            if accept is not None and accept(data[:16]):
                return name
        except (IndexError, struct.error):  # shorter than this format's signature
            continue
    return None


def _damaged(name: str, cause: str) -> InputError:
    return InputError(
        f"{name} is cut short or damaged ({cause}). Save or send the whole picture again.",
        "damaged_picture",
    )


def _too_many_pixels(what: str, limit: float) -> TooLargeError:
    return TooLargeError(
        f"{what}, over the limit of {limit:g} megapixels. "
        "Scale it down, or raise CAMN_MAX_MEGAPIXELS.",
        "too_many_pixels",
    )
