"""Random training crops: a window to label, plus context patches sampled from the whole picture.

Reference patches are independent, and a softmax over a random sample of the context estimates
the full context vector. So a step costs a fraction of a whole picture's, and pictures of any shape
share a batch.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from camn.images.label_maps import UNLABELLED
from camn.images.preprocessing import Grid
from camn.network.decoder import OUTPUT_SCALE
from camn.training.recipe import Recipe


class Crop(NamedTuple):
    """One picture's training crop, of rows x cols patches. `stack` adds a batch dimension."""

    deep: Tensor
    """(rows * cols + context, channels) float: the window's patches, then the context's."""
    early: Tensor
    """(rows, cols, channels) float16, or float32 in fine-tuning. `deep` has the same dtype."""
    pixels: Tensor
    """(height, width, 3) uint8 RGB."""
    labels: Tensor
    """(4 * rows, 4 * cols) uint8 class ids."""
    context_labels: Tensor
    """(4, 4 * context) uint8 class ids: the context patches' 4x4 blocks, side by side."""

    @classmethod
    def stack(cls, windows: Sequence[Self]) -> Self:
        """Stack crops of one shape into a batch."""
        return cls(*(torch.stack(parts) for parts in zip(*windows, strict=True)))


def crop_shape(grid: Grid, recipe: Recipe) -> tuple[int, int, int]:
    """Return a crop's rows, columns and context patches. Crops of one shape can be stacked."""
    rows, cols = grid
    side = recipe.window or max(grid)
    return min(side, rows), min(side, cols), min(recipe.context_sample, rows * cols)


def draw_crop(view: Mapping[str, Tensor], recipe: Recipe, random: np.random.Generator) -> Crop:
    """Sample a random crop. `view` holds the tensors of one `FeatureCache` file."""
    deep = view["deep"]
    pixels = view["pixels"]
    rows, cols, _ = deep.shape
    crop_rows, crop_cols, count = crop_shape((rows, cols), recipe)
    size = (OUTPUT_SCALE * rows, OUTPUT_SCALE * cols)
    labels = functional.interpolate(view["labels"][None, None], size, mode="nearest-exact")[0, 0]
    row, col = _anchor_pixel(labels.numpy(), random.random() < recipe.focus, random)
    top = min(max(row // OUTPUT_SCALE - int(random.integers(crop_rows)), 0), rows - crop_rows)
    left = min(max(col // OUTPUT_SCALE - int(random.integers(crop_cols)), 0), cols - crop_cols)

    def window_of(maps: Tensor) -> Tensor:
        scale = len(maps) // rows
        return maps[
            scale * top : scale * (top + crop_rows), scale * left : scale * (left + crop_cols)
        ]

    sampled = torch.from_numpy(random.permutation(rows * cols)[:count])
    cells = labels.view(rows, OUTPUT_SCALE, cols, OUTPUT_SCALE).transpose(0, 1).flatten(1, 2)
    return Crop(
        torch.cat([window_of(deep).flatten(0, 1), deep.flatten(0, 1)[sampled]]),
        window_of(view["early"]),
        window_of(pixels),
        window_of(labels),
        cells[:, sampled].flatten(1),
    )


def _anchor_pixel(labels: np.ndarray, focus: bool, random: np.random.Generator) -> tuple[int, int]:
    """Sample a (row, col) for the window to cover. `focus` picks a class uniformly first."""
    flat = labels.ravel()
    present = np.flatnonzero(np.bincount(flat, minlength=256)[:UNLABELLED])
    if focus and len(present):
        index = random.choice(np.flatnonzero(flat == random.choice(present)))
    else:
        index = random.integers(flat.size)
    return divmod(int(index), len(labels[0]))
