"""Read 16-bit PNGs, of which Pillow would keep only the high bytes."""

import logging

import imagecodecs
import numpy as np
from PIL import Image

from camn.images.decoding.decoded import Deep
from camn.images.decoding.orientation import turn_array, upright_turn

logging.getLogger("imagecodecs").setLevel(logging.ERROR)  # libpng warns of valid files


def is_16_bit_png(start: bytes) -> bool:
    """Return whether a file's first 25 bytes are those of a 16-bit PNG."""
    return start.startswith(b"\x89PNG") and start[24:25] == b"\x10"


def read_16_bit_png(data: bytes, opened: Image.Image) -> Deep:
    """Decode a PNG whose metadata Pillow has `opened`. A colour key becomes an alpha channel."""
    if (int.from_bytes(data[16:20]), int.from_bytes(data[20:24])) != opened.size:
        raise ValueError("its headers disagree")  # the size limit was checked on Pillow's
    turn = upright_turn(opened) if b"eXIf" in data else None  # Pillow decodes all to look for it
    samples = np.atleast_3d(imagecodecs.png_decode(data))
    return Deep(turn_array(samples, turn), opened.info.get("icc_profile"))
