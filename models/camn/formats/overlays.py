"""Pictures for people: labels or attention drawn over the photo."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from camn.images.label_maps import palette_image

_HEAT = np.array([(0, 0, 20), (90, 15, 120), (205, 55, 80), (250, 145, 10), (255, 250, 160)])
"""Colour stops from no attention to the most, rising in lightness."""


def label_overlay(
    picture: Image.Image,
    labels: NDArray[np.uint8],
    colors: Sequence[str],
    legend: Sequence[tuple[str, str]],
) -> Image.Image:
    """Tint `picture` by (height, width) ids, outline the regions, and add (text, colour) rows."""
    edges = np.zeros(labels.shape, bool)
    step = max(1, round(min(labels.shape) / 700))
    edges[step:] |= labels[step:] != labels[:-step]
    edges[:, step:] |= labels[:, step:] != labels[:, :-step]
    outlined = np.maximum(labels, edges.view(np.uint8) * np.uint8(255))  # no class has that id
    tints = palette_image(outlined, [*colors, *["#ffffff"] * (256 - len(colors))])
    overlay = Image.blend(picture, tints.convert("RGB"), 0.55)
    _draw_legend(overlay, legend)
    return overlay


def heatmap(weights: NDArray[np.float32], size: tuple[int, int]) -> Image.Image:
    """Scale (rows, cols) weights up to a grey image in which the largest weight is white."""
    grey = Image.fromarray((255 * weights / weights.max()).round().astype(np.uint8))
    return grey.resize(size, Image.Resampling.BILINEAR)


def attention_overlay(
    picture: Image.Image, weights: NDArray[np.float32], row: int, col: int
) -> Image.Image:
    """Draw (rows, cols) weights over the picture in grey, and frame the patch at `row`, `col`."""
    heat = heatmap(weights, picture.size)
    stops, levels = np.linspace(0, 255, len(_HEAT)), np.arange(256)
    palette = np.stack([np.interp(levels, stops, channel) for channel in _HEAT.T], 1)
    heat.putpalette(palette.astype(np.uint8).tobytes())
    overlay = Image.blend(picture.convert("L").convert("RGB"), heat.convert("RGB"), 0.6)
    width, height = picture.width / weights.shape[1], picture.height / weights.shape[0]
    box = (col * width, row * height, (col + 1) * width, (row + 1) * height)
    line = max(1, round(min(width, height) / 12))
    draw = ImageDraw.Draw(overlay)
    draw.rectangle(box, outline="black", width=2 * line)
    draw.rectangle(box, outline="cyan", width=line)
    return overlay


def _draw_legend(image: Image.Image, legend: Sequence[tuple[str, str]]) -> None:
    """Fill the top left corner with as many rows as fit in half of the height."""
    size = max(10, min(image.size) // 40)
    font, pitch, margin = ImageFont.load_default(size), round(1.35 * size), size // 2
    rows = legend[: max(0, (image.height // 2 - margin) // pitch)]
    if not rows:
        return
    draw = ImageDraw.Draw(image, "RGBA")
    text_width = max(font.getlength(text) for text, _ in rows)
    corner = (3 * margin + size + text_width, 2 * margin + pitch * (len(rows) - 1) + size)
    draw.rectangle((0, 0, *corner), fill=(0, 0, 0, 170))
    for number, (text, color) in enumerate(rows):
        top = margin + number * pitch
        draw.rectangle((margin, top, margin + size, top + size), fill=color, outline="white")
        draw.text((2 * margin + size, top + size / 2), text, "white", font, anchor="lm")
