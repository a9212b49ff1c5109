"""A disk cache of the frozen backbone's features, with one file per augmented view."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from camn.datasets import Dataset, Sample
from camn.images.preprocessing import Grid, Preprocessing
from camn.network.backbones import BackboneSpec
from camn.system.files import write_atomically
from camn.system.fingerprints import fingerprint, sha256_of
from camn.training.views import make_view

CACHE_VERSION = 2
"""Part of the cache key. Increment it when the augmentation or a backbone's outputs change."""


class ViewBatch(NamedTuple):
    """A batch of cached views with the same patch grid."""

    deep: Tensor
    """(batch, channels, rows, cols) float32, and likewise `early`."""
    early: Tensor
    pixels: Tensor
    """(batch, 3, height, width) float32, normalised."""
    labels: Tensor
    """(batch, height, width) uint8 class ids."""


class FeatureCache:
    """A content-addressed cache: runs share its files, and a killed run loses at most one.

    A file holds `deep` and `early`, (rows, cols, channels) float16; `pixels`, (height, width, 3)
    uint8 RGB; and `labels`, (height, width) uint8 class ids.
    """

    def __init__(
        self, home: Path, spec: BackboneSpec, preprocessing: Preprocessing, device: torch.device
    ) -> None:
        self.fingerprint = fingerprint(CACHE_VERSION, spec.weights.sha256, preprocessing)
        """A hash of everything that determines a view's features, except its picture."""
        self._folder = home / "features" / self.fingerprint
        self._home = home
        self._spec = spec
        self.preprocessing = preprocessing
        self.device = device

    @cached_property
    def _backbone(self) -> nn.Module:
        return self.load_backbone()

    def load_backbone(self) -> nn.Module:
        """Load a new copy of the backbone on the training device."""
        return self._spec.load(self._home).to(self.device)

    def ensure(self, dataset: Dataset, sample: Sample, view: int) -> Path:
        """Return the cache file of one view of a sample, computing it on a cache miss."""
        return self.ensure_views(dataset, sample, [view])[0]

    def ensure_views(self, dataset: Dataset, sample: Sample, views: Sequence[int]) -> list[Path]:
        """As `ensure` for several views, reading the sample once.

        The key hashes the mask's class ids, not its file, so a recoloured mask is a cache hit.
        """
        picture_hash = sha256_of(sample.picture_path)
        picture, ids = dataset.read(sample)
        name = fingerprint(picture_hash, ids.tobytes())
        paths = [self._folder / f"{name}-{view}.safetensors" for view in views]
        for view, path in zip(views, paths, strict=True):
            if not path.exists():
                seed = int(picture_hash[:8], 16)
                self._compute(path, *make_view(picture.image, ids, self.preprocessing, view, seed))
        return paths

    def _compute(self, path: Path, pixels: NDArray[np.uint8], labels: NDArray[np.uint8]) -> None:
        normalised = torch.from_numpy(self.preprocessing.normalise(pixels[None]))
        with torch.no_grad():
            deep, early = self._backbone(normalised.to(self.device))
        tensors = {
            "deep": deep[0].permute(1, 2, 0).half().contiguous().cpu(),
            "early": early[0].permute(1, 2, 0).half().contiguous().cpu(),
            "pixels": torch.from_numpy(pixels),
            "labels": torch.from_numpy(labels),
        }
        write_atomically(path, save(tensors))

    def load(self, paths: Sequence[Path]) -> ViewBatch:
        """Load cache files with the same patch grid as one batch, on the training device."""
        views = [load_file(path) for path in paths]
        deep, early, labels = (
            torch.stack([view[name] for view in views]).to(self.device)
            for name in ("deep", "early", "labels")
        )
        pixels = self.preprocessing.normalise(np.stack([view["pixels"].numpy() for view in views]))
        return ViewBatch(
            deep.float().permute(0, 3, 1, 2),
            early.float().permute(0, 3, 1, 2),
            torch.from_numpy(pixels).to(self.device),
            labels,
        )


def grid_of(path: Path) -> Grid:
    """Return a cache file's patch grid, (rows, cols), from its header."""
    with safe_open(path, "pt") as file:
        rows, cols, _ = file.get_slice("deep").get_shape()
    return rows, cols


def labels_of(path: Path) -> Tensor:
    """Return a cache file's (height, width) uint8 class ids."""
    with safe_open(path, "pt") as file:
        labels: Tensor = file.get_tensor("labels")
    return labels
