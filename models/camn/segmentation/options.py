"""The options of labelling a picture."""

from typing import Literal

from pydantic import Field

from camn.options import Options

Refine = Literal["none", "crf"]


class SegmentOptions(Options):
    """How a model labels a picture."""

    episodes: int | None = Field(
        default=None, ge=1, description="Stop after this many episodes. Default: all of them."
    )
    refine: Refine = Field(
        default="none", description="`crf` snaps the labels to the photo's edges."
    )
