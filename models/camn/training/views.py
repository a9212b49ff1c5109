"""Augmentation. Features are cached, so each picture has a fixed, numbered set of views."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageEnhance

from camn.images.preprocessing import Preprocessing


def make_view(
    picture: Image.Image,
    labels: NDArray[np.uint8],
    preprocessing: Preprocessing,
    view: int,
    seed: int,
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Return (height, width, 3) uint8 RGB and (height, width) uint8 class ids at the input size.

    `labels` is a uint8 label map of the picture. View 0 is exactly what serving feeds the network.
    The others are random resized crops with colour jitter (brightness, contrast and saturation),
    and odd-numbered views are flipped horizontally.
    """
    ids = Image.fromarray(labels)
    if view:
        random = np.random.default_rng([seed, view])
        extent = random.uniform(0.65, 1)
        left, top = random.uniform(0, 1 - extent, 2)
        picture = _crop(picture, left, top, extent, Image.Resampling.BICUBIC)
        ids = _crop(ids, left, top, extent, Image.Resampling.NEAREST)
        for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
            picture = enhancer(picture).enhance(random.uniform(0.8, 1.2))
    if view % 2:
        picture = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        ids = ids.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    pixels = preprocessing.resize(picture)
    height, width, _ = pixels.shape
    return pixels, np.array(ids.resize((width, height), Image.Resampling.NEAREST))


def _crop(
    image: Image.Image, left: float, top: float, extent: float, resample: Image.Resampling
) -> Image.Image:
    """Crop `image` and resize to its original size. The box is in fractions of its sides."""
    width, height = image.size
    box = (left * width, top * height, (left + extent) * width, (top + extent) * height)
    return image.resize(image.size, resample, box)
