"""Read what decides a picture's decoding cost from its header alone."""

from typing import BinaryIO, NamedTuple

from PIL import Image

from camn.images.decoding.codecs import accepted_formats
from camn.images.decoding.deep import is_16_bit_png, is_tiff


class PictureHeader(NamedTuple):
    """The facts about a picture file that decide how much memory it needs."""

    pixels: int | None
    """Width times height. 0 if not a picture, and None for a TIFF that Pillow cannot open."""
    jpeg: bool = False
    progressive: bool = False
    deep: bool = False
    """Whether the samples may have more than 8 bits."""


def read_header(file: BinaryIO) -> PictureHeader:
    """Read an open file's header, and rewind the file. Bad input is left for decoding to report."""
    file.seek(0)
    start = file.read(25)
    try:
        with Image.open(file, formats=accepted_formats()) as image:
            return PictureHeader(
                image.width * image.height,
                jpeg=image.format in ("JPEG", "MPO"),
                progressive=bool(image.info.get("progressive")),
                deep=is_tiff(start) or is_16_bit_png(start),
            )
    except Exception:  # decoders report bad data with almost every built-in type
        return PictureHeader(None, deep=True) if is_tiff(start) else PictureHeader(0)
    finally:
        file.seek(0)
