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
    """The CPU `Backend`. `int8` quantises a transformer backbone, and leaves others in float32."""

    threads: int
    int8: bool = False

    device: ClassVar[Device] = "cpu"
    provider: ClassVar[str] = CPU
    chunk: ClassVar[int] = 64  # pairwise attention (equation 4) then fits in the CPU cache

    def load_backbone(self, graph: bytes, weights: Path) -> Backbone:
        """Rewrite a backbone's graph, quantise it if `int8` is set, and load it."""
        editor = GraphEditor(graph, weights)
        rewrite(editor)
        quantised = self.int8 and quantise(editor)
        if quantised:
            editor.inline_tensors()  # few remain, and this avoids reading the whole weights file
        external = {name: weights.read_bytes() for name in editor.external_files()}
        session = AdaptiveSession(editor.serialised(), self.threads, external)
        return _CpuBackbone(session, "int8" if quantised else "fp32")

    def load_graph(self, graph: bytes) -> Graph:
        """Rewrite and load one of a head's graphs."""
        editor = GraphEditor(graph)
        rewrite(editor)
        return AdaptiveSession(editor.serialised(), self.threads, {}, shared_arena=True).run

    def upload(self, array: NDArray[np.float32]) -> Tensor:
        """Return the float32 array unchanged, since the device is the host."""
        return array

    def download(self, tensor: Tensor) -> NDArray[np.float32]:
        """Return the tensor as a float32 array, without copying."""
        return np.asarray(tensor)

    def score_map(self, logits: Tensor) -> ScoreMap:
        """Wrap (1, classes, rows, cols) float32 logits."""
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

    Once the process has as many runs as threads, intra-op parallelism only adds overhead. Both
    modes give bit-identical outputs. The single-threaded mode needs a second session, so a graph
    over 128 MiB always uses all threads.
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
        """As `Session.run`, with the thread count chosen by the current load."""
        with self._choose_session() as session:
            return Session.run(session, **inputs)

    def run_and_release(self, **inputs: NDArray[Any]) -> list[NDArray[Any]]:
        """As `Session.run_and_release`, with the thread count chosen by the current load."""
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
