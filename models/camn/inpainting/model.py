"""The CRF of equation 9 (Campbell, Subr and Kautz) on one window."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from camn.crf.embedding import landmark_mds
from camn.crf.kernels import WindowedKernel
from camn.crf.mean_field import mean_field
from camn.inpainting.context import rim_density
from camn.inpainting.options import Parameters
from camn.inpainting.window import Window
from camn.shapes.cache import Lookups
from camn.shapes.index import REACH
from camn.shapes.patches import patch_densities, patch_keys
from camn.system.cancellation import stop_if_cancelled

_MIN_DENSITY = 0.15
"""A floor that keeps equation 7 finite, and stops rare offsets from dominating the embedding."""
_NEG_LOG_DENSITY = -np.log(np.maximum(np.arange(256, dtype=np.float32) / 255, _MIN_DENSITY))
"""A look-up table from a uint8 density to its negative logarithm."""


@dataclass(frozen=True)
class Crf:
    """The inpainting CRF. Call it on a window to run mean-field inference."""

    parameters: Parameters
    lookups: Lookups
    ground: int | None = None
    """A shape's background label. None for a label map, where each label is a shape of its own."""

    def __call__(self, window: Window) -> NDArray[np.float32]:
        """Return (candidates, free pixels) float32 marginals in [0, 1], clamping known pixels."""
        p = self.parameters
        if p.method == "paper":
            unary = np.zeros((len(window.candidates), window.free.sum()), np.float32)
        else:
            density = rim_density(window, self.lookups, self.ground)
            if not p.weight:
                return density
            unary = -np.log(density)
        return mean_field(unary, self._kernels(window), p.weight, p.iterations)

    def _kernels(self, window: Window) -> list[WindowedKernel]:
        """Return one kernel for each candidate label, from landmarks sampled on the rim."""
        p = self.parameters
        rim = np.argwhere(window.rim)
        nodes = np.concatenate([np.argwhere(window.free), rim])
        clamped = window.labels[window.rim]
        chosen = np.random.default_rng(p.seed).permutation(len(rim))[: p.landmarks]
        landmarks = len(nodes) - len(rim) + chosen
        offsets = Offsets(nodes, landmarks, p.sigma_w)
        kernels = []
        for label, densities in self._densities(window, rim[chosen]).items():
            stop_if_cancelled()
            features = landmark_mds(offsets.dissimilarities(densities), landmarks, p.dimensions)
            kernels.append(WindowedKernel(features, nodes, clamped == label, p.sigma_w, p.sigma_f))
        return kernels

    def _densities(self, window: Window, points: NDArray[np.intp]) -> dict[int, NDArray[np.uint8]]:
        """Return each candidate's density around each landmark, as (landmarks, side, side) uint8.

        The background's density is the complement of the foreground's.
        """
        keys = {
            label: patch_keys(
                (window.labels == label) ^ (label == self.ground), window.known, points
            )
            for label in window.candidates.tolist()
        }
        found = patch_densities({key for own in keys.values() for key in own}, self.lookups)
        shapes = {label: np.stack([found[key] for key in own]) for label, own in keys.items()}
        return {label: ~each if label == self.ground else each for label, each in shapes.items()}


class Offsets:
    """Each node's offset from each landmark, computed once for all labels.

    `nodes` is (nodes, 2) intp rows and columns, and `landmarks` holds indices into it.
    """

    def __init__(
        self, nodes: NDArray[np.intp], landmarks: NDArray[np.intp], sigma_w: float
    ) -> None:
        down, right = (axis - axis[landmarks, None] for axis in nodes.T.astype(np.int32))
        self._landmark_entries = np.arange(len(landmarks)), landmarks
        self._window_term = (down**2 + right**2).astype(np.float32) / np.float32(2 * sigma_w**2)
        side = 2 * REACH + 1
        row, col = down.clip(-REACH, REACH) + REACH, right.clip(-REACH, REACH) + REACH
        self._flat_indices = (self._landmark_entries[0][:, None] * side + row) * side + col

    def dissimilarities(self, densities: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Return equation 7, -log(Gaussian window * density), as (landmarks, nodes) float32 >= 0.

        `densities` is (landmarks, 2 * REACH + 1, 2 * REACH + 1) uint8, 0 to 255.
        """
        found = self._window_term + _NEG_LOG_DENSITY.take(densities.take(self._flat_indices))
        found[self._landmark_entries] = 0
        return np.asarray(found)
