"""Fit the temperature that makes a model's confidence match its accuracy (Guo et al., 2017)."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from camn.images.label_maps import UNLABELLED

_PIXELS_A_PICTURE = 1000
_MAX_PICTURES = 200
_RANGE = (0.5, 4)


class TemperatureFit:
    """Keeps a sample of pixels as the results come."""

    def __init__(self) -> None:
        self._margins: list[NDArray[np.float32]] = []

    def add(self, logits: NDArray[np.float32], truth: NDArray[np.uint8]) -> None:
        """Count (classes, rows, cols) logits against their picture's (height, width) class ids."""
        if len(self._margins) == _MAX_PICTURES:
            return
        resized = Image.fromarray(truth).resize(logits.shape[:0:-1], Image.Resampling.NEAREST)
        ids = np.asarray(resized).ravel()
        cells = np.random.default_rng(len(self._margins)).permutation(ids.size)[:_PIXELS_A_PICTURE]
        cells = cells[ids[cells] != UNLABELLED]
        scores = logits.reshape(len(logits), -1)
        self._margins.append(scores[:, cells] - scores[ids[cells], cells])

    def temperature(self, applied: float = 1) -> float:
        """Return the one with the least cross-entropy. The logits were divided by `applied`."""
        from scipy import optimize, special  # slow to import

        margins = applied * np.concatenate(self._margins, 1)
        if not margins.size:
            return 1.0
        found = optimize.minimize_scalar(
            lambda each: special.logsumexp(margins / each, 0).mean(dtype=np.float64),
            bounds=_RANGE,
            options={"xatol": 0.005},
        )
        return round(float(found.x), 2)
