"""Classes and functions of earlier releases, implemented as adapters over the current API."""

from pathlib import Path
from typing import Literal

import numpy as np
import onnx
from numpy.typing import NDArray

from camn.backends.cpu.backend import CpuBackend
from camn.backends.cuda.backend import CudaBackend
from camn.backends.cuda.float16 import to_float16
from camn.backends.devices import Device, usable_device
from camn.backends.editor import GraphEditor
from camn.backends.protocol import Backend, ScoreMap
from camn.formats.registry import OUTPUT_FORMATS
from camn.images.decoding import Deep, Encoded, decode
from camn.segmentation.heads.protocol import Features
from camn.segmentation.model import LoadedModel
from camn.store.backbones import BACKBONE_WEIGHTS
from camn.store.manifest import Manifest
from camn.store.models import StoredModel
from camn.system.cores import usable_cores
from camn.system.home import resolve_home

Graph = Literal["encoder", "episode", "decoder"]

COLLECTED = {name: each.file_name for name, each in OUTPUT_FORMATS.items() if each.collect}
"""The file name of each output format that puts all pictures in one file."""


class Graphs(LoadedModel):
    """A model loaded from the folder that `ModelStore.open` returns."""

    precision = "fp32"

    def __init__(
        self, folder: Path, manifest: Manifest, device: Device, threads: int | None = None
    ) -> None:
        on_cuda = usable_device(device) == "cuda"
        backend = CudaBackend(threads) if on_cuda else CpuBackend(threads or usable_cores())
        self._load(folder, manifest, backend)

    def _load(self, folder: Path, manifest: Manifest, backend: Backend) -> None:
        files = {name: (folder / name).read_bytes() for name in manifest.files}
        super().__init__(StoredModel(manifest, files, _weights_for(folder, manifest)), backend)
        self.device = backend.device
        self.provider = backend.provider
        self.precision = self.backbone.precision

    def encode(self, pixels: NDArray[np.float32]) -> Features:
        """Run the backbone and projection on (1, 3, height, width) normalised float32 pixels."""
        return self.head.project(self.backbone.run(pixels, self.on_batch))

    def scores(self, features: Features, episodes: int) -> ScoreMap:
        """See `Head.scores`."""
        return self.head.scores(features, episodes)

    def logits(self, features: Features, episodes: int) -> NDArray[np.float32]:
        """Return (classes, 4 * rows, 4 * cols) float32 logits."""
        return self.scores(features, episodes).logits()

    def attention(
        self, features: Features, row: int, col: int, episode: int
    ) -> NDArray[np.float32]:
        """See `Head.attention`."""
        return self.head.attention(features, row, col, episode)


class CpuGraphs(Graphs):
    """`Graphs` on the CPU back end."""

    def __init__(
        self, folder: Path, manifest: Manifest, threads: int | None = None, int8: bool = False
    ) -> None:
        self._load(folder, manifest, CpuBackend(threads or usable_cores(), int8))


class DeviceGraphs(Graphs):
    """`Graphs` on the CUDA back end."""

    def __init__(
        self, folder: Path, manifest: Manifest, device: Device, threads: int | None = None
    ) -> None:
        self._load(folder, manifest, CudaBackend(threads, usable_device(device)))
        self.batcher = vars(self.backbone)["batcher"]


class Editor(GraphEditor):
    """A `GraphEditor` for a file."""

    def __init__(self, path: Path) -> None:
        super().__init__(path.read_bytes(), _weights_for(path.parent))

    maker = GraphEditor.producer
    take_in_tensors = GraphEditor.inline_tensors


def to_half(path: Path) -> onnx.ModelProto:
    """`to_float16` for a file."""
    return to_float16(path.read_bytes(), _weights_for(path.parent))


def backbone_files(folder: Path, name: str) -> dict[str, bytes]:
    """Return the contents of the graph `name`'s external data files, by file name."""
    is_backbone = name in ("encoder", "backbone")
    return {BACKBONE_WEIGHTS: _weights_for(folder).read_bytes()} if is_backbone else {}


def read_deep(file: Encoded, max_megapixels: float) -> Deep | None:
    """Read a PNG or TIFF that Pillow would truncate to 8 bits or refuse. Otherwise return None."""
    with decode(file, max_megapixels) as decoded:
        return decoded.image if isinstance(decoded.image, Deep) else None


def _weights_for(folder: Path, manifest: Manifest | None = None) -> Path:
    """Find the weights in a model's folder, else in its home, else in the default home."""
    beside = folder / BACKBONE_WEIGHTS
    described = [each for each in (folder, folder.parent) if (each / "manifest.json").exists()]
    if beside.exists() or not (manifest or described):
        return beside
    in_home = folder.parent.parent.name == "models" and described == [folder.parent]
    backbone = (manifest or Manifest.read(described[0])).backbone
    return backbone.fetch(folder.parents[2] if in_home else resolve_home())
