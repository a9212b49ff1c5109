"""The settings of a training run. They are stored in its checkpoint and in the model."""

from pydantic import BaseModel, ConfigDict, Field


class Recipe(BaseModel):
    """The defaults trained the shipped `siftflow` model."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    backbone: str = "facebook/dinov2-small"
    episodes: int = Field(3, ge=0, le=16)
    """The paper's T. 0 is the baseline with no context."""
    size: int = Field(336, ge=32, le=896)
    """The input's side for a square picture, in pixels."""
    width: int = Field(256, ge=1)
    """Of a projected patch and of the memory."""
    attention_width: int = Field(32, ge=1)

    epochs: int = Field(12, ge=1)
    views: int = Field(2, ge=1)
    """Cached views a picture. An epoch draws one of them."""
    batch_size: int = Field(8, ge=1)
    learning_rate: float = Field(0.002, gt=0)
    weight_decay: float = Field(0.05, ge=0)
    dropout: float = Field(0.2, ge=0, lt=1)
    seed: int = Field(0, ge=0, lt=2**32)

    class_balance: float = Field(0.12, ge=0, le=1)
    """A class's weight is its frequency to the power of minus this."""
    lovasz_weight: float = Field(0.5, ge=0)
    attention_weight: float = Field(0.3, ge=0)
    context_sample: int = Field(64, ge=1)
    """Context patches drawn for a training step. Inference attends over all of them."""
