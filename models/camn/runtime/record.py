"""What is kept of a picture so that it can be labelled and explained again."""

import io
from dataclasses import dataclass
from typing import Self

from PIL import Image

from camn.images.pictures import Picture
from camn.runtime.graphs import Features

PREVIEW_SIDE = 1024


@dataclass(frozen=True)
class Record:
    """The encoder's features and a reduced JPEG of the picture: never the original file."""

    model: str
    model_version: str
    width: int
    height: int
    features: Features
    preview_jpeg: bytes

    @classmethod
    def of(cls, picture: Picture, features: Features, model: str, model_version: str) -> Self:
        preview, buffer = picture.image.copy(), io.BytesIO()
        preview.thumbnail((PREVIEW_SIDE, PREVIEW_SIDE), Image.Resampling.BILINEAR)
        preview.save(buffer, "JPEG", quality=90)
        return cls(model, model_version, picture.width, picture.height, features, buffer.getvalue())

    @property
    def nbytes(self) -> int:
        return len(self.preview_jpeg) + sum(array.nbytes for array in self.features)

    def preview(self) -> Image.Image:
        """The picture in RGB, at most `PREVIEW_SIDE` px on its longer side."""
        return Image.open(io.BytesIO(self.preview_jpeg), formats=["JPEG"]).convert("RGB")
