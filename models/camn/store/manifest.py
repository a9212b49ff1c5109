"""manifest.json: all that is needed to use a model's graphs, and where they came from."""

import hashlib
import json
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from camn.errors import UnavailableError
from camn.images.preprocessing import Preprocessing
from camn.store.hub import HubFile, OwnFile

FORMAT_VERSION = 2
"""Version 2 lets the backbone be an `OwnFile`. Any other model is written as version 1."""

MANIFEST = "manifest.json"
BACKBONE_WEIGHTS = "backbone.safetensors"
"""The encoder's backbone tensors are external, and point into this file."""

Graph = Literal["encoder", "episode", "decoder"]


class ClassInfo(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: int = Field(ge=0, le=254, description="The pixel value in a label map.", examples=[27])
    name: str = Field(examples=["sky"])
    color: str = Field(pattern="^#[0-9a-f]{6}$", examples=["#7ec8f8"])


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: int = 1
    classes: tuple[ClassInfo, ...] = Field(min_length=1, max_length=255)
    episodes: int = Field(ge=0)
    preprocessing: Preprocessing
    backbone: HubFile | OwnFile
    graphs: dict[Graph, str]
    """The SHA-256 of each NAME.onnx. A model with no episodes has no episode graph."""
    provenance: dict[str, Any]

    @property
    def model_version(self) -> str:
        weights = [self.backbone.sha256, *sorted(self.graphs.values())]
        return hashlib.sha256(" ".join(weights).encode()).hexdigest()[:16]

    def to_bytes(self) -> bytes:
        return self.model_dump_json(indent=1).encode() + b"\n"

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / MANIFEST
        try:
            plain = json.loads(path.read_bytes())
            if plain["format_version"] in (1, FORMAT_VERSION):
                return cls.model_validate(plain)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UnavailableError(
                f"{path} is not a readable model manifest ({type(error).__name__}). "
                "Export the model again, or restore its folder.",
                "model_damaged",
            ) from error
        raise UnavailableError(
            f"{path} has format version {plain['format_version']}, and this camn reads "
            f"up to {FORMAT_VERSION}. Upgrade camn.",
            "model_too_new",
        )
