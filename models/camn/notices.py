"""Notices: doubts about an input that are not errors."""

from pydantic import BaseModel, ConfigDict, Field


class Notice(BaseModel):
    """Something that the user may not have intended."""

    model_config = ConfigDict(frozen=True)

    code: str = Field(description="A stable name for the cause.", examples=["picture_unmarked"])
    message: str = Field(examples=["Picture 3 has no strokes, so it was left out."])
