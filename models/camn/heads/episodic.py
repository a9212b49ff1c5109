"""The trained Episodic CAMN head: up to four ONNX graphs, on any back end."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from numpy.typing import NDArray

from camn.backends.protocol import Backend, FeatureMaps, ScoreMap, Tensor
from camn.encoders.embedding import Embedding
from camn.encoders.resolution import USUAL_PATCHES
from camn.heads.detail import add_detail, detail_bytes, detail_pixels
from camn.heads.protocol import Extent, Features
from camn.store.manifest import Manifest
from camn.system.cancellation import stop_if_cancelled

_USUAL_CONTEXT = 576
"""The patches for which a back end's `chunk` is meant. A smaller context takes larger chunks."""
_COSINE_CHUNK = 640
"""Cosines take one number for each pair. Chunks are then large, since each projects the context."""

_BYTES_AT_LEAST = 16 * 2**20
_BYTES_PER_FURTHER_PATCH = 20 * 2**10
"""The memories and the decoder's activations, for each patch beyond `USUAL_PATCHES`."""
_BYTES_PER_PATCH_AND_CLASS = 256
"""Sixteen float32 scores, in up to four copies."""


class EpisodicHead:
    """A `LabellingHead`. Patches' memories are independent, so any patches can run alone."""

    def __init__(self, manifest: Manifest, files: Mapping[str, bytes], backend: Backend) -> None:
        self._backend = backend
        self._classes = len(manifest.classes)
        self._has_detail = manifest.resolution.detail
        self._temperature = np.float32(manifest.temperature)
        recipe = manifest.provenance.get("recipe")
        self._is_cosine = isinstance(recipe, dict) and recipe.get("score") == "cosine"
        self._projection = backend.load_graph(files["projection.onnx"])
        self._decoder = backend.load_graph(files["decoder.onnx"])
        if manifest.episodes:
            self._episode = backend.load_graph(files["episode.onnx"])
        if self._has_detail:
            self._detail = backend.load_graph(files["detail.onnx"])

    @classmethod
    def load(cls, manifest: Manifest, files: Mapping[str, bytes], backend: Backend) -> Self:
        """Make the head of a stored model."""
        return cls(manifest, files, backend)

    @staticmethod
    def peak_bytes(extent: Extent, classes: int) -> int:
        """Return the most memory that `answer` or `attention` takes for such features."""
        return (
            _BYTES_AT_LEAST
            + _BYTES_PER_FURTHER_PATCH * max(0, extent.patches - USUAL_PATCHES)
            + _BYTES_PER_PATCH_AND_CLASS * extent.patches * classes
            + detail_bytes(extent.detail_pixels, classes)
        )

    def project(self, embedding: Embedding) -> Features:
        """Run the projection graph, and round its outputs to float16."""
        features = self._project(embedding.maps)
        if embedding.context:
            features = features._replace(context=self._project(embedding.context).patches)
        if self._has_detail:
            pixels = detail_pixels(embedding.picture, embedding.plan, self._classes)
            features = features._replace(pixels=pixels)
        return features

    def answer(self, features: Features, episodes: int) -> ScoreMap:
        """Run the episodes, in chunks of the back end's size, and then the decoders."""
        backend = self._backend
        patches = _flat(features.patches)
        memory = backend.upload(patches)
        context = backend.upload(_flat(features.attended))
        chunk = _COSINE_CHUNK if self._is_cosine else backend.chunk
        step = chunk * max(1, _USUAL_CONTEXT // features.extent.attended)
        if episodes and patches.shape[1] > step:
            chunks = np.split(patches, range(step, patches.shape[1], step), 1)
            memories = (self._attend(backend.upload(each), context, episodes)[0] for each in chunks)
            memory = backend.upload(np.concatenate(list(map(backend.download, memories)), 1))
        elif episodes:
            memory, _ = self._attend(memory, context, episodes)
        (logits,) = self._decoder(
            memory=memory,
            skip=backend.upload(features.skip[None].astype(np.float32)),
            guide=backend.upload(features.guide[None].astype(np.float32)),
        )
        if self._has_detail and features.pixels.size:
            return add_detail(backend.download(logits)[0], features.pixels, self._decode_detail)
        return backend.score_map(logits, self._temperature)

    def attention(
        self, features: Features, row: int, col: int, episode: int
    ) -> NDArray[np.float32]:
        """Return one patch's attention: float32 on the grid of `attended`, summing to 1."""
        backend = self._backend
        reference = backend.upload(features.patches[None, None, row, col].astype(np.float32))
        _, weights = self._attend(reference, backend.upload(_flat(features.attended)), episode)
        return backend.download(weights).reshape(features.attended.shape[:2])

    def _project(self, maps: FeatureMaps) -> Features:
        backend = self._backend
        inputs = {name: backend.upload(each) for name, each in maps._asdict().items()}
        patches, skip, guide = (
            backend.download(each)[0].astype(np.float16) for each in self._projection(**inputs)
        )
        return Features(patches.reshape(*maps.deep.shape[2:], -1), skip, guide)

    def _decode_detail(
        self, pixels: NDArray[np.uint8], scores: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        upload = self._backend.upload
        planes = pixels.transpose(2, 0, 1).astype(np.float32, order="C")
        (logits,) = self._detail(pixels=upload(planes[None]), scores=upload(scores[None]))
        return np.asarray(self._backend.download(logits)[0] / self._temperature)

    def _attend(self, reference: Tensor, context: Tensor, episodes: int) -> tuple[Tensor, Tensor]:
        """Return the reference patches' memory and attention after the last episode."""
        stop_if_cancelled()
        memory = reference
        for _ in range(episodes):
            memory, weights = self._episode(reference=reference, context=context, memory=memory)
        return memory, weights


def _flat(patches: NDArray[np.float16]) -> NDArray[np.float32]:
    """Return (rows, cols, width) patches as (1, rows * cols, width) float32."""
    return patches.reshape(1, -1, patches.shape[2]).astype(np.float32)
