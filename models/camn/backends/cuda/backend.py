"""A model's graphs as the GPU runs them."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from camn.backends.cuda.batcher import Batcher
from camn.backends.cuda.float16 import to_half
from camn.backends.cuda.score_map import DeviceScores, finishing_graphs
from camn.backends.sessions import Device, Session
from camn.segmentation.model import Features, Graphs, flat_patches
from camn.store.manifest import Graph, Manifest


class DeviceGraphs(Graphs):
    """Only the backbone is batched. It is nearly all of the arithmetic."""

    precision = "fp16"

    def __init__(
        self, folder: Path, manifest: Manifest, device: Device, threads: int | None = None
    ) -> None:
        super().__init__(folder, manifest, device, threads)
        self._finish = {
            name: self._session(graph, self.device) for name, graph in finishing_graphs().items()
        }
        self.batcher = Batcher(
            lambda pixels: self._encoder.run(pixels=pixels), lambda size: self.on_batch(size)
        )

    def logits(self, features: Features, episodes: int) -> NDArray[np.float32]:
        return self.scores(features, episodes).logits()

    def scores(self, features: Features, episodes: int) -> DeviceScores:
        memory = patches = self._decoder.to_device(flat_patches(features))
        for _ in range(episodes):
            memory, _alpha = self._episode.run_on_device(
                reference=patches, context=patches, memory=memory
            )
        skip, guide = (
            self._decoder.to_device(each[None].astype(np.float32))
            for each in (features.skip, features.guide)
        )
        (logits,) = self._decoder.run_on_device(memory=memory, skip=skip, guide=guide)
        return DeviceScores(logits, self._finish["labels"], self._finish["confidence"])

    def _open(self, folder: Path, name: Graph, device: Device) -> Session:
        return self._session(to_half(folder / f"{name}.onnx"), device)

    def _session(self, graph: onnx.ModelProto, device: Device) -> Session:
        return Session(graph.SerializeToString(), device, self._threads)

    def _run_encoder(self, pixels: NDArray[np.float32]) -> list[NDArray[Any]]:
        return self.batcher(pixels)
