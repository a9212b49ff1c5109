"""Scale samples of any type to 8 bits, for display and for the network."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_SAMPLE = 2**20


def to_8_bits(samples: NDArray[Any]) -> NDArray[np.uint8]:
    """Scale (height, width, channels) by the type's range, or stretch what is narrow or beyond it.

    With 2 or 4 channels the last is alpha. It is never stretched, and what it hides is not counted.
    """
    if samples.dtype == np.uint8:
        return samples
    result = np.empty(samples.shape, np.uint8)
    colors, step = samples, max(1, round((samples.size / _SAMPLE) ** 0.5))
    if samples.shape[2] in (2, 4):
        colors, alpha = samples[..., :-1], samples[..., -1]
        top = np.nan_to_num(alpha).max()
        _scale(alpha, 0, next((f for f in _full_scales(alpha) if top <= f), top), result[..., -1])
        some = colors[::step, ::step][result[::step, ::step, -1] > 0]
    else:
        some = colors[::step, ::step]
    low, high = _shown_range(some[np.isfinite(some)], _full_scales(samples))
    _scale(colors, low, high, result[..., : colors.shape[2]])
    return result


def _full_scales(samples: NDArray[Any]) -> tuple[int, ...]:
    if samples.dtype.kind == "f":
        return 1, 255, 65535
    return (65535,) if samples.dtype.str[1:] == "u2" else (255, 65535)


def _shown_range(values: NDArray[Any], scales: tuple[int, ...]) -> tuple[float, float]:
    if not values.size:
        return 0, scales[0]
    low, most_low, most_high, high = map(
        float, np.quantile(values, [0, 0.001, 0.999, 1], method="nearest")
    )
    if 0 < most_high - most_low < (high - low) / 8:  # a few hot or no-data pixels lie far out
        low, high = most_low, most_high
    for full in scales:
        if low >= 0 and high <= full and (low == high or high - low >= full / 4):
            return 0, full
    return (low, high) if low < high else (low - 1, low + 1)


def _scale(values: NDArray[Any], low: float, high: float, out: NDArray[np.uint8]) -> None:
    rows = max(1, _SAMPLE // values.shape[1])
    for top in range(0, len(values), rows):
        with np.errstate(all="ignore"):
            part = (values[top : top + rows].astype(np.float64) - low) / (high - low) * 255
        out[top : top + rows] = np.rint(np.nan_to_num(part).clip(0, 255))
