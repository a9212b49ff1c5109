"""A labelled data set on disk: images/, labels/, classes.txt and splits/."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from camn.errors import InputError
from camn.images.decoding import SUFFIXES
from camn.images.label_maps import UNLABELLED, read_label_map
from camn.images.pictures import Picture, read_picture

_LAYOUT = "A data set is a folder with images/, labels/, classes.txt and splits/NAME.txt."


@dataclass(frozen=True)
class Sample:
    picture_path: Path
    labels_path: Path


class Dataset:
    def __init__(self, root: Path) -> None:
        for needed in (root, root / "images", root / "labels", root / "classes.txt"):
            if not needed.exists():
                raise _invalid(f"{needed} does not exist. {_LAYOUT}")
        self.root = root
        self.classes = _read_classes(root / "classes.txt")

    @property
    def splits(self) -> list[str]:
        return sorted(path.stem for path in (self.root / "splits").glob("*.txt"))

    def split(self, name: str) -> list[Sample]:
        if name not in self.splits:
            raise _invalid(
                f"{self.root} has no split {name!r}; it has {', '.join(self.splits) or 'none'}. "
                f"List its pictures in splits/{name}.txt, one name a line, without the suffix."
            )
        pictures: dict[str, list[Path]] = {}
        for path in sorted((self.root / "images").iterdir()):
            if path.suffix.lower() in SUFFIXES:
                pictures.setdefault(path.stem, []).append(path)
        listing = self.root / "splits" / f"{name}.txt"
        samples = []
        for stem in filter(None, _read_lines(listing)):
            found, labels = pictures.get(stem, []), self.root / "labels" / f"{stem}.png"
            if len(found) != 1:
                raise _invalid(
                    f"{listing} lists {stem!r}, and images/ has {len(found)} pictures of that "
                    "name. Expected one, listed without its suffix."
                )
            if not labels.exists():
                raise _invalid(f"{found[0]} has no label map. Expected {labels}.")
            samples.append(Sample(found[0], labels))
        if not samples:
            raise _invalid(f"{listing} is empty. Expected one picture name a line.")
        return samples

    def read(self, sample: Sample) -> tuple[Picture, NDArray[np.uint8]]:
        """Return the picture and its (height, width) class ids, checked against each other."""
        picture, labels = read_picture(sample.picture_path), read_label_map(sample.labels_path)
        if labels.shape != (picture.height, picture.width):
            raise _invalid(
                f"{sample.labels_path} is {labels.shape[1]}x{labels.shape[0]}, but its picture is "
                f"{picture.width}x{picture.height}. Expected the same size."
            )
        highest = labels.max(initial=0, where=labels != UNLABELLED)
        if highest >= len(self.classes):
            raise _invalid(
                f"{sample.labels_path} has the id {highest}, but classes.txt declares ids 0 to "
                f"{len(self.classes) - 1}. Add the class, or mark its pixels {UNLABELLED}."
            )
        return picture, labels


def _read_classes(path: Path) -> list[str]:
    names = _read_lines(path)
    if "" in names:
        raise _invalid(
            f"Line {names.index('') + 1} of {path} is blank. A line's position is its class id, "
            "so remove the line or name the class."
        )
    if not 2 <= len(names) <= UNLABELLED:
        raise _invalid(
            f"{path} lists {len(names)} classes. Expected 2 to {UNLABELLED}, one a line."
        )
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise _invalid(f"{path} lists {name!r} {count} times. Give each class its own name.")
    return names


def _read_lines(path: Path) -> list[str]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise _invalid(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    return [line.strip() for line in text.rstrip().splitlines()]


def _invalid(message: str) -> InputError:
    return InputError(message, "invalid_dataset")
