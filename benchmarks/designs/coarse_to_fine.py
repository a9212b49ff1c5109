"""A coarse pass, and then a pass over only those fine patches where the head is unsure."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.designs.blocks import PATCH, as_maps, features_of, states_of

Head = Callable[[Tensor, Tensor], Tensor]
"""Maps the features and the pixels to (1, classes, rows, cols) logits."""


def coarse_to_fine(model: Any, head: Head, coarse: Tensor, fine: Tensor, share: float) -> Tensor:
    """Return the logits of a picture, given at two sizes. The episodes see both kinds of patch."""
    grid = [side // PATCH for side in fine.shape[2:]]
    features = as_maps(features_of(model, states_of(model, model.embeddings(coarse))), coarse)
    first = head(features, coarse)
    doubt = functional.adaptive_avg_pool2d(1 - first.softmax(1).amax(1), (grid[0], grid[1]))
    chosen = doubt.flatten().topk(round(share * doubt.numel())).indices
    tokens = model.embeddings(fine)[:, functional.pad(chosen + 1, (1, 0))]  # with the class token
    mixed = functional.interpolate(features, grid, mode="bilinear").flatten(2).transpose(1, 2)
    mixed[:, chosen] = features_of(model, states_of(model, tokens))
    second = head(as_maps(mixed, fine), fine)
    is_fine = torch.zeros(doubt.numel()).index_fill(0, chosen, 1).reshape(1, 1, *grid)
    first, weight = (
        functional.interpolate(each, second.shape[2:], mode="bilinear") for each in (first, is_fine)
    )
    return torch.lerp(first, second, weight)
