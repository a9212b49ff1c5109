"""The interface through which a sample's label file becomes class ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from camn.datasets.codings.swatches import Coding
from camn.datasets.lists import invalid
from camn.notices import Notice
from camn.progress import SILENT, Reporter


@dataclass(frozen=True)
class Sample:
    """The paths of one picture and of the file that holds its labels."""

    picture_path: Path
    labels_path: Path


class Mask(NamedTuple):
    """A picture's labels: its class ids, and the classes' colours."""

    ids: NDArray[np.uint8]
    """(height, width) uint8 class ids, with 255 for unlabelled."""
    colors: list[str] | None
    """Each class's `#rrggbb`, where the masks or the class list give colours."""


class Labels(Protocol):
    """The labels of a data set."""

    def coding(self, reporter: Reporter = SILENT) -> Coding:
        """Return the classes. The first call may read every label file."""

    def read(self, sample: Sample, size: tuple[int, int]) -> tuple[Mask, Sequence[Notice]]:
        """Return a sample's labels and the doubts. `size` is its picture's (width, height)."""


def check_same_size(subject: object, size: tuple[int, int], picture: tuple[int, int]) -> None:
    """Raise InputError unless labels of `size` fit a picture. Both are (width, height)."""
    if size != picture:
        turned = ", as displayed: the EXIF orientation counts" * (size[::-1] == picture)
        raise invalid(
            f"{subject} is {size[0]}x{size[1]}, but its picture is {picture[0]}x{picture[1]}. "
            f"Expected the same size{turned}."
        )
