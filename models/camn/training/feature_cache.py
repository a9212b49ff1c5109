"""The frozen backbone's features, computed once and kept on disk, one file a view."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from camn.datasets import Dataset, Sample
from camn.images.preprocessing import Grid, Preprocessing
from camn.network.backbones import BackboneSpec
from camn.system.files import sha256_of, write_atomically
from camn.training.views import make_view

CACHE_VERSION = 1
"""Part of each file's key. Raise it when views or a backbone's outputs change."""


class Batch(NamedTuple):
    deep: Tensor
    """(batch, channels, rows, cols) float32, and likewise `early`."""
    early: Tensor
    pixels: Tensor
    """(batch, 3, height, width) float32, normalised."""
    labels: Tensor
    """(batch, height, width) uint8."""


class FeatureCache:
    """Files are named by content, so runs share them and a killed run loses at most one."""

    def __init__(
        self, home: Path, spec: BackboneSpec, preprocessing: Preprocessing, device: torch.device
    ) -> None:
        recipe = f"{CACHE_VERSION} {spec.weights.sha256} {preprocessing.model_dump_json()}"
        self._folder = home / "features" / _digest(recipe)[:16]
        self._home, self._spec, self.preprocessing = home, spec, preprocessing
        self.device = device

    @cached_property
    def _backbone(self) -> nn.Module:
        return self.load_backbone()

    def load_backbone(self) -> nn.Module:
        """A copy of its own, on the training device."""
        return self._spec.load(self._home).to(self.device)

    def ensure(self, dataset: Dataset, sample: Sample, view: int) -> Path:
        """Return the file of one view of a sample, and compute it if it is missing."""
        picture_hash = sha256_of(sample.picture_path)
        key = _digest(picture_hash + sha256_of(sample.labels_path) + dataset.mask_coding)[:32]
        path = self._folder / f"{key}-{view}.safetensors"
        if path.exists():
            return path
        picture, ids = dataset.read(sample)
        seed = int(picture_hash[:8], 16)
        pixels, labels = make_view(picture.image, ids, self.preprocessing, view, seed)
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
        return path

    def load(self, paths: Sequence[Path]) -> Batch:
        """Stack views of one grid, on the training device."""
        views = [load_file(path) for path in paths]
        deep, early, labels = (
            torch.stack([view[name] for view in views]).to(self.device)
            for name in ("deep", "early", "labels")
        )
        pixels = self.preprocessing.normalise(np.stack([view["pixels"].numpy() for view in views]))
        return Batch(
            deep.float().permute(0, 3, 1, 2),
            early.float().permute(0, 3, 1, 2),
            torch.from_numpy(pixels).to(self.device),
            labels,
        )


def grid_of(path: Path) -> Grid:
    with safe_open(path, "pt") as file:
        rows, cols, _ = file.get_slice("deep").get_shape()
    return rows, cols


def labels_of(path: Path) -> Tensor:
    with safe_open(path, "pt") as file:
        labels: Tensor = file.get_tensor("labels")
    return labels


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
