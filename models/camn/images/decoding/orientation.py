"""EXIF orientation."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def turn_for(orientation: object) -> Image.Transpose | None:
    """Return the transpose for an EXIF orientation. Like a viewer, ignore an invalid value."""
    return _UPRIGHT.get(orientation) if isinstance(orientation, int) else None


def upright_turn(image: Image.Image) -> Image.Transpose | None:
    """Return the transpose that makes a loaded image upright, or None if it needs none.

    Pillow applies a TIFF's orientation itself while loading.
    """
    try:
        return turn_for(image.getexif().get(ExifTags.Base.Orientation))
    except Exception:  # damaged EXIF data leaves the pixels usable
        return None


def upright(image: Image.Image) -> Image.Image:
    """Load an image, and return it with its EXIF orientation applied."""
    image.load()
    turn = upright_turn(image)
    return image if turn is None else image.transpose(turn)


def turn_array(samples: NDArray[Any], turn: Image.Transpose | None) -> NDArray[Any]:
    """Apply a Pillow transpose to an array. A 2x2 probe shows which axes it swaps and flips."""
    if turn is None:
        return samples
    corners = np.asarray(Image.frombytes("L", (2, 2), bytes(range(4))).transpose(turn), int)
    down, right = corners[1, 0] - corners[0, 0], corners[0, 1] - corners[0, 0]
    swapped = samples.swapaxes(0, 1) if abs(down) == 1 else samples
    return swapped[:: np.sign(down), :: np.sign(right)]
