"""What a training step sees of a picture: a window to label, and context from all over it.

No reference patch depends on another, and a softmax over a random part of the context estimates
the same context vector. So a step costs a fraction of a whole picture's, and pictures of any shape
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
    """One picture's part. `stack` adds a batch dimension."""

    deep: Tensor
    """(rows * cols + context, channels): the window's patches, then the context's."""
    early: Tensor
    """(rows, cols, channels)."""
    pixels: Tensor
    """(height, width, 3) uint8."""
    labels: Tensor
    """(4 * rows, 4 * cols)."""
    context_labels: Tensor
    """(4, 4 * context): the context's patches, side by side."""

    @classmethod
    def stack(cls, windows: Sequence[Self]) -> Self:
        return cls(*(torch.stack(parts) for parts in zip(*windows, strict=True)))


def crop_shape(grid: Grid, recipe: Recipe) -> tuple[int, int, int]:
    """Rows, columns and context patches. Windows of one shape can be stacked."""
    rows, cols = grid
    side = recipe.window or max(grid)
    return min(side, rows), min(side, cols), min(recipe.context_sample, rows * cols)


def draw_crop(view: Mapping[str, Tensor], recipe: Recipe, random: np.random.Generator) -> Crop:
    """`view` holds the tensors of a file in the feature cache."""
    deep, pixels = view["deep"], view["pixels"]
    rows, cols, _ = deep.shape
    high, wide, count = crop_shape((rows, cols), recipe)
    size = (OUTPUT_SCALE * rows, OUTPUT_SCALE * cols)
    labels = functional.interpolate(view["labels"][None, None], size, mode="nearest-exact")[0, 0]
    row, col = _centre(labels.numpy(), random.random() < recipe.focus, random)
    top = min(max(row // OUTPUT_SCALE - int(random.integers(high)), 0), rows - high)
    left = min(max(col // OUTPUT_SCALE - int(random.integers(wide)), 0), cols - wide)

    def cut(maps: Tensor) -> Tensor:
        scale = len(maps) // rows
        return maps[scale * top : scale * (top + high), scale * left : scale * (left + wide)]

    drawn = torch.from_numpy(random.permutation(rows * cols)[:count])
    cells = labels.view(rows, OUTPUT_SCALE, cols, OUTPUT_SCALE).transpose(0, 1).flatten(1, 2)
    return Crop(
        torch.cat([cut(deep).flatten(0, 1), deep.flatten(0, 1)[drawn]]),
        cut(view["early"]),
        cut(pixels),
        cut(labels),
        cells[:, drawn].flatten(1),
    )


def _centre(labels: np.ndarray, focus: bool, random: np.random.Generator) -> tuple[int, int]:
    """A pixel that the window must hold. In focus, each class present is equally likely."""
    flat = labels.ravel()
    present = np.flatnonzero(np.bincount(flat, minlength=256)[:UNLABELLED])
    if focus and len(present):
        index = random.choice(np.flatnonzero(flat == random.choice(present)))
    else:
        index = random.integers(flat.size)
    return divmod(int(index), len(labels[0]))
