"""A training run's state after an epoch: enough to resume it, and to export it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from camn.errors import InputError, raise_if_exhausted
from camn.images.preprocessing import Preprocessing
from camn.network.backbones import find_backbone
from camn.network.episodic_head import HeadShape, TrainableHead
from camn.system.files import atomic_path
from camn.training.recipe import Recipe

FORMAT_VERSION = 2

_VERSION_1_RECIPE = {"window": None, "focus": 0.0, "repeat_below": 0.0}
"""How version 1 trained, where that is not a later setting's default."""


def build_head(recipe: Recipe, classes: int) -> TrainableHead:
    backbone = find_backbone(recipe.backbone, recipe.weights_sha256)
    shape = HeadShape(
        backbone.deep_channels,
        backbone.early_channels,
        classes,
        recipe.episodes,
        recipe.width,
        recipe.attention_width,
        recipe.score,
        recipe.weighting,
        recipe.classify_from,
        backbone.fcn,
    )
    return TrainableHead(shape, recipe.dropout)


@dataclass(frozen=True)
class Checkpoint:
    recipe: Recipe
    preprocessing: Preprocessing
    classes: list[str]
    provenance: dict[str, Any]
    epochs_done: int
    weights: dict[str, Tensor]
    optimizer: dict[str, Any]
    colors: list[str] | None = None
    """Each class's `#rrggbb`, if the data set has its own."""
    history: list[dict[str, float]] = field(default_factory=list)
    """For each epoch: `epoch` and `loss`, and for some `pixel_accuracy` and `mean_iou` on val."""
    tuned: dict[str, Any] | None = None
    """A fine-tuned backbone's `weights` and `optimizer`."""

    def head(self) -> TrainableHead:
        head = build_head(self.recipe, len(self.classes))
        head.load_state_dict(self.weights)
        return head.eval()

    def save(self, path: Path) -> None:
        plain = vars(self) | {
            "format_version": FORMAT_VERSION,
            "recipe": self.recipe.model_dump(),
            "preprocessing": self.preprocessing.model_dump(),
        }
        with atomic_path(path) as partial:
            torch.save(plain, partial)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read tensors and plain values only: a checkpoint cannot run code."""
        try:
            plain = dict(torch.load(path, map_location="cpu", weights_only=True))
            version = plain.pop("format_version")
            if version in (1, FORMAT_VERSION):
                plain["recipe"] = Recipe(**_VERSION_1_RECIPE | plain["recipe"])
                plain["preprocessing"] = Preprocessing(**plain["preprocessing"])
                return cls(**plain)
        except Exception as error:  # the unpickler raises many types on foreign bytes
            raise_if_exhausted(error)
            cause = "damaged, or another format" if path.is_file() else "no such file"
            raise InputError(
                f"Cannot read the checkpoint {path} ({cause}). Expected a .pt file from "
                "`camn train`, which keeps them under checkpoints/ in CAMN_HOME.",
                "invalid_checkpoint",
            ) from error
        raise InputError(
            f"{path} has format version {version}, and this camn reads up to {FORMAT_VERSION}. "
            "Upgrade camn.",
            "invalid_checkpoint",
        )
