"""DINOv2 in torch, a block at a time."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

TAPS = (4, 8, 10, 12)
"""The blocks whose results are features: the early map's, and then the deep map's."""
PATCH = 14


def states_of(model: Any, tokens: Tensor, blocks: int = 12) -> list[Tensor]:
    """Return (batch, tokens, width) tokens, and then the same after each of so many blocks."""
    states = [tokens]
    for block in model.encoder.layer[:blocks]:
        states.append(block(states[-1]))
    return states


def features_of(model: Any, states: Sequence[Tensor], taps: Sequence[int] = TAPS) -> Tensor:
    """Return (batch, patches, channels): the normalised results of these blocks, side by side."""
    return torch.cat([model.layernorm(states[each][:, 1:]) for each in taps], 2)


def as_maps(features: Tensor, pixels: Tensor) -> Tensor:
    """Lay (batch, patches, channels) out on the patch grid of `pixels`."""
    rows, cols = (side // PATCH for side in pixels.shape[2:])
    return features.transpose(1, 2).reshape(len(features), -1, rows, cols)
