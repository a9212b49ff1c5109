"""The output formats. An entry here is offered by the library, the server and `camn segment`."""

import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, BinaryIO, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from camn.errors import InputError
from camn.formats import coco, cvat
from camn.formats.png import encode_png
from camn.images.classes import ClassInfo
from camn.images.pictures import PictureSource

if TYPE_CHECKING:
    from camn.segmentation.results import Segmentation


class LabelledPicture(NamedTuple):
    """One picture's entry in a format that holds many pictures in one file."""

    file_name: str
    name: str
    """`file_name` without its suffix, where that is still unique."""
    labels: NDArray[np.uint8]
    """(height, width) uint8 class ids."""


Draw = Callable[["Segmentation", PictureSource | None, float], Image.Image]
"""Renders a result, given the original picture if there is one, and the limit in megapixels."""
Collect = Callable[[BinaryIO, Sequence[ClassInfo], Iterable[LabelledPicture]], None]
"""Writes the label maps of many pictures to one file."""


@dataclass(frozen=True)
class OutputFormat:
    """An output format. `draw` renders a result, which is saved as a PNG or passed to `collect`."""

    description: str
    file_name: str
    """The suffix of each picture's file or, with `collect`, the name of the one file for all."""
    draw: Draw = lambda result, *_: result.label_image()
    collect: Collect | None = None
    media_type: str = "image/png"
    uses_picture: bool = False
    """Whether `draw` decodes the original picture again."""
    check_name: Callable[[str], None] = lambda name: None
    """Raises InputError for a picture's name that the format cannot hold."""

    def encode(self, drawn: Image.Image, classes: Sequence[ClassInfo], file_name: str) -> bytes:
        """Return the file's bytes for one picture, given the image that `draw` returned."""
        if self.collect is None:
            return encode_png(drawn)
        name = PurePosixPath(file_name.replace("\\", "/")).stem  # it may become a path in a zip
        self.check_name(name)
        file = io.BytesIO()
        self.collect(file, classes, [LabelledPicture(file_name, name, np.asarray(drawn))])
        return file.getvalue()


def _collect_coco(
    file: BinaryIO, classes: Sequence[ClassInfo], pictures: Iterable[LabelledPicture]
) -> None:
    text = io.TextIOWrapper(file, "ascii")
    coco.write_coco(text, classes, ((each.file_name, each.labels) for each in pictures))
    text.detach()


def _collect_cvat(
    file: BinaryIO, classes: Sequence[ClassInfo], pictures: Iterable[LabelledPicture]
) -> None:
    cvat.write_cvat(file, classes, ((each.name, each.labels) for each in pictures))


def _check_cvat_name(name: str) -> None:
    if not cvat.can_list(name):
        raise InputError(
            "CVAT's list of pictures cannot hold this name. Rename the file.", "invalid_name"
        )


OUTPUT_FORMATS = {
    "png": OutputFormat("a palette PNG of class ids", ".png"),
    "overlay": OutputFormat(
        "the picture tinted by class, with a legend",
        ".overlay.png",
        draw=lambda result, picture, limit: result.overlay(picture, max_megapixels=limit),
        uses_picture=True,
    ),
    "confidence": OutputFormat(
        "a grey PNG of the chosen class's probability",
        ".confidence.png",
        draw=lambda result, *_: Image.fromarray(result.confidence),
    ),
    "coco": OutputFormat(
        "COCO JSON", "annotations.json", collect=_collect_coco, media_type="application/json"
    ),
    "cvat": OutputFormat(
        "a zip in CVAT's Segmentation mask 1.1",
        "cvat.zip",
        collect=_collect_cvat,
        media_type="application/zip",
        check_name=_check_cvat_name,
    ),
}

if TYPE_CHECKING:
    FormatName = str
else:
    FormatName = Literal[*OUTPUT_FORMATS]


def find_format(name: str) -> OutputFormat:
    """Return the output format of this name, or raise InputError."""
    if name not in OUTPUT_FORMATS:
        raise InputError(
            f"format is {name!r}. Choose from: {', '.join(OUTPUT_FORMATS)}.", "invalid_option"
        )
    return OUTPUT_FORMATS[name]
