"""The interface of a back end, which the packages `cpu` and `cuda` implement."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from camn.backends.devices import Device

Tensor = Any
"""An array in a back end's memory: a NumPy array on the CPU, and an OrtValue on a GPU."""

OnBatch = Callable[[int], None]
"""A callback that receives the batch size of each forward pass of a backbone."""


class DeviceMap(Protocol):
    """A (1, channels, rows, cols) float32 map on a GPU. `np.asarray` copies it to the host."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The four lengths."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]: ...

    def mean_direction(self, channels: int) -> NDArray[np.float32]:
        """Return the mean of the patches' unit vectors in the last `channels`, without a copy."""


FeatureMap = NDArray[np.float32] | DeviceMap


class FeatureMaps(NamedTuple):
    """A backbone's input and outputs for one picture. Any head on that backbone can use them."""

    deep: FeatureMap
    """(1, channels, rows, cols) float32, with one feature vector per patch."""
    early: FeatureMap
    """As `deep`, but from an earlier layer, which keeps more detail."""
    pixels: NDArray[np.float32]
    """(1, 3, height, width) float32 normalised input pixels."""


class ScoreMap(Protocol):
    """Class logits on a coarse grid that spans the picture, in host or device memory."""

    def logits(self) -> NDArray[np.float32]:
        """Return (classes, rows, cols) float32 logits."""

    def labels(self, width: int, height: int) -> NDArray[np.uint8]:
        """Return (height, width) uint8 class ids: the argmax of bilinearly upsampled logits."""

    def confidence(self, width: int, height: int) -> NDArray[np.uint8]:
        """Return the top class's probability as (height, width) uint8, where 255 means 1."""


class Backbone(Protocol):
    """A loaded feature extractor, shared between threads and between models."""

    precision: str
    """The compute precision: `fp32`, `fp16` or `int8`."""

    def run(
        self, pixels: NDArray[np.float32], on_batch: OnBatch, merge_distance: float = 0
    ) -> FeatureMaps:
        """Extract features from (1, 3, height, width) float32 normalised pixels.

        DINOv2 in int8 saves time by merging patches that are nearer than `merge_distance`.
        """


class Graph(Protocol):
    """One loaded ONNX graph of a head. Thread-safe."""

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
    def chunk(self) -> int:
        """How many query patches to run through an episode at once."""

    def load_backbone(self, graph: bytes, weights: Path) -> Backbone:
        """Load a serialised backbone graph whose external data is in the file `weights`."""

    def load_graph(self, graph: bytes, weights: Path | None = None) -> Graph:
        """Load a head's serialised graph. `weights` is the file of its external data, if any."""

    def upload(self, array: FeatureMap) -> Tensor:
        """Make a float array of any shape into an input for this back end's graphs."""

    def download(self, tensor: Tensor) -> NDArray[np.float32]:
        """Move a tensor to the host, as a float32 array of the same shape."""

    def score_map(self, logits: Tensor, temperature: np.float32) -> ScoreMap:
        """Wrap (1, classes, rows, cols) float32 logits over a temperature, on the device."""
