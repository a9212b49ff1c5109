"""Read a file's own pixel values, upright and unconverted, and write them back."""

import os
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from camn.errors import InputError
from camn.images.decoding import MAX_MEGAPIXELS, check_size, open_image, upright
from camn.images.pictures import PictureSource

_KEPT_MODES = ("1", "L", "P", "LA", "RGB", "RGBA", "I", "F")
_OTHER_BYTES = {"RGB;16B": "RGB;16L", "RGBA;16B": "RGBA;16L", "LA;16B": "RGBA"}
"""Pillow keeps only the high bytes of these 16-bit PNG layouts. Read so, they give the low ones."""


@dataclass(frozen=True, eq=False)
class Raster:
    pixels: NDArray[Any]
    """(height, width) numbers, or (height, width, channels) uint8: grey + alpha, RGB or RGBA."""
    palette: NDArray[np.uint8] | None = None
    """(256, 4) RGBA colours, if the pixels are a palette's entries."""
    lossy: bool = False
    """It came from a JPEG."""

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]

    def with_pixels(self, pixels: NDArray[Any]) -> Self:
        return replace(self, pixels=pixels, lossy=False)

    def channels(self) -> tuple[NDArray[Any], NDArray[np.uint8] | None]:
        """Return the (height, width, 1 or 3) colours as they are seen, and the alpha if any."""
        if self.palette is not None:
            colors = self.palette.view(np.uint32)[:, 0].take(self.pixels)[..., None].view(np.uint8)
            return colors[..., :3], colors[..., 3] if self.palette[:, 3].min() < 255 else None
        if self.pixels.ndim == 2:
            return self.pixels[..., None], None
        if self.pixels.shape[2] == 3:
            return self.pixels, None
        return self.pixels[..., :-1], self.pixels[..., -1]

    def image(self) -> Image.Image:
        """Return an image that a PNG holds exactly."""
        pixels = self.pixels
        if pixels.dtype not in (np.bool_, np.uint8, np.uint16):
            low, high = pixels.min(), pixels.max()
            if not (low >= 0 and high < 2**16) or (pixels % 1).any():
                raise InputError(
                    f"The values are {pixels.dtype} from {low:g} to {high:g}. A PNG holds whole "
                    "numbers from 0 to 65535: number the labels so.",
                    "invalid_label_map",
                )
            pixels = pixels.astype(np.uint8 if high < 256 else np.uint16)
        image = Image.fromarray(pixels)
        if self.palette is not None:
            image.putpalette(self.palette[:, :3].tobytes())
            if self.palette[:, 3].min() < 255:
                image.info["transparency"] = self.palette[:, 3].tobytes()
        return image


def read_raster(
    source: PictureSource, max_megapixels: float = MAX_MEGAPIXELS, what: str = "The file"
) -> Raster:
    """Read a path, a file's bytes, a Pillow image or an array. Errors call it `what`."""
    if isinstance(source, np.ndarray):
        return Raster(_checked(source, max_megapixels, what))
    if isinstance(source, Image.Image):
        check_size(*source.size, max_megapixels)
        return _of_image(source)
    if not isinstance(source, bytes | str | os.PathLike):
        raise InputError(
            f"{what} is a {type(source).__name__}. Expected a path, a file's bytes, a Pillow "
            "image or a NumPy array.",
            "invalid_array",
        )
    with open_image(source, max_megapixels, what) as image:
        layout = image.tile[0].args if image.format == "PNG" else None
        raster = _of_image(image)
    if not isinstance(layout, str) or layout not in _OTHER_BYTES:
        return raster
    with open_image(source, max_megapixels, what) as image:
        image.tile = [tile._replace(args=_OTHER_BYTES[layout]) for tile in image.tile]
        low = np.asarray(upright(image))
    return _with_low_bytes(raster, low[..., [1, 1, 1]] if layout == "LA;16B" else low[..., :3])


def _of_image(image: Image.Image) -> Raster:
    lossy, image = image.format in ("JPEG", "MPO"), upright(image)
    if image.mode == "P":
        entries = Image.fromarray(np.arange(256, dtype=np.uint8)[None])
        rgba = bytes(image.getpalette("RGBA") or ())
        entries.putpalette(rgba + b"\0\0\0\xff" * (256 - len(rgba) // 4), "RGBA")
        palette = np.array(entries.convert("RGBA"))[0]
        if isinstance(clear := image.info.get("transparency"), bytes):
            palette[: len(clear), 3] = list(clear[:256])
        elif isinstance(clear, int) and 0 <= clear < 256:
            palette[clear, 3] = 0
        return Raster(np.asarray(image), palette)
    if image.mode.startswith("I;16"):
        return Raster(np.asarray(image).astype(np.uint16, copy=False))
    if image.mode == "1":  # Pillow's true is the byte 255
        return Raster(np.asarray(image).view(np.uint8) > 0)
    if image.mode not in _KEPT_MODES:
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return Raster(np.asarray(image), lossy=lossy)


def _with_low_bytes(raster: Raster, low: NDArray[np.uint8]) -> Raster:
    """Grey in 16 bits is a map of ids. Colours, and whatever has a clear part, keep 8 bits."""
    high, alpha = raster.channels()
    opaque = alpha is None or alpha.min() == alpha.max()
    if opaque and (high == high[..., :1]).all() and (low == low[..., :1]).all():
        return Raster(high[..., 0].astype(np.uint16) << 8 | low[..., 0])
    if high.any():
        return raster
    return Raster(low if alpha is None else np.dstack([low, alpha]))  # 8-bit values, not scaled


def _checked(array: NDArray[Any], max_megapixels: float, what: str) -> NDArray[Any]:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    plain = array.ndim == 2 and array.dtype.kind in "buif"
    if not (plain or (array.ndim == 3 and array.shape[2] in (2, 3, 4) and array.dtype == np.uint8)):
        raise InputError(
            f"{what} is an array of {array.dtype} and shape {array.shape}. Expected numbers of "
            "shape (height, width), or uint8 of shape (height, width, 3 or 4).",
            "invalid_array",
        )
    check_size(array.shape[1], array.shape[0], max_megapixels)
    return array.view(np.uint8) > 0 if array.dtype == np.bool_ else array
