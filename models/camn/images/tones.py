"""Tell a map of flat regions, a noisy two-tone shape and a photograph apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_SAMPLE = 200_000
_NEAR = 0.2
"""A pixel has a tone if it is within this share of the contrast between the two."""


@dataclass(frozen=True, eq=False)
class Tones:
    upper: NDArray[np.bool_]
    """Which pixels are nearer to the second tone."""
    clean: bool
    """Whether the picture has nothing else, apart from noise and soft edges."""


def is_flat(ids: NDArray[np.integer], seen: NDArray[np.bool_], counts: NDArray[np.intp]) -> bool:
    """Whether the `seen` pixels are regions of one value each. `counts` is their histogram."""
    same = (ids[:, :-2] == ids[:, 1:-1]) & (ids[:, 1:-1] == ids[:, 2:])
    inner = ids[:, 1:-1]
    centres = (
        same[:-2] & same[1:-1] & same[2:] & (inner[:-2] == inner[1:-1]) & (inner[1:-1] == inner[2:])
    )
    solid = np.zeros(ids.shape, bool)
    solid[1:-1, 1:-1] = centres
    solid = _dilated(solid)
    # The two commonest values say nothing: a photo may be clipped, or stand on a plain ground.
    first, second = np.argsort(counts, kind="stable")[-2:].tolist()
    rest = seen & (ids != first) & (ids != second)
    if np.count_nonzero(solid & rest) >= 0.8 * np.count_nonzero(rest):
        return True
    if np.count_nonzero(counts) > 16:
        return False
    # A few labels may be thin lines, but noise comes in specks.
    padded, (height, width) = np.pad(ids.astype(np.int32), 1, constant_values=-1), ids.shape
    alike = np.zeros(ids.shape, np.uint8)
    for down, right in np.ndindex(3, 3):
        alike += padded[down : down + height, right : right + width] == ids
    specks = np.count_nonzero(rest & (alike <= 2))
    return bool(specks <= max(4 * np.count_nonzero(counts), 0.25 * np.count_nonzero(rest)))


def two_tones(colors: NDArray[Any], seen: NDArray[np.bool_]) -> Tones:
    """Threshold (height, width, channels) colours halfway between their two main tones."""
    colors = np.nan_to_num(colors) if colors.dtype.kind == "f" else colors
    channel = _telling_channel(colors, seen)
    values = channel[seen]
    low, high = float(values.min()), float(values.max())
    if low == high:
        return Tones(np.zeros(seen.shape, bool), clean=False)
    counts, edges = np.histogram(values, 256, (low, high))
    levels, cut = (edges[:-1] + edges[1:]) / 2, 128
    for _ in range(4):
        dark, light = _median(counts[:cut]), cut + _median(counts[cut:])
        cut = (dark + light + 1) // 2
    upper = channel >= edges[cut]
    contrast = levels[light] - levels[dark]
    off = np.minimum(abs(levels - levels[dark]), abs(levels - levels[light]))
    parts = seen & upper, seen & ~upper
    clean = counts[off <= _NEAR * contrast].sum() >= 0.7 * counts.sum() and all(
        _has_one_tone(colors, channel, part, other, contrast)
        for part, other in (parts, parts[::-1])
    )
    return Tones(upper, bool(clean))


def _has_one_tone(
    colors: NDArray[Any],
    channel: NDArray[Any],
    part: NDArray[np.bool_],
    other: NDArray[np.bool_],
    contrast: float,
) -> bool:
    """Judge a side of the threshold away from its outline, where a JPEG rings and bleeds."""
    near = _dilated(_dilated(other))
    away, far = part & ~near, part & ~_dilated(_dilated(near))
    if np.count_nonzero(away) > np.count_nonzero(part) / 10:  # more than thin strokes
        gaps = _gaps(channel[sample_of(away)][:, None])
        if np.quantile(gaps, 0.98) > _NEAR * contrast or np.median(gaps) > 0.06 * contrast:
            return False
    return not far.any() or np.quantile(_gaps(colors[sample_of(far)]), 0.998) <= 0.35 * contrast


def sample_of(mask: NDArray[np.bool_]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The rows and columns of a bounded, even sample of the set pixels."""
    step = np.count_nonzero(mask) // _SAMPLE | 1
    places = np.flatnonzero(mask.ravel()[::step]) * step
    return np.divmod(places if places.size else np.flatnonzero(mask)[::step], mask.shape[1])


def _telling_channel(colors: NDArray[Any], seen: NDArray[np.bool_]) -> NDArray[Any]:
    """The brightness, which a JPEG keeps sharpest, unless the tones differ mostly in hue."""
    if colors.shape[2] == 1:
        return colors[..., 0]
    brightness, some = np.asarray(Image.fromarray(colors).convert("L")), sample_of(seen)
    spreads = colors[some].std(0)
    return (
        brightness if brightness[some].std() >= spreads.max() / 3 else colors[..., spreads.argmax()]
    )


def _gaps(colors: NDArray[Any]) -> NDArray[np.float64]:
    """How far each of (pixels, channels) colours is from their median."""
    return np.asarray(np.abs(colors - np.median(colors, 0).astype(np.float64)).max(1))


def _median(counts: NDArray[np.intp]) -> int:
    return int(np.searchsorted(np.cumsum(counts), counts.sum() / 2))


def _dilated(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    tall = mask.copy()
    tall[1:] |= mask[:-1]
    tall[:-1] |= mask[1:]
    wide = tall.copy()
    wide[:, 1:] |= tall[:, :-1]
    wide[:, :-1] |= tall[:, 1:]
    return wide
