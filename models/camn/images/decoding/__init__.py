"""Decode a file to its raw pixels, which the modules `pictures` and `rasters` interpret."""

from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image

from camn.errors import CamnError
from camn.images.decoding.codecs import PICTURE_FORMATS as FORMATS
from camn.images.decoding.codecs import SUFFIXES
from camn.images.decoding.deep import Deep, read_deep
from camn.images.decoding.orientation import turn_for, upright, upright_turn
from camn.images.decoding.pillow import open_image, stored_size
from camn.images.decoding.sources import MAX_MEGAPIXELS, MAX_SIDE, Encoded, FileSource, check_size

__all__ = [
    "FORMATS", "MAX_MEGAPIXELS", "MAX_SIDE", "SUFFIXES", "Deep", "Encoded", "FileSource",
    "check_size", "decode", "open_image", "stored_size", "turn_for", "upright", "upright_turn",
]  # fmt: skip


@contextmanager
def decode(
    source: FileSource | Encoded | Image.Image, max_megapixels: float, what: str = "The file"
) -> Iterator[Image.Image | Deep]:
    """Yield a Pillow image, or a `Deep` for a file whose bit depth Pillow cannot keep.

    Pillow decodes pixels lazily, so errors within the block are reported as a damaged picture.
    `what` names a source with no path in error messages.
    """
    if isinstance(source, Image.Image):
        check_size(*source.size, max_megapixels)
        try:
            yield source
        except CamnError:
            raise
        except Exception as error:  # the caller's image may not have been loaded yet
            raise Encoded(b"", getattr(source, "filename", "") or what).damaged(error) from error
        return
    file = Encoded.of(source, what)
    if deep := read_deep(file, max_megapixels):
        yield deep
    else:
        with open_image(file, max_megapixels) as image:
            yield image
