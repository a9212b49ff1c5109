"""The query parameters of each route. An unknown or repeated one is refused."""

from collections import Counter
from typing import Annotated, Any, Literal

from fastapi import Request
from pydantic import BaseModel, ConfigDict, Field

from camn import InputError
from camn.images.regions import Kind
from camn.inpainting import options as parameters
from camn.segmentation.segmenter import Refine
from camn_service.http.schemas import EXAMPLE_ID

ResultFormat = Literal["json", "png", "overlay", "confidence", "coco"]
ModelName = Annotated[
    str | None,
    Field(description="A name from /models. Default: CAMN_DEFAULT_MODEL.", examples=["siftflow"]),
]
_REFINE = "`crf` snaps the labels to the photo's edges."


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class ResultOptions(Options):
    episodes: int | None = Field(
        default=None,
        ge=1,
        description="From 1 to the model's T. Default: T for a new picture, and for a stored "
        "result the number that made it.",
    )
    format: ResultFormat | None = Field(
        default=None,
        description="`json`; `png`, a palette PNG of class ids; `overlay`, the tinted picture with "
        "a legend; `confidence`, a grey PNG; `coco`, COCO JSON. Default: `json`, or `png` with "
        "`Accept: image/png`.",
    )
    refine: Refine | None = Field(
        default=None,
        description=f"{_REFINE} Default: `none`, and for a stored result as it was made.",
    )


class SegmentOptions(ResultOptions):
    model: ModelName = None


class ModelOptions(Options):
    model: ModelName = None
    refine: Refine = Field(default="none", description=_REFINE)


class AttentionOptions(Options):
    id: str = Field(description="From /segment.", examples=[EXAMPLE_ID])
    x: int | None = Field(default=None, ge=0, description="From the left. Default: the centre.")
    y: int | None = Field(default=None, ge=0, description="From the top. Default: the centre.")
    episode: int | None = Field(default=None, ge=1, description="From 1 to T. Default: T.")
    format: Literal["overlay", "heatmap", "json"] = Field(
        default="overlay",
        description="`overlay`, the heatmap over the picture; `heatmap`, a grey PNG; `json`.",
    )


def _tuning(meaning: str, name: str) -> Any:
    paper, context = (getattr(parameters.DEFAULTS[each], name) for each in ("paper", "context"))
    return Field(
        default=None,
        description=f"{meaning} Default: {context:g} for `context`, {paper:g} for `paper`.",
    )


class InpaintOptions(Options):
    id: str | None = Field(
        default=None, description="A /segment result to fill, in place of a picture."
    )
    box: str | None = Field(
        default=None,
        description="The hole as x,y,width,height, in place of a mask.",
        examples=["40,30,32,24"],
    )
    classes: str | None = Field(
        default=None, description="With `id`: the classes that are the hole, such as `car,person`."
    )
    invert: bool = Field(default=False, description="Fill what the hole as given leaves out.")
    index: str = Field(default="default", description="A name from /indexes.")
    method: parameters.Method = Field(
        default="context",
        description="`context` adds a unary from the hole's whole rim; `paper` has none.",
    )
    kind: Kind = Field(default="auto", description="`auto` judges by the pixels outside the hole.")
    ignore: str | None = Field(
        default=None,
        description="A label that never fills a hole: an id, `#rrggbb` or `none`. "
        "Default: 255 for labels, and none for shapes.",
    )
    sigma_w: parameters.SigmaW | None = _tuning("The Gaussian window, in pixels.", "sigma_w")
    sigma_f: parameters.SigmaF | None = _tuning("The kernel's width in the embedding.", "sigma_f")
    weight: parameters.Weight | None = _tuning("Of the pairwise term.", "weight")
    landmarks: parameters.Landmarks | None = _tuning("For the embedding.", "landmarks")
    dimensions: parameters.Dimensions | None = _tuning(
        "Of the embedding. `auto` follows the eigenvalues.", "dimensions"
    )
    iterations: parameters.Iterations | None = _tuning("Of mean field.", "iterations")
    seed: parameters.Seed = Field(default=0, description="Chooses the landmarks.")
    format: Literal["json", "png", "confidence"] | None = Field(
        default=None,
        description="`json`; `png`, in the input's own values; `confidence`, a grey PNG. "
        "Default: `json`, or `png` with `Accept: image/png`.",
    )


async def refuse_repeats(request: Request) -> None:
    counts = Counter(name for name, _ in request.query_params.multi_items())
    for name, count in counts.items():
        if count > 1:
            raise InputError(
                f"The option {name!r} came {count} times. Send it once.", "invalid_option"
            )


async def refuse_options(request: Request) -> None:
    for name in request.query_params:
        raise InputError(f"Unknown option {name!r}. This route takes none.", "invalid_option")


def choose_format(asked: ResultFormat | None, request: Request) -> ResultFormat:
    """`format` decides. Without it, a PNG goes to a client that ranks it above JSON."""
    if asked:
        return asked
    quality = {}
    for entry in request.headers.get("accept", "").lower().replace(" ", "").split(","):
        media_type, _, rank = entry.partition(";q=")
        try:
            quality[media_type] = float(rank or 1)
        except ValueError:
            continue
    return "png" if quality.get("image/png", 0) > quality.get("application/json", 0) else "json"
