"""The hyperparameters of a training run, which are stored in its checkpoint and its model."""

import math
from typing import Self

from pydantic import ConfigDict, Field

from camn.network.choices import ClassifyFrom, ScoreFunction, Weighting
from camn.options import Options


class Recipe(Options):
    """Training hyperparameters. Unless given, `epochs` and `views` depend on the data's size."""

    model_config = ConfigDict(frozen=True)

    backbone: str = Field(
        "facebook/dinov2-small",
        description="Or resnet-50, resnet18.a1_in1k, resnet50.a1_in1k, vgg16-fcn32s, 16s or 8s.",
    )
    weights_sha256: str | None = Field(None, pattern="^[0-9a-f]{64}$")
    """For a backbone that is not on the hub: the hash from `camn.network.vgg.import_weights`."""
    size: int = Field(336, ge=32, le=896, description="A square input's side, in pixels.")

    episodes: int = Field(3, ge=0, le=16, description="The paper's T. 0 has no attention.")
    width: int = Field(256, ge=1, description="Channels of a projected patch and of the memory.")
    attention_width: int = Field(32, ge=1)
    score: ScoreFunction = Field("feed-forward", description="How two patches are compared.")
    weighting: Weighting = Field("softmax", description="How scores become attention weights.")
    classify_from: ClassifyFrom = Field("last", description="The episodes that are classified.")

    epochs: int = Field(12, ge=1, description="Passes over the train split.")
    fine_tune: int = Field(0, ge=0, description="Further epochs, which train the backbone too.")
    views: int = Field(2, ge=1, description="Cached, augmented versions of each picture.")
    batch_size: int = Field(8, ge=1)
    learning_rate: float = Field(0.002, gt=0)
    backbone_learning_rate: float = Field(2e-5, gt=0)
    weight_decay: float = Field(0.05, ge=0)
    dropout: float = Field(0.2, ge=0, lt=1)
    seed: int = Field(0, ge=0, lt=2**32, description="Of the initial weights and the order.")

    class_balance: float = Field(0.12, ge=0, le=1)
    """A class's loss weight is proportional to frequency ** -class_balance."""
    repeat_below: float = Field(0.1, ge=0, le=1)
    """Repeat factor sampling: oversample classes found in less than this fraction of pictures."""
    lovasz_weight: float = Field(0.5, ge=0)
    attention_weight: float = Field(0.3, ge=0)
    context_sample: int = Field(64, ge=1)
    """Context patches sampled per training crop. Inference attends over all patches."""
    window: int | None = Field(12, ge=1)
    """A training crop's side, in patches. None means the whole picture."""
    focus: float = Field(0.5, ge=0, le=1)
    """The fraction of crops placed on a uniformly chosen class of the picture, however small."""

    def scaled_to(self, pictures: int) -> Self:
        """Return a copy with any unset `views` and `epochs` filled in. A small set gets more."""
        schedule = {
            "views": 4 if pictures <= 1000 else 2,
            "epochs": max(12, min(200, round(800 / math.sqrt(pictures)))),
        }
        unset = schedule.keys() - self.model_fields_set
        return self.model_copy(update={name: schedule[name] for name in unset})
