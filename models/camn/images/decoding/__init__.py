"""Open a file as a Pillow image: listed formats only, a size limit, and errors with a cause."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from camn.errors import CamnError, InputError, TooLargeError
from camn.images import codecs
from camn.images.codecs import FORMATS as FORMATS
from camn.images.codecs import SUFFIXES as SUFFIXES

FileSource = bytes | str | os.PathLike[str]

MAX_MEGAPIXELS = 128.0
MAX_SIDE = 65535

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Encoded(NamedTuple):
    """A file's bytes, and what an error calls it."""

    data: bytes
    name: str

    @classmethod
    def of(cls, source: "FileSource | Encoded", what: str = "The file") -> "Encoded":
        if isinstance(source, Encoded):
            return source
        if isinstance(source, bytes):
            return cls(source, what)
        if not isinstance(source, str | os.PathLike):
            raise InputError(
                f"{what} is a {type(source).__name__}. Expected a path, a file's bytes, a Pillow "
                "image or a NumPy array.",
                "invalid_array",
            )
        try:
            return cls(Path(source).read_bytes(), os.fspath(source))
        except OSError as error:
            raise InputError(
                f"Cannot read {source}: {error.strerror}.", "unreadable_file"
            ) from error

    def damaged(self, cause: str | Exception) -> InputError:
        return InputError(
            f"{self.name} is cut short or damaged ({str(cause).strip() or type(cause).__name__}). "
            "Save or send the whole picture again.",
            "damaged_picture",
        )


@contextmanager
def open_image(
    source: FileSource | Encoded, max_megapixels: float = MAX_MEGAPIXELS
) -> Iterator[ImageFile.ImageFile]:
    """Yield the image with only its header read. Decoding faults in the block become InputError."""
    file = Encoded.of(source)
    if not file.data:
        raise InputError(f"{file.name} is empty. {codecs.expected_formats()}", "empty_file")
    formats = codecs.accepted_formats()
    try:
        with Image.open(io.BytesIO(file.data), formats=formats) as image:
            check_size(*image.size, max_megapixels)
            _scale_clear_grey(image)
            yield image
    except CamnError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise _too_many_pixels("The picture is far too large", max_megapixels) from error
    except UnidentifiedImageError as error:
        found = codecs.format_by_signature(file.data)
        if found in formats:
            raise file.damaged(f"its {found} header cannot be read") from error
        raise codecs.unsupported(file.name, found) from error
    except Exception as error:  # decoders report bad data with almost every built-in type
        raise file.damaged(error) from error


def stored_size(file: Encoded, max_megapixels: float) -> tuple[int, int] | None:
    """The width and height in the header, or None if Pillow cannot read that."""
    try:
        with open_image(file, max_megapixels) as image:
            return image.size
    except InputError:
        return None


def turn_for(orientation: object) -> Image.Transpose | None:
    """What an EXIF orientation asks for. Like a viewer, it passes over a value that is none."""
    return _UPRIGHT.get(orientation) if isinstance(orientation, int) else None


def upright_turn(image: Image.Image) -> Image.Transpose | None:
    """What shows a loaded image as it is displayed. A TIFF turns itself while it loads."""
    try:
        return turn_for(image.getexif().get(ExifTags.Base.Orientation))
    except Exception:  # damaged EXIF data leaves the pixels usable
        return None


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


def _scale_clear_grey(image: ImageFile.ImageFile) -> None:
    """Pillow scales a PNG's 2-bit and 4-bit greys to 8 bits, but not the one that is clear."""
    if image.format == "PNG" and "transparency" in image.info:
        white = {"L;2": 3, "L;4": 15}.get(str(image.tile[0].args))
        if white and image.info["transparency"] <= white:
            image.info["transparency"] *= 255 // white


def _too_many_pixels(what: str, limit: float) -> TooLargeError:
    return TooLargeError(
        f"{what}, over the limit of {limit:g} megapixels. "
        "Scale it down, or raise CAMN_MAX_MEGAPIXELS.",
        "too_many_pixels",
    )
