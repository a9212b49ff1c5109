"""A model's three ONNX graphs: encoder, episode and decoder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from camn.backends.sessions import Device, Session
from camn.backends.upsampling import HostScores, Scores
from camn.store.manifest import BACKBONE_WEIGHTS, Graph, Manifest
from camn.system.cancellation import stop_if_cancelled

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
    """It runs them as they are stored. `cpu` and `cuda` have the subclasses that serve."""

    precision = "fp32"
    """Of the backbone's arithmetic."""

    def __init__(
        self, folder: Path, manifest: Manifest, device: Device, threads: int | None = None
    ) -> None:
        self.on_batch: Callable[[int], None] = lambda size: None
        """It is told how many pictures each pass of the backbone took."""
        self._threads, self._patch_size = threads, manifest.preprocessing.patch_size
        self._encoder = self._open(folder, "encoder", device)
        self.device, self.provider = self._encoder.device, self._encoder.provider
        self._decoder = self._open(folder, "decoder", self.device)
        if manifest.episodes:
            self._episode = self._open(folder, "episode", self.device)

    def encode(self, pixels: NDArray[np.float32]) -> Features:
        """Run the backbone on (1, 3, height, width) normalised pixels."""
        stop_if_cancelled()
        patches, skip, guide = (each[0].astype(np.float16) for each in self._run_encoder(pixels))
        rows, cols = (side // self._patch_size for side in pixels.shape[2:])
        return Features(patches.reshape(rows, cols, -1), skip, guide)

    def scores(self, features: Features, episodes: int) -> Scores:
        return HostScores(self.logits(features, episodes))

    def logits(self, features: Features, episodes: int) -> NDArray[np.float32]:
        """Return (classes, 4 * rows, 4 * cols) class scores after `episodes` episodes."""
        memory = patches = flat_patches(features)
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
        patches = flat_patches(features)
        return self._recall(patches[:, [row * cols + col]], patches, episode)[1].reshape(rows, cols)

    def _open(self, folder: Path, name: Graph, device: Device) -> Session:
        external = backbone_files(folder, name)
        return Session((folder / f"{name}.onnx").read_bytes(), device, self._threads, external)

    def _run_encoder(self, pixels: NDArray[np.float32]) -> list[NDArray[Any]]:
        outputs = self._encoder.run_and_release(pixels=pixels)
        self.on_batch(1)
        return outputs

    def _recall(
        self, reference: NDArray[np.float32], context: NDArray[np.float32], episodes: int
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        stop_if_cancelled()
        memory = reference
        for _ in range(episodes):
            memory, alpha = self._episode.run(reference=reference, context=context, memory=memory)
        return memory, alpha


def backbone_files(folder: Path, name: Graph) -> dict[str, bytes]:
    """The contents of the files that a graph's tensors point into."""
    files = [BACKBONE_WEIGHTS] if name == "encoder" else []
    return {each: (folder / each).read_bytes() for each in files}


def flat_patches(features: Features) -> NDArray[np.float32]:
    return features.patches.reshape(1, -1, features.patches.shape[2]).astype(np.float32)
