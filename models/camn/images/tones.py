"""Tell a map of flat regions, a noisy two-tone shape and a photograph apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from camn.images.scaling import to_8_bits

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
    # What is not seen agrees with anything, so a scattered hole breaks no region up.
    highest = _spread(ids * seen, np.maximum)
    lowest = _spread(np.where(seen, ids, np.iinfo(ids.dtype).max), np.minimum)
    solid = _dilated(seen & (highest == lowest))
    # The two commonest values say nothing: a photo may be clipped, or stand on a plain ground.
    first, second = np.argsort(counts, kind="stable")[-2:].tolist()
    rest = seen & (ids != first) & (ids != second)
    if np.count_nonzero(solid & rest) >= 0.8 * np.count_nonzero(rest):
        return True
    if np.count_nonzero(counts) > 16:
        return False
    # A few labels may be thin lines, but noise comes in specks.
    padded, unseen, (height, width) = (
        np.pad(ids, 1),
        np.pad(~seen, 1, constant_values=True),
        ids.shape,
    )
    alike = np.zeros(ids.shape, np.uint8)
    for down, right in np.ndindex(3, 3):
        shifted = np.s_[down : down + height, right : right + width]
        alike += (padded[shifted] == ids) | unseen[shifted]
    specks = np.count_nonzero(rest & (alike <= 2))
    return bool(specks <= max(4 * np.count_nonzero(counts), 0.25 * np.count_nonzero(rest)))


def two_tones(colors: NDArray[Any], seen: NDArray[np.bool_]) -> Tones:
    """Threshold (height, width, channels) colours halfway between their two main tones."""
    if colors.dtype != np.uint8:  # what is painted in the hole must not set the range
        some_seen = colors[np.unravel_index(seen.argmax(), seen.shape)]
        colors = to_8_bits(np.where(seen[..., None], colors, some_seen))
    channel = _telling_channel(colors, seen)
    counts = np.array(Image.fromarray(channel).histogram(Image.fromarray(seen)))
    levels, (low, high) = np.arange(256), np.flatnonzero(counts)[[0, -1]]
    if low == high:
        return Tones(np.zeros(seen.shape, bool), clean=True)
    cut = int(low + high + 1) // 2
    for _ in range(4):
        dark, light = _median(counts[:cut]), cut + _median(counts[cut:])
        cut = (dark + light + 1) // 2
    upper = channel >= cut
    contrast = light - dark
    off = np.minimum(abs(levels - dark), abs(levels - light))
    judged = ~_dilated(~seen, 4)  # in a JPEG, paint in the hole bleeds out of it
    judged = judged if np.count_nonzero(judged) > np.count_nonzero(seen) / 2 else seen
    parts = seen & upper, seen & ~upper
    clean = counts[off <= _NEAR * contrast].sum() >= 0.7 * counts.sum() and all(
        _has_one_tone(colors, channel, part & judged, other, contrast)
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
    near = _dilated(other, 2)
    away, far = part & ~near, part & ~_dilated(near, 2)
    if np.count_nonzero(away) > np.count_nonzero(part) / 10:  # more than thin strokes
        gaps = _gaps(channel[sample_of(away)][:, None])
        if np.quantile(gaps, 0.98) > _NEAR * contrast or np.median(gaps) > 0.06 * contrast:
            return False
    return not far.any() or bool(np.quantile(_gaps(colors[sample_of(far)]), 0.998) <= contrast / 3)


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


def _dilated(mask: NDArray[np.bool_], times: int = 1) -> NDArray[np.bool_]:
    for _ in range(times):
        mask = _spread(mask, np.logical_or)
    return mask


def _spread(values: NDArray[Any], how: np.ufunc) -> NDArray[Any]:
    """Reduce each pixel's 3x3 neighbourhood."""
    for _ in range(2):
        reduced = values.copy(order="K")
        how(reduced[1:], values[:-1], out=reduced[1:])
        how(reduced[:-1], values[1:], out=reduced[:-1])
        values = reduced.T
    return values
