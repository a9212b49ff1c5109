"""Everything that is trained: projection, episodic memory and decoder."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from camn.network.choices import ClassifyFrom, ScoreFunction, Weighting
from camn.network.decoder import OUTPUT_SCALE, SKIP_CHANNELS, Decoder
from camn.network.episodic import EpisodicMemory
from camn.network.fcn import Fcn, FcnDecoder, PoolScores


@dataclass(frozen=True)
class HeadShape:
    deep_channels: int
    early_channels: int
    classes: int
    episodes: int
    width: int
    attention_width: int
    score: ScoreFunction = "feed-forward"
    weighting: Weighting = "softmax"
    classify_from: ClassifyFrom = "last"
    fcn: Fcn | None = None
    """The paper's classifier, in place of the default decoder."""

    @property
    def joins_episodes(self) -> bool:
        return self.classify_from == "all" and self.episodes > 0


class Features(NamedTuple):
    """All that the episodes and the decoder need of a picture."""

    patches: Tensor
    """The paper's x: (batch, rows * cols, width), row by row."""
    skip: Tensor
    """(batch, channels, 2 * rows, 2 * cols)."""
    guide: Tensor
    """(batch, 3, 4 * rows, 4 * cols)."""


class Standardise(nn.Module):
    """Bring each channel to zero mean and unit variance, by statistics fixed before training."""

    mean: Tensor
    scale: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("scale", torch.ones(channels))

    def calibrate(self, maps: list[Tensor]) -> None:
        values = torch.cat([each.movedim(1, -1).flatten(0, -2) for each in maps])
        self.mean.copy_(values.mean(0))
        self.scale.copy_((values.var(0) + 1e-4).rsqrt())

    def forward(self, maps: Tensor) -> Tensor:
        """(batch, channels, rows, cols) to (batch, rows, cols, channels)."""
        return (maps.permute(0, 2, 3, 1) - self.mean) * self.scale


class Projection(nn.Module):
    def __init__(self, shape: HeadShape, dropout: float) -> None:
        super().__init__()
        self.standardise_deep = Standardise(shape.deep_channels)
        self.standardise_early = Standardise(shape.early_channels)
        self.dropout = nn.Dropout(dropout)
        self.to_patches = nn.Sequential(
            nn.Linear(shape.deep_channels, shape.width), nn.LayerNorm(shape.width)
        )
        self.to_skip = (
            PoolScores(shape.fcn, shape.classes)
            if shape.fcn
            else nn.Linear(shape.early_channels, 4 * SKIP_CHANNELS)
        )

    def forward(self, deep: Tensor, early: Tensor, pixels: Tensor) -> Features:
        return Features(self.patches(deep), *self.details(early, pixels))

    def patches(self, deep: Tensor) -> Tensor:
        deep = self.standardise_deep(deep)
        if self.training:  # drop whole channels: neighbouring patches would give single ones away
            deep = deep * self.dropout(torch.ones_like(deep[:, :1, :1]))
        patches: Tensor = self.to_patches(deep.flatten(1, 2))
        return patches

    def details(self, early: Tensor, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the decoder's skip and guide."""
        rows, cols = early.shape[2:]
        skip = self.to_skip(self.standardise_early(early)).permute(0, 3, 1, 2)
        twice = (2 * OUTPUT_SCALE * rows, 2 * OUTPUT_SCALE * cols)
        guide = functional.avg_pool2d(functional.interpolate(pixels, twice, mode="bilinear"), 2)
        return functional.pixel_shuffle(skip, 2), guide


class TrainableHead(nn.Module):
    def __init__(self, shape: HeadShape, dropout: float = 0.0) -> None:
        super().__init__()
        self.shape = shape
        self.projection = Projection(shape, dropout)
        self.memory = EpisodicMemory(
            shape.width,
            shape.attention_width,
            shape.episodes,
            shape.score,
            shape.weighting,
            shape.classify_from,
        )
        width = shape.width * (shape.episodes if shape.joins_episodes else 1)
        self.decoder = (
            FcnDecoder(width, shape.classes, shape.fcn.stride)
            if shape.fcn
            else Decoder(width, shape.classes)
        )

    def read_out(self, memory: Tensor) -> Tensor:
        """Bring the memory after any episode to the classifier's width.

        Where it takes all episodes, the latest stands in for those that an early stop left out.
        """
        if not self.shape.joins_episodes:
            return memory
        width, episodes = self.shape.width, self.shape.episodes
        padded = torch.cat([memory[..., :width]] * episodes + [memory], -1)
        return padded[..., -(episodes + 1) * width : -width]  # the last part is the patch itself

    def decode(self, states: Tensor, skip: Tensor, guide: Tensor) -> Tensor:
        grid = (skip.shape[2] // 2, skip.shape[3] // 2)
        logits: Tensor = self.decoder(states.unflatten(1, grid).permute(0, 3, 1, 2), skip, guide)
        return logits

    def classify(self, memory: Tensor, skip: Tensor, guide: Tensor) -> Tensor:
        """(batch, rows * cols, width) memory to (batch, classes, 4 * rows, 4 * cols) logits."""
        return self.decode(self.read_out(memory), skip, guide)

    def forward(self, deep: Tensor, early: Tensor, pixels: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the logits after the last episode, and each episode's attention."""
        patches, skip, guide = self.projection(deep, early, pixels)
        memories, attentions = self.memory(patches, patches)
        return self.classify(memories[-1], skip, guide), attentions
