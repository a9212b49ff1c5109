"""A Gaussian kernel on position alone. On a pixel grid it is two short convolutions."""

import math

import numpy as np
from numpy.typing import NDArray

from camn.crf.jit import compiled


class Blur:
    """As a `Lattice` over the pixels' places, but exact to three standard deviations."""

    def __init__(self, shape: tuple[int, int], deviation: float) -> None:
        reach = math.ceil(3 * deviation)
        self._taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / deviation) ** 2).astype("f4")
        self._rows, self._cols = (
            np.convolve(np.ones(side, "f4"), self._taps)[reach : reach + side] ** -0.5
            for side in shape
        )

    def add_to(
        self, total: NDArray[np.float32], values: NDArray[np.float32], weight: float
    ) -> None:
        """Add `weight` times the filtered values. Both are contiguous (channels, pixels)."""
        planes = len(values), len(self._rows), len(self._cols)
        scales = self._rows, self._cols, np.float32(weight)
        _blur(values.reshape(planes), self._taps, *scales, total.reshape(planes))


@compiled
def _blur(
    values: NDArray[np.float32],
    taps: NDArray[np.float32],
    row_scales: NDArray[np.float32],
    col_scales: NDArray[np.float32],
    weight: np.float32,
    total: NDArray[np.float32],
) -> None:
    reach, (channels, height, width) = len(taps) // 2, values.shape
    padded, line = np.zeros(width + 2 * reach, np.float32), np.empty(width, np.float32)
    middle = padded[reach:]
    for channel in range(channels):
        for y in range(height):
            line.fill(0)
            for row in range(max(0, y - reach), min(height, y + reach + 1)):
                source, tap = values[channel, row], taps[row - y + reach] * row_scales[row]
                for x in range(width):
                    line[x] += tap * source[x]
            for x in range(width):
                middle[x], line[x] = line[x] * col_scales[x], 0
            for shift in range(len(taps)):
                source, tap = padded[shift:], taps[shift]
                for x in range(width):
                    line[x] += tap * source[x]
            target, scale = total[channel, y], weight * row_scales[y]
            for x in range(width):
                target[x] += scale * col_scales[x] * line[x]
