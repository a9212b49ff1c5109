"""The taught head, in NumPy: kernel ridge regression over a memory of marked patches.

The constants are part of the stored format: a change to one changes every taught model's answers.
"""

import io
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from camn.backends.protocol import Backend, FeatureMaps, ScoreMap
from camn.backends.upsampling import HostScoreMap
from camn.segmentation.heads.protocol import Features
from camn.store.manifest import Manifest

KIND = "taught"
MEMORY_FILE = "memory.npz"
MEMORY_VERSION = 1
EPISODES = 3
FEATURE_WIDTH = 384
"""The last channels of the deep features are used: DINOv2-small's block 12."""

_KERNEL_SHARPNESS = 0.7
_ATTENTION_SHARPNESS = 10
_CONTEXT_SHARE = 0.6
_CELLS = 4
"""Scores to a patch's side."""
_COLOR_SIGMA = 0.4
_DISTANCE_SIGMA = 0.6
_LOGIT_SCALE = 10
_ABSENT_LOGIT = -100


class TaughtHead:
    """A `Head`. `keys` is (patches, width) and `coefficients` is (patches, classes)."""

    def __init__(self, keys: NDArray[np.floating[Any]], coefficients: NDArray[np.float32]) -> None:
        self._keys = keys.astype(np.float32)
        self._taught = coefficients.any(0)
        self._coefficients = coefficients[:, self._taught]

    @classmethod
    def load(cls, manifest: Manifest, files: Mapping[str, bytes], backend: Backend) -> Self:
        """Make the head of a stored model."""
        arrays = read_memory_file(files[MEMORY_FILE])
        return cls(arrays["features"], arrays["coefficients"])

    @staticmethod
    def project(maps: FeatureMaps) -> Features:
        """Return unit-length patch features, and the picture's colours on the scores' grid."""
        patches = np.ascontiguousarray(maps.deep[0, -FEATURE_WIDTH:].transpose(1, 2, 0))
        patches = patches / (np.linalg.norm(patches, axis=2, keepdims=True) + 1e-6)
        rows, cols, _ = patches.shape
        size = _CELLS * cols, _CELLS * rows
        guide = [
            Image.fromarray(each).resize(size, Image.Resampling.BOX) for each in maps.pixels[0]
        ]
        unused = np.empty((0, 0, 0), np.float16)
        return Features(patches.astype(np.float16), unused, np.array(guide, np.float16))

    def scores(self, features: Features, episodes: int) -> ScoreMap:
        """Score each patch against the memory, run the episodes, and upsample along colours."""
        rows, cols, _ = features.patches.shape
        scores, _ = self._run(features, episodes)
        fine = _upsample(scores.reshape(rows, cols, -1), features.guide.astype(np.float32))
        logits = np.full((len(self._taught), *fine.shape[1:]), _ABSENT_LOGIT, np.float32)
        logits[self._taught] = _LOGIT_SCALE * fine
        return HostScoreMap(logits)

    def attention(
        self, features: Features, row: int, col: int, episode: int
    ) -> NDArray[np.float32]:
        """Return one patch's attention: (rows, cols) float32, summing to 1."""
        rows, cols, _ = features.patches.shape
        _, weights = self._run(features, episode)
        return weights[row * cols + col].reshape(rows, cols)

    def _run(
        self, features: Features, episodes: int
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return (patches, classes) scores and the last (patches, patches) attention."""
        patches = features.patches.reshape(-1, self._keys.shape[1]).astype(np.float32)
        first = scores = kernel(patches, self._keys) @ self._coefficients
        weights = _softmax(_ATTENTION_SHARPNESS * (patches @ patches.T))
        for _ in range(episodes):
            scores = first + _CONTEXT_SHARE * (weights @ scores - first)
        return scores, weights


def kernel(queries: NDArray[np.float32], keys: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the (queries, keys) RBF kernel of two (patches, width) arrays of unit vectors."""
    similarity = queries @ keys.T
    similarity -= 1
    similarity *= _KERNEL_SHARPNESS
    return np.exp(similarity, out=similarity)


def read_memory_file(data: bytes) -> dict[str, NDArray[Any]]:
    """Return the arrays of a memory file by name."""
    with np.load(io.BytesIO(data), allow_pickle=False) as file:
        return dict(file)


def _upsample(scores: NDArray[np.float32], guide: NDArray[np.float32]) -> NDArray[np.float32]:
    """Joint bilateral upsampling, from (rows, cols, classes) to (classes, *guide.shape[1:]).

    A cell averages the 3x3 patches around it, by their distance and their mean colours.
    """
    rows, cols, _ = scores.shape
    cells = guide.reshape(3, rows, _CELLS, cols, _CELLS).transpose(1, 3, 2, 4, 0)
    cells = cells.reshape(rows, cols, _CELLS**2, 3)
    colors = _neighbours(cells.mean(2))
    color_distance = (colors**2).sum(2)[:, :, None] - 2 * cells @ colors
    offsets = ((np.arange(_CELLS) + 0.5) / _CELLS - 0.5)[:, None] - np.arange(-1, 2)
    distance = (offsets[:, None, :, None] ** 2 + offsets[:, None] ** 2).reshape(_CELLS**2, -1)
    energy = color_distance / _COLOR_SIGMA**2 + distance.astype(np.float32) / _DISTANCE_SIGMA**2
    fine = _softmax(-energy / 2) @ _neighbours(scores).swapaxes(2, 3)
    fine = fine.reshape(rows, cols, _CELLS, _CELLS, -1).transpose(4, 0, 2, 1, 3)
    return fine.reshape(-1, *guide.shape[1:])


def _neighbours(grid: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the 3x3 neighbours of a (rows, cols, channels) grid, on a new last axis."""
    padded = np.pad(grid, ((1, 1), (1, 1), (0, 0)), mode="edge")
    return sliding_window_view(padded, (3, 3), (0, 1)).reshape(*grid.shape, 9)


def _softmax(values: NDArray[np.float32]) -> NDArray[np.float32]:
    weights: NDArray[np.float32] = np.exp(values - values.max(-1, keepdims=True))
    weights /= weights.sum(-1, keepdims=True)
    return weights
