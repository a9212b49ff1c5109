"""Read and write maps whose pixel values are class ids."""

import io
import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from camn.errors import InputError
from camn.images.decoding import open_image

UNLABELLED = 255


def read_label_map(path: str | os.PathLike[str]) -> NDArray[np.uint8]:
    """Return (height, width) class ids from a palette or 8-bit grey file."""
    with open_image(path) as image:
        if image.mode not in ("P", "L", "1") or image.format == "JPEG":
            raise InputError(
                f"{os.fspath(path)} is a {image.format} in mode {image.mode}. Expected a palette "
                "or 8-bit grey PNG whose pixel values are class ids.",
                "invalid_label_map",
            )
        return np.asarray(ImageOps.exif_transpose(image)).astype(np.uint8)


def palette_image(labels: NDArray[np.uint8], colors: Sequence[str]) -> Image.Image:
    """Colour (height, width) ids by `#rrggbb` colours.

    The palette always has 256 entries: Pillow saves a shorter one with fewer bits a pixel.
    """
    image = Image.fromarray(labels)
    image.putpalette(b"".join(bytes.fromhex(color[1:]) for color in colors).ljust(768, b"\0"))
    return image


def encode_png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()
