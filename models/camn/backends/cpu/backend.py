"""A model's graphs as a CPU runs them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from numpy.typing import NDArray

from camn.backends.cpu.editor import Editor
from camn.backends.cpu.quantisation import quantise
from camn.backends.cpu.rewrites import rewrite
from camn.backends.sessions import Device, Session
from camn.segmentation.model import Graphs, backbone_files
from camn.store.manifest import Graph, Manifest
from camn.system.cores import usable_cores

_MOST_BYTES_TWICE = 128 * 2**20
"""A larger graph gets no second session."""


class CpuGraphs(Graphs):
    """`int8` applies to a transformer backbone. `precision` says what became of it."""

    def __init__(
        self, folder: Path, manifest: Manifest, threads: int | None = None, int8: bool = False
    ) -> None:
        self._int8 = int8
        super().__init__(folder, manifest, "cpu", threads)

    def _open(self, folder: Path, name: Graph, device: Device) -> Session:
        graph = Editor(folder / f"{name}.onnx")
        rewrite(graph)
        quantised = self._int8 and name == "encoder" and quantise(graph)
        if quantised:
            self.precision = "int8"
            graph.take_in_tensors()  # few are left, so the whole file is never in memory
        external = {} if quantised else backbone_files(folder, name)
        return YieldingSession(graph.serialised(), self._threads or usable_cores(), external)


class YieldingSession(Session):
    """A run takes all the threads, unless the process has as many runs at work as threads.

    Then it takes one: runs side by side lose no time to sharing out each node. The answers are the
    same to the bit.
    """

    _at_work: ClassVar[set[object]] = set()

    def __init__(self, graph: bytes, threads: int, external: Mapping[str, bytes]) -> None:
        small = len(graph) + sum(map(len, external.values())) <= _MOST_BYTES_TWICE
        super().__init__(graph, "cpu", threads, external, spinning=small)
        self._threads = threads
        self._narrow = Session(graph, "cpu", 1, external) if threads > 1 and small else None

    def run(self, **inputs: NDArray[Any]) -> list[NDArray[Any]]:
        with self._turn() as session:
            return Session.run(session, **inputs)

    def run_and_release(self, **inputs: NDArray[Any]) -> list[NDArray[Any]]:
        with self._turn() as session:
            return Session.run_and_release(session, **inputs)

    @contextmanager
    def _turn(self) -> Iterator[Session]:
        self._at_work.add(token := object())
        try:
            yield self._narrow if self._narrow and len(self._at_work) >= self._threads else self
        finally:
            self._at_work.remove(token)
