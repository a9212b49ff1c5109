"""A model's three ONNX graphs: encoder, episode and decoder."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from camn.manifest import Manifest
from camn.runtime.sessions import Device, Session

_CHUNK = 64
"""Reference patches a run. It keeps equation 4's pairs within the processor's cache."""


class Features(NamedTuple):
    """The encoder's outputs for one picture.

    They are rounded to float16 before any use, so that a stored copy gives the very same answers.
    """

    patches: NDArray[np.float16]
    """The paper's x: (rows, cols, width)."""
    skip: NDArray[np.float16]
    """(channels, 2 * rows, 2 * cols)."""
    guide: NDArray[np.float16]
    """(3, 4 * rows, 4 * cols)."""


class Graphs:
    def __init__(self, folder: Path, manifest: Manifest, device: Device) -> None:
        self._encoder = Session(folder / "encoder.onnx", device)
        self.device, self.provider = self._encoder.device, self._encoder.provider
        self._decoder = Session(folder / "decoder.onnx", self.device)
        if manifest.episodes:
            self._episode = Session(folder / "episode.onnx", self.device)
        self._patch_size = manifest.preprocessing.patch_size

    def encode(self, pixels: NDArray[np.float32]) -> Features:
        """Run the backbone on (1, 3, height, width) normalised pixels."""
        patches, skip, guide = (
            output[0].astype(np.float16) for output in self._encoder.run(pixels=pixels)
        )
        rows, cols = (side // self._patch_size for side in pixels.shape[2:])
        return Features(patches.reshape(rows, cols, -1), skip, guide)

    def logits(self, features: Features, episodes: int) -> NDArray[np.float32]:
        """Return (classes, 4 * rows, 4 * cols) class scores after `episodes` episodes."""
        memory = patches = _flat_patches(features)
        if episodes:
            chunks = [
                self._recall(patches[:, start : start + _CHUNK], patches, episodes)[0]
                for start in range(0, patches.shape[1], _CHUNK)
            ]
            memory = np.concatenate(chunks, 1)
        skip, guide = features.skip.astype(np.float32), features.guide.astype(np.float32)
        (logits,) = self._decoder.run(memory=memory, skip=skip[None], guide=guide[None])
        return logits.squeeze(0)

    def attention(
        self, features: Features, row: int, col: int, episode: int
    ) -> NDArray[np.float32]:
        """Return one patch's alpha in an episode, as (rows, cols). No other patch's is computed."""
        rows, cols, _ = features.patches.shape
        patches = _flat_patches(features)
        return self._recall(patches[:, [row * cols + col]], patches, episode)[1].reshape(rows, cols)

    def _recall(
        self, reference: NDArray[np.float32], context: NDArray[np.float32], episodes: int
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        memory = reference
        for _ in range(episodes):
            memory, alpha = self._episode.run(reference=reference, context=context, memory=memory)
        return memory, alpha


def _flat_patches(features: Features) -> NDArray[np.float32]:
    return features.patches.reshape(1, -1, features.patches.shape[2]).astype(np.float32)
