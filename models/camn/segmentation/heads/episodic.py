"""The trained Episodic CAMN head: three ONNX graphs, on any back end."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from camn.backends.protocol import Backend, FeatureMaps, ScoreMap, Tensor
from camn.segmentation.heads.protocol import Features
from camn.store.manifest import Manifest
from camn.system.cancellation import stop_if_cancelled


class EpisodicHead:
    """A `Head`. Patches' memories are independent, so any subset of patches can run alone."""

    def __init__(self, manifest: Manifest, files: Mapping[str, bytes], backend: Backend) -> None:
        self._backend = backend
        self._projection = backend.load_graph(files["projection.onnx"])
        self._decoder = backend.load_graph(files["decoder.onnx"])
        if manifest.episodes:
            self._episode = backend.load_graph(files["episode.onnx"])

    def project(self, maps: FeatureMaps) -> Features:
        """Run the projection graph, and round its outputs to float16."""
        backend = self._backend
        inputs = {name: backend.upload(each) for name, each in maps._asdict().items()}
        patches, skip, guide = (
            backend.download(each)[0].astype(np.float16) for each in self._projection(**inputs)
        )
        return Features(patches.reshape(*maps.deep.shape[2:], -1), skip, guide)

    def scores(self, features: Features, episodes: int) -> ScoreMap:
        """Run the episodes, in chunks if the back end asks for that, and then the decoder."""
        backend = self._backend
        patches = flat_patches(features)
        memory = context = backend.upload(patches)
        if episodes and backend.chunk:
            chunks = np.split(patches, range(backend.chunk, patches.shape[1], backend.chunk), 1)
            memories = [self._attend(backend.upload(each), context, episodes)[0] for each in chunks]
            memory = backend.upload(np.concatenate(list(map(backend.download, memories)), 1))
        elif episodes:
            memory, _ = self._attend(context, context, episodes)
        (logits,) = self._decoder(
            memory=memory,
            skip=backend.upload(features.skip[None].astype(np.float32)),
            guide=backend.upload(features.guide[None].astype(np.float32)),
        )
        return backend.score_map(logits)

    def attention(
        self, features: Features, row: int, col: int, episode: int
    ) -> NDArray[np.float32]:
        """Return one patch's attention: (rows, cols) float32, summing to 1."""
        backend = self._backend
        rows, cols, _ = features.patches.shape
        patches = flat_patches(features)
        reference = backend.upload(patches[:, [row * cols + col]])
        _, weights = self._attend(reference, backend.upload(patches), episode)
        return backend.download(weights).reshape(rows, cols)

    def _attend(self, reference: Tensor, context: Tensor, episodes: int) -> tuple[Tensor, Tensor]:
        """Return the reference patches' memory and attention after the last episode."""
        stop_if_cancelled()
        memory = reference
        for _ in range(episodes):
            memory, weights = self._episode(reference=reference, context=context, memory=memory)
        return memory, weights


def flat_patches(features: Features) -> NDArray[np.float32]:
    """Return the patches as (1, rows * cols, width) float32, in row-major order."""
    return features.patches.reshape(1, -1, features.patches.shape[2]).astype(np.float32)
