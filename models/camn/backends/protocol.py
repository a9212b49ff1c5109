"""What a back end offers. `cpu` and `cuda` each implement it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from camn.backends.devices import Device

Tensor = Any
"""An array in a back end's memory: a NumPy array on the CPU, and an OrtValue on a GPU."""

OnBatch = Callable[[int], None]
"""It is called with the number of pictures in each pass of a backbone."""


class FeatureMaps(NamedTuple):
    """A backbone's outputs for one picture, with its input. Any head on it can use them."""

    deep: NDArray[np.float32]
    """(1, channels, rows, cols), with one vector for each patch."""
    early: NDArray[np.float32]
    """The same from an earlier layer, which keeps more detail."""
    pixels: NDArray[np.float32]
    """(1, 3, height, width), normalised."""


class ScoreMap(Protocol):
    """Class scores on a coarse grid that spans the picture, wherever they are kept."""

    def logits(self) -> NDArray[np.float32]:
        """Return the (classes, rows, cols) scores."""

    def labels(self, width: int, height: int) -> NDArray[np.uint8]:
        """Return (height, width) class ids: the argmax of the bilinearly scaled scores."""

    def confidence(self, width: int, height: int) -> NDArray[np.uint8]:
        """Return the chosen class's probability as (height, width) values from 0 to 255."""


class Backbone(Protocol):
    """A loaded feature extractor. Threads and models share it."""

    precision: str
    """Of its arithmetic: `fp32`, `fp16` or `int8`."""

    def run(self, pixels: NDArray[np.float32], on_batch: OnBatch) -> FeatureMaps:
        """Extract features from (1, 3, height, width) normalised pixels."""


class Graph(Protocol):
    """One of a head's ONNX graphs, loaded. Threads share it."""

    def __call__(self, **inputs: Tensor) -> list[Tensor]:
        """Return the outputs in the graph's order."""


class Backend(Protocol):
    """Where and how graphs run. Back ends that compare equal share their loaded backbones."""

    @property
    def device(self) -> Device:
        """`cpu` or `cuda`."""

    @property
    def provider(self) -> str:
        """The name of onnxruntime's execution provider."""

    @property
    def chunk(self) -> int | None:
        """How many reference patches an episode should take at once. None means all."""

    def load_backbone(self, graph: bytes, weights: Path) -> Backbone:
        """Load a serialised graph whose large tensors lie in the file `weights`."""

    def load_graph(self, graph: bytes) -> Graph:
        """Load a serialised graph that holds all of its tensors."""

    def upload(self, array: NDArray[np.float32]) -> Tensor:
        """Move an array to the device."""

    def download(self, tensor: Tensor) -> NDArray[np.float32]:
        """Move a tensor to the host."""

    def score_map(self, logits: Tensor) -> ScoreMap:
        """Wrap (1, classes, rows, cols) logits, and leave them on the device."""
