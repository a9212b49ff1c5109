"""Where a data set keeps its pictures, its masks and its lists of splits."""

import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from camn.datasets.lists import invalid
from camn.images.folders import find_pictures

_EXPECTED = (
    "A data set has images/, labels/ and classes.txt; or JPEGImages/ and SegmentationClass/, as "
    "PASCAL VOC and CVAT's mask export do."
)


@dataclass(frozen=True)
class Layout:
    """A data set's folders, in the plain layout or in PASCAL VOC's, which CVAT also exports."""

    is_voc: bool
    picture_folder: Path
    mask_folder: Path
    split_folder: Path

    @classmethod
    def find(cls, root: Path) -> Self:
        """Detect the layout under `root`. Raise InputError if a required folder is missing."""
        if not root.exists():
            raise invalid(f"{root} does not exist. {_EXPECTED}")
        voc_parts = any((root / each).exists() for each in ("SegmentationClass", "JPEGImages"))
        if voc_parts and not (root / "labels").exists():
            pictures = root / "JPEGImages"
            splits = root / "ImageSets" / "Segmentation"
            if not pictures.exists() and (root / "images").exists():
                pictures = root / "images"
            if not pictures.exists():
                raise invalid(
                    f"{pictures} does not exist. Put the pictures there, or export from CVAT with "
                    '"Save images" on.'
                )
            layout = cls(True, pictures, root / "SegmentationClass", splits)
        else:
            layout = cls(False, root / "images", root / "labels", root / "splits")
        for needed in (layout.picture_folder, layout.mask_folder):
            if not needed.is_dir():
                raise invalid(f"{needed} does not exist. {_EXPECTED}")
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


def unpack(archive: Path, folder: Path) -> Path:
    """Extract a zip, and return the data set's root in it."""
    root = folder / archive.name
    try:
        with zipfile.ZipFile(archive) as file:
            file.extractall(root)
    except (zipfile.BadZipFile, OSError, RuntimeError) as error:
        raise invalid(f"Cannot unpack {archive}: {error}. Expected a folder or a zip.") from error
    inside = [each for each in root.glob("[!._]*") if each.name != "__MACOSX"]
    return inside[0] if len(inside) == 1 and inside[0].is_dir() else root


def _by_name(top: Path) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for path in find_pictures(top):
        found.setdefault(path.relative_to(top).with_suffix("").as_posix(), []).append(path)
    return found
