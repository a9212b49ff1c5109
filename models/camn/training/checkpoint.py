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
"""Settings added after format 1, where their defaults differ from how format 1 was trained."""


def build_head(recipe: Recipe, classes: int) -> TrainableHead:
    """Return a randomly initialised head for the recipe and the number of classes."""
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
    """The contents of a .pt file. `weights` and `optimizer` are the head's state dicts."""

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
    """Each epoch's `epoch` and `loss`, plus `pixel_accuracy` and `mean_iou` if it validated."""
    tuned: dict[str, Any] | None = None
    """The state dicts `weights` and `optimizer` of a fine-tuned backbone."""

    def head(self) -> TrainableHead:
        """Return the trained head, in eval mode."""
        head = build_head(self.recipe, len(self.classes))
        head.load_state_dict(self.weights)
        return head.eval()

    def save(self, path: Path) -> None:
        """Write the checkpoint atomically."""
        plain = vars(self) | {
            "format_version": FORMAT_VERSION,
            "recipe": self.recipe.model_dump(),
            "preprocessing": self.preprocessing.model_dump(),
        }
        with atomic_path(path) as partial:
            torch.save(plain, partial)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a checkpoint with `weights_only`, so that the file cannot run code."""
        try:
            plain = dict(torch.load(path, map_location="cpu", weights_only=True))
            version = plain.pop("format_version")
            if version in (1, FORMAT_VERSION):
                plain["recipe"] = Recipe(**_VERSION_1_RECIPE | plain["recipe"])
                plain["preprocessing"] = Preprocessing(**plain["preprocessing"])
                return cls(**plain)
        except Exception as error:  # the unpickler raises many types on malformed files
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
