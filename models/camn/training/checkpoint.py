"""A training run's state after an epoch: enough to resume it, and to export it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from camn.crf.settings import CrfSettings
from camn.encoders.preprocessing import Preprocessing
from camn.encoders.resolution import Resolution
from camn.errors import InputError, raise_if_exhausted
from camn.images.rendering import AS_A_PHOTO, Rendering
from camn.store.manifest import Refine
from camn.system.files import atomic_path
from camn.training.network.backbones import find_backbone
from camn.training.network.detail import DetailDecoder
from camn.training.network.episodic_head import HeadShape, TrainableHead
from camn.training.recipe import Recipe

FORMAT_VERSION = 6
"""A file of an earlier format lacks some of the fields, which then take their defaults."""

_VERSION_1_RECIPE = {"window": None, "focus": 0.0, "repeat_below": 0.0}
"""How format 1 was trained, for the settings that it does not store and whose defaults differ."""
_PYDANTIC_FIELDS = {
    "recipe": Recipe,
    "preprocessing": Preprocessing,
    "resolution": Resolution,
    "crf": CrfSettings,
    "rendering": Rendering,
}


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
    resolution: Resolution | None = None
    """None in the formats before 3, which saw every picture whole."""
    detail: dict[str, Any] | None = None
    """The state dicts `weights` and `optimizer` of the detail decoder."""
    crf: CrfSettings | None = None
    """The CRF's parameters, once they have been chosen."""
    familiarity: bytes | None = None
    """The contents of the model's familiarity.npz, once training has ended."""
    temperature: float = 1
    int8: bool = False
    """Whether int8 was measured to cost this model little accuracy."""
    merge_distance: float = 0
    """The manifest's, once it has been measured to cost little too."""
    refine: Refine = "none"
    """The model's default refinement."""
    rendering: Rendering = AS_A_PHOTO
    objects: bytes | None = None
    """The contents of the model's objects.npz, if its labels had objects."""

    def head(self) -> TrainableHead:
        """Return the trained head, in eval mode."""
        head = build_head(self.recipe, len(self.classes))
        head.load_state_dict(self.weights)
        return head.eval()

    def detail_decoder(self) -> DetailDecoder | None:
        """Return the detail decoder in eval mode, if its training has begun."""
        if self.detail is None:
            return None
        decoder = DetailDecoder(len(self.classes))
        decoder.load_state_dict(self.detail["weights"])
        return decoder.eval()

    def save(self, path: Path) -> None:
        """Write the checkpoint atomically."""
        plain: dict[str, Any] = vars(self) | {"format_version": FORMAT_VERSION}
        plain |= {name: plain[name].model_dump() for name in _PYDANTIC_FIELDS if plain[name]}
        with atomic_path(path) as partial:
            torch.save(plain, partial)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a checkpoint with `weights_only`, so that the file cannot run code."""
        try:
            plain = dict(torch.load(path, map_location="cpu", weights_only=True))
            version = plain.pop("format_version")
            if version in range(1, FORMAT_VERSION + 1):
                plain["recipe"] = _VERSION_1_RECIPE | plain["recipe"]
                for name, kind in _PYDANTIC_FIELDS.items():
                    if plain.get(name):
                        plain[name] = kind(**plain[name])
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
