"""Heuristics that tell a label map, a noisy two-tone shape and a photograph apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from camn.images.scaling import to_8_bits

_SAMPLE_SIZE = 200_000
_NEARLY_WHITE = 240
_FEW_STRAYS = 8
_TONE_TOLERANCE = 0.2
"""A pixel belongs to a tone if it is within this fraction of the contrast between the two tones."""


@dataclass(frozen=True, eq=False)
class Tones:
    """The result of thresholding a picture into two tones."""

    upper: NDArray[np.bool_]
    """(height, width) bool, true at or above the threshold."""
    clean: bool
    """Whether the picture has only those two tones, apart from noise and antialiasing."""


def is_flat(
    ids: NDArray[np.integer], seen: NDArray[np.bool_], counts: NDArray[np.intp], low_ids: bool
) -> bool:
    """Return whether the `seen` pixels are piecewise constant, as a label map's are.

    `ids` is (height, width) unsigned integers. `seen` is (height, width) bool, true outside the
    hole. `counts` is the histogram of the seen ids. `low_ids` says that the pixels' own values look
    like class ids.
    """
    solid = _solid(ids, seen)
    # Skip the two commonest values: a photo may be clipped, or have a plain background.
    first, second = np.argsort(counts, kind="stable")[-2:].tolist()
    rest = seen & (ids != first) & (ids != second)
    if np.count_nonzero(solid & rest) >= 0.8 * np.count_nonzero(rest):
        return True
    few_labels = np.count_nonzero(counts) <= 16
    if (few_labels or low_ids) and np.count_nonzero(solid & seen) >= counts.sum() / 2:
        return True  # large regions, with slivers or specks of other labels
    if not few_labels:
        return False
    # Allow a map of thin lines, but not noise, which comes as isolated pixels.
    isolated = np.count_nonzero(rest & _isolated(ids, seen))
    return bool(isolated <= max(4 * np.count_nonzero(counts), 0.25 * np.count_nonzero(rest)))


def is_mask(grey: NDArray[np.uint8], seen: NDArray[np.bool_]) -> bool:
    """Return whether 255 is the white of a two-tone picture, and not a label map's unlabelled.

    A mask may have a soft edge, noise or a few stray pixels. A label map's other values form
    regions or lines. `grey` and `seen` are (height, width).
    """
    counts = np.array(Image.fromarray(grey).histogram(Image.fromarray(seen)))
    if not counts[255]:
        return False
    dark = int(counts[:_NEARLY_WHITE].argmax())
    counts[[dark, 255]] = 0
    middle = (dark + 255) // 2
    is_soft = np.count_nonzero(counts) >= 2 and counts[middle:].sum() > counts[:middle].sum() / 4
    strays = counts[:_NEARLY_WHITE].sum()
    if not is_soft and (dark != 0 or strays > max(_FEW_STRAYS, np.count_nonzero(seen) / 100)):
        return False
    if not strays:
        return True
    stray = seen & (grey != dark) & (grey < _NEARLY_WHITE)
    if np.count_nonzero(stray & _solid(grey, seen)) > strays / 2:
        return False
    if is_soft:
        return two_tones(grey[..., None], seen).clean
    in_lines = np.count_nonzero(stray & ~_isolated(grey, seen))
    return bool(in_lines <= max(_FEW_STRAYS, strays / 4))


def _solid(ids: NDArray[np.integer], seen: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return the pixels that lie in a 3x3 block of one id.

    Hole pixels match any id, so that a scattered hole does not break regions up.
    """
    highest = _filter_3x3(ids * seen, np.maximum)
    lowest = _filter_3x3(np.where(seen, ids, np.iinfo(ids.dtype).max), np.minimum)
    return _dilated(seen & (highest == lowest))


