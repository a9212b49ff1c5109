"""From a file to its stored pixels. `pictures` and `rasters` then interpret those."""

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
    """Yield a Pillow image, or the samples of a file that has more bits than Pillow keeps.

    Pillow loads pixels on first use, so errors within the block are reported as a damaged picture.
    Messages call a source with no path `what`.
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
