"""The data set helpers of earlier releases, which read only the plain layout and PASCAL VOC's."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from camn.datasets import class_lists
from camn.datasets.labels import Mask, Sample
from camn.datasets.lists import invalid
from camn.datasets.mask_files import MaskFiles
from camn.datasets.readers.fixed import by_name
from camn.images.decoding import MAX_MEGAPIXELS
from camn.images.folders import find_files
from camn.images.rasters import read_raster


class Legend(NamedTuple):
    """A data set's class names, and their colours if it declares any."""

    source: str
    names: list[str]
    colors: list[str] | None = None


@dataclass(frozen=True)
class Layout:
    """A data set's folders."""

    is_voc: bool
    picture_folder: Path
    mask_folder: Path
    split_folder: Path

    @classmethod
    def find(cls, root: Path) -> Self:
        """Detect the layout under `root`. Raise InputError if a required folder is missing."""
        if (root / "SegmentationClass").exists() and not (root / "labels").exists():
            pictures = root / ("JPEGImages" if (root / "JPEGImages").exists() else "images")
            layout = cls(
                True, pictures, root / "SegmentationClass", root / "ImageSets/Segmentation"
            )
        else:
            layout = cls(False, root / "images", root / "labels", root / "splits")
        for needed in (layout.picture_folder, layout.mask_folder):
            if not needed.is_dir():
                raise invalid(f"{needed} does not exist.")
        return layout

    @cached_property
    def pictures(self) -> dict[str, list[Path]]:
        """The picture files by name, which is the path below the folder without the suffix."""
        return _by_name(self.picture_folder)

    @cached_property
    def masks(self) -> dict[str, list[Path]]:
        """The mask files by name. Where a name has a PNG, its other files are left out."""
        return {
            name: [path for path in paths if path.suffix.lower() == ".png"] or paths
            for name, paths in _by_name(self.mask_folder).items()
        }


def read_legend(root: Path, is_voc: bool) -> Legend:
    """Read the class list in `root`, or else return PASCAL VOC's classes if `is_voc`."""
    legend = class_lists.find_legend(root, [each.name for each in root.iterdir()])
    if legend is None and not is_voc:
        raise invalid(f"{root / 'classes.txt'} does not exist. List the classes there, one a line.")
    return Legend(*(legend or class_lists.VOC_LEGEND)[:3])


def are_black_and_white(
    legend: Legend, paths: Iterable[Path], max_megapixels: float = MAX_MEGAPIXELS
) -> bool:
    """Return whether 255 in these masks means the second class, instead of unlabelled."""
    masks = MaskFiles(Path(), list(map(str, paths)), class_lists.Legend(*legend), max_megapixels)
    return masks.coding().black_and_white


def read_mask(
    path: Path,
    legend: Legend,
    is_voc: bool,
    black_and_white: bool,
    max_megapixels: float = MAX_MEGAPIXELS,
) -> Mask:
    """Read one mask file as class ids."""
    coding = "binary" if black_and_white else None if legend.colors else "ids"
    masks = MaskFiles(
        Path(), [str(path)], class_lists.Legend(*legend), max_megapixels, coding, is_voc
    )
    return masks.read(Sample(path, path), read_raster(path, max_megapixels).size)[0]


def _by_name(top: Path) -> dict[str, list[Path]]:
    files = (each.as_posix() for each in find_files(top).pictures)
    return {name: [*map(Path, paths)] for name, paths in by_name(files, top.as_posix()).items()}