def _isolated(ids: NDArray[np.integer], seen: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return the pixels that have at most one neighbour of their own id."""
    padded = np.pad(ids, 1)
    unseen = np.pad(~seen, 1, constant_values=True)
    height, width = ids.shape
    matching = np.zeros(ids.shape, np.uint8)
    for dy, dx in np.ndindex(3, 3):
        shifted = np.s_[dy : dy + height, dx : dx + width]
        matching += (padded[shifted] == ids) | unseen[shifted]
    return matching <= 2


def two_tones(colors: NDArray[Any], seen: NDArray[np.bool_]) -> Tones:
    """Threshold (height, width, 1 or 3) colours halfway between their two main tones.

    Colours that are not uint8 are scaled to it. Only the `seen` pixels set the threshold.
    `seen` is (height, width) bool, true outside the hole.
    """
    if colors.dtype != np.uint8:  # the hole's contents must not affect the scaling
        fill = colors[np.unravel_index(seen.argmax(), seen.shape)]
        colors = to_8_bits(np.where(seen[..., None], colors, fill))
    channel = _threshold_channel(colors, seen)
    counts = np.array(Image.fromarray(channel).histogram(Image.fromarray(seen)))
    levels = np.arange(256)
    low, high = np.flatnonzero(counts)[[0, -1]]
    if low == high:
        return Tones(np.zeros(seen.shape, bool), clean=True)
    threshold = int(low + high + 1) // 2
    for _ in range(4):  # isodata thresholding, with medians for means
        dark = _histogram_median(counts[:threshold])
        light = threshold + _histogram_median(counts[threshold:])
        threshold = (dark + light + 1) // 2
    upper = channel >= threshold
    contrast = light - dark
    distance = np.minimum(abs(levels - dark), abs(levels - light))
    reliable = ~_dilated(~seen, 4)  # in a JPEG, the hole's contents bleed out of it
    reliable = reliable if np.count_nonzero(reliable) > np.count_nonzero(seen) / 2 else seen
    parts = seen & upper, seen & ~upper
    clean = counts[distance <= _TONE_TOLERANCE * contrast].sum() >= 0.7 * counts.sum() and all(
        _has_one_tone(colors, channel, part & reliable, other, contrast)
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
    """Return whether `part` is uniform away from `other`. A JPEG rings and bleeds at the edge."""
    edge = _dilated(other, 2)
    interior = part & ~edge
    core = part & ~_dilated(edge, 2)
    if np.count_nonzero(interior) > np.count_nonzero(part) / 10:  # more than thin strokes
        deviations = _deviations(channel[sample_of(interior)][:, None])
        if (
            np.quantile(deviations, 0.98) > _TONE_TOLERANCE * contrast
            or np.median(deviations) > 0.06 * contrast
        ):
            return False
    return not core.any() or bool(
        np.quantile(_deviations(colors[sample_of(core)]), 0.998) <= contrast / 3
    )


def sample_of(mask: NDArray[np.bool_]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the rows and columns of a strided sample of a 2-D bool mask's true pixels.

    The sample has at most about 200,000 pixels.
    """
    stride = np.count_nonzero(mask) // _SAMPLE_SIZE | 1
    indices = np.flatnonzero(mask.ravel()[::stride]) * stride
    return np.divmod(indices if indices.size else np.flatnonzero(mask)[::stride], mask.shape[1])


def _threshold_channel(colors: NDArray[Any], seen: NDArray[np.bool_]) -> NDArray[Any]:
    """Return the luma, which a JPEG keeps sharpest, or an RGB channel if hue differs far more."""
    if colors.shape[2] == 1:
        return colors[..., 0]
    brightness = np.asarray(Image.fromarray(colors).convert("L"))
    sample = sample_of(seen)
    stds = colors[sample].std(0)
    return brightness if brightness[sample].std() >= stds.max() / 3 else colors[..., stds.argmax()]


def _deviations(colors: NDArray[Any]) -> NDArray[np.float64]:
    """Return the Chebyshev distance of each of (pixels, channels) colours from their median."""
    return np.asarray(np.abs(colors - np.median(colors, 0).astype(np.float64)).max(1))


def _histogram_median(counts: NDArray[np.intp]) -> int:
    return int(np.searchsorted(np.cumsum(counts), counts.sum() / 2))


def _dilated(mask: NDArray[np.bool_], times: int = 1) -> NDArray[np.bool_]:
    for _ in range(times):
        mask = _filter_3x3(mask, np.logical_or)
    return mask


def _filter_3x3(values: NDArray[Any], op: np.ufunc) -> NDArray[Any]:
    """Reduce each pixel's 3x3 neighbourhood with `op`, as a separable filter."""
    for _ in range(2):
        reduced = values.copy(order="K")
        op(reduced[1:], values[:-1], out=reduced[1:])
        op(reduced[:-1], values[1:], out=reduced[:-1])
        values = reduced.T
    return values
