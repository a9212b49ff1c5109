"""The CRF of equation 9 on one window."""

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

_LEAST_DENSITY = 0.15
"""It keeps equation 7 finite, and a few rare offsets from taking over the embedding."""
_SURPRISE = -np.log(np.maximum(np.arange(256, dtype=np.float32) / 255, _LEAST_DENSITY))


@dataclass(frozen=True)
class Crf:
    parameters: Parameters
    lookups: Lookups
    ground: int | None = None
    """A shape's background label. In a label map, each label is a shape of its own."""

    def __call__(self, window: Window) -> NDArray[np.float32]:
        """Return the (candidates, free pixels) marginals, with the known pixels clamped."""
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
        p, rim = self.parameters, np.argwhere(window.rim)
        nodes, clamped = np.concatenate([np.argwhere(window.free), rim]), window.labels[window.rim]
        chosen = np.random.default_rng(p.seed).permutation(len(rim))[: p.landmarks]
        landmarks = len(nodes) - len(rim) + chosen
        offsets = Offsets(nodes, landmarks, p.sigma_w)
        kernels = []
        for label, densities in self._densities(window, rim[chosen]).items():
            features = landmark_mds(offsets.dissimilarities(densities), landmarks, p.dimensions)
            kernels.append(WindowedKernel(features, nodes, clamped == label, p.sigma_w, p.sigma_f))
        return kernels

    def _densities(self, window: Window, points: NDArray[np.intp]) -> dict[int, NDArray[np.uint8]]:
        """For each candidate, its density around each landmark. The ground's is the negative."""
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
    """Where each node lies as seen from each landmark. `nodes` holds rows and columns."""

    def __init__(
        self, nodes: NDArray[np.intp], landmarks: NDArray[np.intp], sigma_w: float
    ) -> None:
        down, right = (axis - axis[landmarks, None] for axis in nodes.T.astype(np.int32))
        self._own = np.arange(len(landmarks)), landmarks
        self._window = (down**2 + right**2).astype(np.float32) / np.float32(2 * sigma_w**2)
        side = 2 * REACH + 1
        row, col = down.clip(-REACH, REACH) + REACH, right.clip(-REACH, REACH) + REACH
        self._places = (self._own[0][:, None] * side + row) * side + col

    def dissimilarities(self, densities: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Equation 7, as (landmarks, nodes): -log of equation 4's window times the density."""
        found = self._window + _SURPRISE.take(densities.take(self._places))
        found[self._own] = 0
        return np.asarray(found)
