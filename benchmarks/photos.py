"""Photos of any size for the benchmarks, and the label maps that come back."""

import io
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from camn.images.folders import find_files

TWELVE_MEGAPIXELS = (4032, 3024)


def spread_over(folder: Path, count: int) -> list[Path]:
    """Return `count` evenly spaced pictures, since neighbours by name are often alike."""
    paths = find_files(folder).pictures
    if len(paths) < count:
        raise ValueError(f"{folder} has {len(paths)} pictures, and {count} are needed.")
    return paths[:: len(paths) // count][:count]


def camera_file(photo: Path, size: tuple[int, int], kind: str = "JPEG") -> bytes:
    """Return the photo as an encoded file, resized to `size`, with simulated sensor noise."""
    with Image.open(photo) as image:
        pixels = np.asarray(image.convert("RGB").resize(size, Image.Resampling.BICUBIC))
    grain = np.random.default_rng(0).integers(-5, 6, pixels.shape, np.int16)
    buffer = io.BytesIO()
    grainy = Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8))
    grainy.save(buffer, kind, quality=92, compress_level=1)
    return buffer.getvalue()


def pixels_of(png: bytes) -> NDArray[np.uint8]:
    """Decode a PNG. A label map gives (height, width) uint8 class ids."""
    return np.asarray(Image.open(io.BytesIO(png)))


def agreement(one: bytes, other: bytes) -> float:
    """The share of equal values in two PNGs."""
    if one == other:
        return 1
    first, second = pixels_of(one), pixels_of(other)
    return float((first == second).mean()) if first.shape == second.shape else 0
