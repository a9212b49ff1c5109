"""The settings of a training run. They are stored in its checkpoint and in the model."""

import math
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field

Score = Literal["feed-forward", "concatenation", "cosine", "distance"]
Weighting = Literal["softmax", "relu"]
ClassifyFrom = Literal["last", "all"]


class Recipe(BaseModel):
    """`epochs` and `views` follow the number of pictures unless they are given."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    backbone: str = "facebook/dinov2-small"
    weights_sha256: str | None = Field(None, pattern="^[0-9a-f]{64}$")
    """For a backbone that is not on the hub: what `camn.network.vgg.import_weights` returned."""
    size: int = Field(336, ge=32, le=896)
    """The input's side for a square picture, in pixels."""

    episodes: int = Field(3, ge=0, le=16)
    """The paper's T. 0 is the baseline with no context."""
    width: int = Field(256, ge=1)
    """Of a projected patch and of the memory."""
    attention_width: int = Field(32, ge=1)
    score: Score = "feed-forward"
    weighting: Weighting = "softmax"
    classify_from: ClassifyFrom = "last"

    epochs: int = Field(12, ge=1)
    fine_tune: int = Field(0, ge=0)
    """Further epochs, in which the backbone learns too."""
    views: int = Field(2, ge=1)
    """Cached views a picture. An epoch draws one of them."""
    batch_size: int = Field(8, ge=1)
    learning_rate: float = Field(0.002, gt=0)
    backbone_learning_rate: float = Field(2e-5, gt=0)
    weight_decay: float = Field(0.05, ge=0)
    dropout: float = Field(0.2, ge=0, lt=1)
    seed: int = Field(0, ge=0, lt=2**32)

    class_balance: float = Field(0.12, ge=0, le=1)
    """A class's weight is its frequency to the power of minus this."""
    repeat_below: float = Field(0.1, ge=0, le=1)
    """An epoch repeats the pictures of a class that is in less than this share of them."""
    lovasz_weight: float = Field(0.5, ge=0)
    attention_weight: float = Field(0.3, ge=0)
    context_sample: int = Field(64, ge=1)
    """Context patches drawn for a training step. Inference attends over all of them."""
    window: int | None = Field(12, ge=1)
    """A step labels a square of this many patches a side. None: the whole picture."""
    focus: float = Field(0.5, ge=0, le=1)
    """The share of windows that are placed on one of the picture's classes, however small."""

    def scaled_to(self, pictures: int) -> Self:
        """Fill in the schedule. A small set gets more views and more passes."""
        schedule = {
            "views": 4 if pictures <= 1000 else 2,
            "epochs": max(12, min(200, round(800 / math.sqrt(pictures)))),
        }
        unset = schedule.keys() - self.model_fields_set
        return self.model_copy(update={name: schedule[name] for name in unset})
