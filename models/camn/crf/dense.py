"""The fully-connected CRF of Krähenbühl and Koltun: Potts, with colour and position kernels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from camn.crf.blur import Blur
from camn.crf.lattice import Lattice
from camn.crf.mean_field import mean_field
from camn.system.blas import one_blas_thread


class DenseCrf(NamedTuple):
    """A dense CRF's parameters. Call it to run inference.

    The distances (in pixels) and the colour (in levels from 0 to 255) are standard deviations.
    """

    appearance_distance: float
    appearance_color: float
    appearance_weight: float
    smoothness_distance: float
    smoothness_weight: float
    iterations: int

    def __call__(self, unary: NDArray[np.float32], rgb: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Return (labels, height, width) float32 marginals in [0, 1].

        `unary` is float32 costs of the same shape, and `rgb` the (height, width, 3) uint8 picture.
        """
        positions = np.indices(rgb.shape[:2], np.float32)[::-1].reshape(2, -1)
        colors = rgb.reshape(-1, 3).T / np.float32(self.appearance_color)
        with one_blas_thread():
            appearance = Lattice(np.concatenate([positions / self.appearance_distance, colors]))
        smoothness = Blur((rgb.shape[0], rgb.shape[1]), self.smoothness_distance)

        def messages(marginals: NDArray[np.float32]) -> NDArray[np.float32]:
            total = appearance(marginals)
            total *= self.appearance_weight
            smoothness.add_to(total, marginals, self.smoothness_weight)
            return total

        found = mean_field(unary.reshape(len(unary), -1), messages, 1, self.iterations)
        return found.reshape(unary.shape)
