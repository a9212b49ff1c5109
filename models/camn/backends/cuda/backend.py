"""Load graphs for a GPU."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import ClassVar

import numpy as np
import onnx
from numpy.typing import NDArray

from camn.backends.cuda.batcher import Batcher
from camn.backends.cuda.float16 import to_float16
from camn.backends.cuda.score_map import DeviceScoreMap, score_map_graphs
from camn.backends.cuda.session import DeviceSession, as_input, download
from camn.backends.cuda.tensors import MapOnDevice, run_together
from camn.backends.devices import CPU, CUDA, Device
from camn.backends.protocol import (
    Backbone,
    FeatureMap,
    FeatureMaps,
    Graph,
    OnBatch,
    ScoreMap,
    Tensor,
)


@dataclass(frozen=True)
class CudaBackend:
    """The CUDA `Backend`. With `device="cpu"`, the same graphs run on the CPU provider."""

    threads: int | None = None
    device: Device = "cuda"

    chunk: ClassVar[int] = 640  # a usual picture, for which equation 4 takes under 30 MB

    @property
    def provider(self) -> str:
        """The name of onnxruntime's execution provider."""
        return CUDA if self.device == "cuda" else CPU

    def load_backbone(self, graph: bytes, weights: Path) -> Backbone:
        """Convert a backbone to float16, and load it with dynamic batching."""
        return _BatchedBackbone(self._batcher(to_float16(graph, weights)), self.device)

    def load_graph(self, graph: bytes, weights: Path | None = None) -> Graph:
        """Convert one of a head's graphs to float16, and load it to run in batches if it can."""
        converted = to_float16(graph, weights)
        if not _takes_batches(converted):
            return self.session(converted).run_on_device
        batcher = self._batcher(converted)
        return lambda **inputs: batcher(inputs)

    def upload(self, array: FeatureMap) -> Tensor:
        """Return an array as an OrtValue. Each run copies it to the device, unless it is there."""
        return array.value if isinstance(array, MapOnDevice) else as_input(np.asarray(array))

    def download(self, tensor: Tensor) -> NDArray[np.float32]:
        """Copy an OrtValue to the host, as a float32 array of the same shape."""
        return download(tensor)

    def score_map(self, logits: Tensor, temperature: np.float32) -> ScoreMap:
        """Wrap an OrtValue of (1, classes, rows, cols) float32 logits, which stay on the device."""
        sessions = self._score_map_sessions
        return DeviceScoreMap(logits, temperature, sessions["labels"], sessions["confidence"])

    def session(self, graph: onnx.ModelProto) -> DeviceSession:
        """Return a session for a graph on this back end's device."""
        return DeviceSession(graph.SerializeToString(), self.device, self.threads)

    def _batcher(self, graph: onnx.ModelProto) -> Batcher:
        return Batcher(partial(run_together, self.session(graph), self.device))

    @cached_property
    def _score_map_sessions(self) -> dict[str, DeviceSession]:
        return {name: self.session(graph) for name, graph in score_map_graphs().items()}


@dataclass(eq=False)
class _BatchedBackbone:
    """A `Backbone` whose batches may mix pictures from all the models that share it."""

    batcher: Batcher
    device: Device
    precision: str = "fp16"

    def run(
        self, pixels: NDArray[np.float32], on_batch: OnBatch, merge_distance: float = 0
    ) -> FeatureMaps:
        deep, early = self.batcher({"pixels": as_input(pixels)}, on_batch)
        return FeatureMaps(MapOnDevice(deep, self.device), MapOnDevice(early, self.device), pixels)


def _takes_batches(graph: onnx.ModelProto) -> bool:
    """Return whether the first axis of every input and output may have any length."""
    shapes = (each.type.tensor_type.shape for each in (*graph.graph.input, *graph.graph.output))
    return all(each.dim and each.dim[0].dim_param for each in shapes)
