"""Load graphs for the CPU."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from camn.backends.cpu.quantisation import quantise
from camn.backends.cpu.rewrites import rewrite
from camn.backends.devices import CPU, Device
from camn.backends.editor import GraphEditor
from camn.backends.protocol import Backbone, FeatureMaps, Graph, OnBatch, ScoreMap, Tensor
from camn.backends.sessions import Session
from camn.backends.upsampling import HostScoreMap

_MAX_BYTES_FOR_TWO_SESSIONS = 128 * 2**20


@dataclass(frozen=True)
class CpuBackend:
    """A `Backend`. `int8` quantises a transformer backbone, and leaves others in float32."""

    threads: int
    int8: bool = False

    device: ClassVar[Device] = "cpu"
    provider: ClassVar[str] = CPU
    chunk: ClassVar[int] = 64  # equation 4's pairs then fit in the processor's cache

    def load_backbone(self, graph: bytes, weights: Path) -> Backbone:
        editor = GraphEditor(graph, weights)
        rewrite(editor)
        quantised = self.int8 and quantise(editor)
        if quantised:
            editor.inline_tensors()  # few are left, so the whole file is never in memory
        external = {name: weights.read_bytes() for name in editor.external_files()}
        session = AdaptiveSession(editor.serialised(), self.threads, external)
        return _CpuBackbone(session, "int8" if quantised else "fp32")

    def load_graph(self, graph: bytes) -> Graph:
        editor = GraphEditor(graph)
        rewrite(editor)
        return AdaptiveSession(editor.serialised(), self.threads, {}, shared_arena=True).run

    def upload(self, array: NDArray[np.float32]) -> Tensor:
        return array

    def download(self, tensor: Tensor) -> NDArray[np.float32]:
        return np.asarray(tensor)

    def score_map(self, logits: Tensor) -> ScoreMap:
        return HostScoreMap(logits[0])


@dataclass
class _CpuBackbone:
    session: Session
    precision: str

    def run(self, pixels: NDArray[np.float32], on_batch: OnBatch) -> FeatureMaps:
        deep, early = self.session.run_and_release(pixels=pixels)
        on_batch(1)
        return FeatureMaps(deep, early, pixels)


class AdaptiveSession(Session):
    """A session that uses all threads for a lone run, and one thread each for concurrent runs.

    Once the process has as many runs as threads, splitting each node between threads only costs
    time. Both ways give bit-identical answers. It needs a second, single-threaded session, which
    a large graph does not get.
    """

    _active_runs: ClassVar[set[object]] = set()

    def __init__(
        self, graph: bytes, threads: int, external: Mapping[str, bytes], shared_arena: bool = False
    ) -> None:
        small = len(graph) + sum(map(len, external.values())) <= _MAX_BYTES_FOR_TWO_SESSIONS
        super().__init__(graph, "cpu", threads, external, spinning=small, shared_arena=shared_arena)
        self._threads = threads
        self._single = (
            Session(graph, "cpu", 1, external, shared_arena=shared_arena)
            if threads > 1 and small
            else None
        )

    def run(self, **inputs: NDArray[Any]) -> list[NDArray[Any]]:
        with self._choose_session() as session:
            return Session.run(session, **inputs)

    def run_and_release(self, **inputs: NDArray[Any]) -> list[NDArray[Any]]:
        with self._choose_session() as session:
            return Session.run_and_release(session, **inputs)

    @contextmanager
    def _choose_session(self) -> Iterator[Session]:
        self._active_runs.add(token := object())
        try:
            busy = len(self._active_runs) >= self._threads
            yield self._single if self._single and busy else self
        finally:
            self._active_runs.remove(token)
