"""The JSON bodies of the API."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from camn.manifest import ClassInfo
from camn.runtime.results import ClassShare

EXAMPLE_ID = "3f2b8c0d9e5a41768b1c2d3e4f5a6b7c"
_EXAMPLE_VERSION = "9c1d5e7a20b34f68"


class ErrorBody(BaseModel):
    error: str = Field(
        description="What came, what was expected, and what to do.",
        examples=["episodes is 9, but the model 'siftflow' has 3 episodes. Expected 1 to 3."],
    )
    code: str = Field(description="A stable name for the cause.", examples=["invalid_episode"])


class SegmentBody(BaseModel):
    id: str = Field(description="For /attention and /results/{id}.", examples=[EXAMPLE_ID])
    model: str = Field(examples=["siftflow"])
    model_version: str = Field(examples=[_EXAMPLE_VERSION])
    episodes: int = Field(description="The episodes that were run.", examples=[3])
    width: int = Field(description="As displayed, after EXIF orientation.", examples=[4032])
    height: int = Field(examples=[3024])
    classes: list[ClassShare] = Field(description="The classes present, largest first.")
    label_map: str = Field(
        description="The body of format=png, in base64.",
        examples=["iVBORw0KGgo="],
        json_schema_extra={"contentEncoding": "base64", "contentMediaType": "image/png"},
    )
    timings_ms: dict[str, float] = Field(
        description="`model` reads the picture and runs the network, `upsample` makes the "
        "full-size maps, and `encode` the PNG. Upload and waiting are not counted.",
        examples=[{"model": 310.2, "upsample": 95.7, "encode": 41.0, "total": 446.9}],
    )


class AttentionBody(BaseModel):
    episode: int = Field(examples=[3])
    episodes: int = Field(description="How many the model has.", examples=[3])
    rows: int = Field(description="Of the patch grid, which spans the picture.", examples=[2])
    cols: int = Field(examples=[3])
    row: int = Field(description="Of the reference patch, from 0.", examples=[0])
    col: int = Field(examples=[1])
    weights: list[list[float]] = Field(
        description="The network's alpha: `rows` lists of `cols` numbers that sum to 1.",
        examples=[[[0.3, 0.4, 0.25], [0.02, 0.02, 0.01]]],
    )


class ModelBody(BaseModel):
    name: str = Field(examples=["siftflow"])
    model_version: str = Field(description="From the weights' hash.", examples=[_EXAMPLE_VERSION])
    classes: list[ClassInfo]
    episodes: int = Field(examples=[3])
    backbone: str = Field(examples=["facebook/dinov2-small"])
    built_in: bool = Field(examples=[True])
    default: bool = Field(description="Serves requests that name no model.", examples=[True])
    provenance: dict[str, Any] = Field(
        description="How it was trained.", examples=[{"dataset": "siftflow", "pictures": 2286}]
    )


class ModelsBody(BaseModel):
    models: list[ModelBody]


class HealthBody(BaseModel):
    status: Literal["ok"] = Field(examples=["ok"])


class ReadyBody(BaseModel):
    device: str = Field(examples=["cpu"])
    provider: str = Field(description="onnxruntime's.", examples=["CPUExecutionProvider"])
    cache: str = Field(description="Where results are kept.", examples=["memory"])


PNG_CONTENT = {"image/png": {"schema": {"type": "string", "format": "binary"}}}
