"""Open a file with Pillow: accepted formats only, a size limit, and errors that name the cause."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image, ImageFile, UnidentifiedImageError

from camn.errors import CamnError, InputError
from camn.images.decoding import codecs
from camn.images.decoding.sources import (
    MAX_MEGAPIXELS,
    Encoded,
    FileSource,
    check_size,
    too_many_pixels,
)


@contextmanager
def open_image(
    source: FileSource | Encoded, max_megapixels: float = MAX_MEGAPIXELS
) -> Iterator[ImageFile.ImageFile]:
    """Yield the image with only its header read. Decoding errors in the block become InputError."""
    file = Encoded.of(source)
    if not file.data:
        raise InputError(f"{file.name} is empty. {codecs.expected_formats()}", "empty_file")
    formats = codecs.accepted_formats()
    try:
        with Image.open(io.BytesIO(file.data), formats=formats) as image:
            check_size(*image.size, max_megapixels, file.name)
            _scale_color_key(image)
            yield image
    except CamnError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise too_many_pixels(f"{file.name} is far too large", max_megapixels) from error
    except UnidentifiedImageError as error:
        found = codecs.format_by_signature(file.data)
        if found in formats:
            raise file.damaged(f"its {found} header cannot be read") from error
        raise codecs.unsupported(file.name, found) from error
    except Exception as error:  # decoders report bad data with almost every built-in type
        raise file.damaged(error) from error


def stored_size(file: Encoded, max_megapixels: float) -> tuple[int, int] | None:
    """Return the header's (width, height), or None if the file is unreadable or over a limit."""
    try:
        with open_image(file, max_megapixels) as image:
            return image.size
    except InputError:
        return None


def _scale_color_key(image: ImageFile.ImageFile) -> None:
    """Scale a 2-bit or 4-bit grey PNG's transparent value to 8 bits, as Pillow does its pixels."""
    if image.format == "PNG" and "transparency" in image.info:
        white = {"L;2": 3, "L;4": 15}.get(str(image.tile[0].args))
        if white and image.info["transparency"] <= white:
            image.info["transparency"] *= 255 // white
