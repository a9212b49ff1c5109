"""The dense CRF's parameters that are chosen for each model."""

from pydantic import BaseModel, ConfigDict, Field


class CrfSettings(BaseModel):
    """The appearance kernel, and the smoothness kernel's weight. The defaults mean no CRF."""

    model_config = ConfigDict(frozen=True)

    weight: float = Field(default=0, ge=0, le=100)
    distance: float = Field(default=40, ge=1, le=256)
    """A standard deviation, in 256ths of a training picture's side."""
    color: float = Field(default=8, ge=4, le=255)
    """A standard deviation, in levels from 0 to 255."""
    smoothness: float = Field(default=0, ge=0, le=100)

    def __str__(self) -> str:
        if not self.weight:
            return "off"
        return ", ".join(f"{name} {value:g}" for name, value in self)
