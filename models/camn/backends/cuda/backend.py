"""Load graphs for a GPU."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np
import onnx
from numpy.typing import NDArray

from camn.backends.cuda.batcher import Batcher
from camn.backends.cuda.float16 import to_float16
from camn.backends.cuda.score_map import DeviceScoreMap, score_map_graphs
from camn.backends.devices import CPU, CUDA, Device, onnxruntime
from camn.backends.protocol import Backbone, FeatureMaps, Graph, OnBatch, ScoreMap, Tensor
from camn.backends.sessions import Session


@dataclass(frozen=True)
class CudaBackend:
    """A `Backend`. With `device="cpu"`, the same graphs run on the CPU provider."""

    threads: int | None = None
    device: Device = "cuda"

    chunk: ClassVar[None] = None

    @property
    def provider(self) -> str:
        return CUDA if self.device == "cuda" else CPU

    def load_backbone(self, graph: bytes, weights: Path) -> Backbone:
        return _BatchedBackbone(self.session(to_float16(graph, weights)))

    def load_graph(self, graph: bytes) -> Graph:
        return self.session(to_float16(graph)).run_on_device

    def upload(self, array: NDArray[np.float32]) -> Tensor:
        return onnxruntime().OrtValue.ortvalue_from_numpy(np.ascontiguousarray(array), self.device)

    def download(self, tensor: Tensor) -> NDArray[np.float32]:
        return np.array(tensor.numpy())

    def score_map(self, logits: Tensor) -> ScoreMap:
        sessions = self._score_map_sessions
        return DeviceScoreMap(logits, sessions["labels"], sessions["confidence"])

    def session(self, graph: onnx.ModelProto) -> Session:
        """Open a converted graph on the device."""
        return Session(graph.SerializeToString(), self.device, self.threads)

    @cached_property
    def _score_map_sessions(self) -> dict[str, Session]:
        return {name: self.session(graph) for name, graph in score_map_graphs().items()}


class _BatchedBackbone:
    """Only the backbone is batched, since it is nearly all of the arithmetic.

    A batch may mix the pictures of all the models that share it.
    """

    precision = "fp16"

    def __init__(self, session: Session) -> None:
        self.batcher = Batcher(lambda pixels: session.run(pixels=pixels))

    def run(self, pixels: NDArray[np.float32], on_batch: OnBatch) -> FeatureMaps:
        deep, early = self.batcher(pixels, on_batch)
        return FeatureMaps(deep, early, pixels)
