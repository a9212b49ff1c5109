"""Open a file with Pillow: accepted formats only, a size limit, and errors that name the cause."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image, ImageFile, PngImagePlugin, UnidentifiedImageError

from camn.errors import InputError
from camn.images.decoding import codecs
from camn.images.decoding.sources import (
    MAX_MEGAPIXELS,
    MAX_METADATA_MB,
    Encoded,
    FileSource,
    check_size,
    too_many_pixels,
    too_much_metadata,
)

_MPO_ENTRIES = 0xB002

# Pillow's default is 1 MB, which an editor's XMP history or a printer's ICC profile can exceed.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, MAX_METADATA_MB * 2**20)


@contextmanager
def open_image(
    source: FileSource | Encoded, max_megapixels: float = MAX_MEGAPIXELS
) -> Iterator[ImageFile.ImageFile]:
    """Yield the image with only its header read. Decoding errors in the block become InputError."""
    file = Encoded.of(source)
    if not file.data:
        raise InputError(f"{file.name} is empty. {codecs.expected_formats()}", "empty_file")
    formats = codecs.accepted_formats()
    with file.reporting_damage():
        try:
            with Image.open(io.BytesIO(file.data), formats=formats) as image:
                check_size(*image.size, max_megapixels, file.name)
                _scale_color_key(image)
                yield image
        except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
            raise too_many_pixels(f"{file.name} is far too large", max_megapixels) from error
        except UnidentifiedImageError as error:
            raise unidentified(file) from error
        except ValueError as error:
            if "MAX_TEXT" not in str(error):
                raise
            raise too_much_metadata(file.name) from error


def unidentified(file: Encoded) -> InputError:
    """Return the error for a file that no accepted decoder opens: damaged, or of another format."""
    found = codecs.format_by_signature(file.data)
    if found in codecs.accepted_formats():
        return file.damaged(f"its {found} header cannot be read")
    return codecs.unsupported(file.name, found)


def has_more_frames(image: ImageFile.ImageFile) -> bool:
    """Return whether a file has a second frame. The previews in a camera's JPEG do not count."""
    if entries := getattr(image, "mpinfo", {}).get(_MPO_ENTRIES):
        return any("Thumbnail" not in each["Attribute"]["MPType"] for each in entries[1:])
    try:
        return bool(getattr(image, "is_animated", False))
    except (OSError, IndexError, struct.error):  # a GIF that is cut short in its second frame
        return True


def _scale_color_key(image: ImageFile.ImageFile) -> None:
    """Scale a 2-bit or 4-bit grey PNG's transparent value to 8 bits, as Pillow does its pixels."""
    if image.format == "PNG" and "transparency" in image.info:
        white = {"L;2": 3, "L;4": 15}.get(str(image.tile[0].args))
        if white and image.info["transparency"] <= white:
            image.info["transparency"] *= 255 // white
