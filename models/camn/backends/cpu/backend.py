"""Load graphs for the CPU."""

import json
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from camn.backends.cpu.graph_cache import cached
from camn.backends.devices import CPU, Device
from camn.backends.protocol import (
    Backbone,
    FeatureMap,
    FeatureMaps,
    Graph,
    OnBatch,
    ScoreMap,
    Tensor,
)
from camn.backends.sessions import Session
from camn.backends.upsampling import HostScoreMap
from camn.system.fingerprints import fingerprint, sha256_of
from camn.system.threads import at_work

_MAX_BYTES_FOR_TWO_SESSIONS = 128 * 2**20
_RELEASE_MEMORY_ABOVE_PIXELS = {"int8": 400**2, "fp32": 200**2}
"""A pass over fewer pixels keeps its working memory, about 20 MB, for the next pass.

A float32 backbone may be a convolutional network, which needs more memory for each pixel.
"""


@dataclass(frozen=True)
class CpuBackend:
    """The CPU `Backend`. `int8` quantises a transformer backbone, and leaves others in float32."""

    threads: int
    int8: bool = False
    cache: Path | None = field(default=None, compare=False)
    """A folder in which to keep the rewritten graphs."""

    device: ClassVar[Device] = "cpu"
    provider: ClassVar[str] = CPU
    chunk: ClassVar[int] = 64  # pairwise attention (equation 4) then fits in the CPU cache

    def load_backbone(self, graph: bytes, weights: Path) -> Backbone:
        """Rewrite a backbone's graph, quantise it if `int8` is set, and load it."""
        precision, session = self._session(graph, weights, shared_arena=False)
        return _CpuBackbone(session, precision, "merge_distance" in session.input_names)

    def load_graph(self, graph: bytes, weights: Path | None = None) -> Graph:
        """Rewrite and load one of a head's graphs. Only layers in `weights` may be quantised."""
        return self._session(graph, weights, shared_arena=True)[1].run

    def upload(self, array: FeatureMap) -> Tensor:
        """Return the float32 array unchanged, since the device is the host."""
        return array

    def download(self, tensor: Tensor) -> NDArray[np.float32]:
        """Return the tensor as a float32 array, without copying."""
        return np.asarray(tensor)

    def score_map(self, logits: Tensor, temperature: np.float32) -> ScoreMap:
        """Wrap (1, classes, rows, cols) float32 logits, divided by the temperature."""
        return HostScoreMap(logits[0] / temperature)

    def _session(
        self, graph: bytes, weights: Path | None, shared_arena: bool
    ) -> tuple[str, "AdaptiveSession"]:
        """Return the precision that a graph runs in, and its session."""
        int8 = self.int8 and weights is not None
        key = fingerprint(graph, weights and sha256_of(weights), int8)
        rewritten = cached(self.cache, key, partial(_rewritten, graph, weights, int8))
        precision, files, graph = _unpacked(rewritten)
        external = {name: weights.read_bytes() for name in files if weights}
        return precision, AdaptiveSession(graph, self.threads, external, shared_arena)


def _rewritten(graph: bytes, weights: Path | None, int8: bool) -> bytes:
    """Return a line of JSON with the precision and the external files, and then the new graph."""
    from camn.backends.cpu.merging import add_merging  # onnx is slow to import
    from camn.backends.cpu.quantisation import quantise
    from camn.backends.cpu.rewrites import rewrite
    from camn.backends.editor import GraphEditor

    editor = GraphEditor(graph, weights)
    rewrite(editor)
    if int8:
        add_merging(editor)
    quantised = int8 and quantise(editor)
    if quantised:
        editor.inline_tensors()  # few remain, and this avoids reading the whole weights file
    header = json.dumps(["int8" if quantised else "fp32", sorted(editor.external_files())])
    return header.encode() + b"\n" + editor.serialised()


def _unpacked(rewritten: bytes) -> tuple[str, list[str], bytes]:
    header, _, graph = rewritten.partition(b"\n")
    precision, files = json.loads(header)
    return precision, files, graph


@dataclass
class _CpuBackbone:
    session: Session
    precision: str
    can_merge: bool

    def run(
        self, pixels: NDArray[np.float32], on_batch: OnBatch, merge_distance: float = 0
    ) -> FeatureMaps:
        inputs = {"pixels": pixels}
        if self.can_merge:
            inputs["merge_distance"] = np.array(merge_distance, np.float32)
        height, width = pixels.shape[2:]
        if height * width > _RELEASE_MEMORY_ABOVE_PIXELS[self.precision]:
            deep, early = self.session.run_and_release(**inputs)
        else:
            deep, early = self.session.run(**inputs)
        on_batch(1)
        return FeatureMaps(deep, early, pixels)


class AdaptiveSession(Session):
    """A session that uses all threads for a lone run, and one thread each for concurrent runs.

    When every core already has a thread `at_work`, extra threads would only wait for a free
    core. Both modes give bit-identical outputs. The single-threaded mode needs a second session,
    so a graph over 128 MiB always uses all threads.
    """

    def __init__(
        self, graph: bytes, threads: int, external: Mapping[str, bytes], shared_arena: bool = False
    ) -> None:
        small = len(graph) + sum(map(len, external.values())) <= _MAX_BYTES_FOR_TWO_SESSIONS
        self._threads = threads
        load_single = partial(Session, graph, "cpu", 1, external, shared_arena=shared_arena)
        with ThreadPoolExecutor(1) as pool:  # loading takes one core, so the two load side by side
            single = pool.submit(load_single) if threads > 1 and small else None
            super().__init__(
                graph, "cpu", threads, external, spinning=small, shared_arena=shared_arena
            )
        self._single = single.result() if single else None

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
        with at_work() as working:
            yield self._single if self._single and working >= self._threads else self
