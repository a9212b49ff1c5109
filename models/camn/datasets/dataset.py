"""A data set's splits and samples."""

import hashlib
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from camn.datasets.labels import Mask, are_black_and_white, read_labels
from camn.datasets.layout import Layout, unpack
from camn.datasets.legend import read_legend
from camn.datasets.lists import invalid, read_lines
from camn.errors import InputError
from camn.images.decoding import MAX_MEGAPIXELS
from camn.images.pictures import Picture, read_input
from camn.system.files import scratch_folder

_HELD_OUT_SHARE = 0.15
_MAX_HELD_OUT = 200
_ALIASES = {"training": "train", "valid": "val", "validation": "val"}
_UNSPLIT_LISTS = ("trainval", "default")
"""PASCAL VOC's and CVAT's names for a list of pictures not yet split into train and val."""
_FAULTS_SHOWN = 10


@dataclass(frozen=True)
class Sample:
    """The paths of one picture and its mask."""

    picture_path: Path
    labels_path: Path


class Dataset:
    """A data set in a folder or a zip. With no `train` list, that split is made automatically.

    With no `val` list either, some pictures are held out for that, unless `hold_out` is false.
    """

    def __init__(
        self, root: Path, max_megapixels: float = MAX_MEGAPIXELS, *, hold_out: bool = True
    ) -> None:
        if root.is_file():
            cleanup = ExitStack()
            weakref.finalize(self, cleanup.close)
            root = unpack(root, cleanup.enter_context(scratch_folder()))
        self.max_megapixels = max_megapixels
        self.root = root
        self._hold_out = hold_out
        self._layout = Layout.find(root)
        self._legend = read_legend(root, self._layout.is_voc)
        self.classes = self._legend.names
        listings = sorted(self._layout.split_folder.glob("[!.]*.txt"))
        self._listings = {_ALIASES.get(p.stem.lower(), p.stem.lower()): p for p in listings}
        self._listings |= {path.stem: path for path in listings}

    @property
    def splits(self) -> list[str]:
        """The names of the available splits, sorted."""
        return sorted({*self._listings, "train", *(["val"] if self.holds_out else [])})

    @property
    def holds_out(self) -> bool:
        """Whether camn holds out `val` itself, because neither `train` nor `val` is listed."""
        return self._hold_out and self._listings.keys().isdisjoint({"train", "val"})

    @cached_property
    def black_and_white(self) -> bool:
        """Whether the masks mark two classes with 0 and 255."""
        paths = (each[0] for each in self._layout.masks.values())
        return are_black_and_white(self._legend, paths, self.max_megapixels)

    @property
    def mask_coding(self) -> str:
        """A key for how masks are decoded: the classes' colours, and whether 255 means id 1."""
        return "".join(self._legend.colors or []) + "0/255" * self.black_and_white

    def split(self, name: str) -> list[Sample]:
        """Return a split's samples. Raise InputError for an unknown split or unpaired files."""
        if name not in self.splits:
            raise invalid(
                f"{self.root} has no split {name!r}; it has {', '.join(self.splits)}. List its "
                f"pictures in {self._layout.split_folder / name}.txt, one name a line, without "
                "the suffix."
            )
        if name in self._listings:
            return self._pairs(self._listed(name), self._listings[name])
        rest = self._remaining()
        if not self.holds_out:
            return list(rest.values())
        if len(rest) < 2:
            raise invalid(f"{self.root} has one picture. Expected two or more: one is held out.")
        count = min(_MAX_HELD_OUT, max(1, round(_HELD_OUT_SHARE * len(rest))))
        held_out = set(sorted(rest, key=_shuffle_key)[:count])
        return [sample for each, sample in rest.items() if (each in held_out) == (name == "val")]

    def read(self, sample: Sample) -> tuple[Picture, NDArray[np.uint8]]:
        """Return the picture and its (height, width) uint8 class ids, with 255 for unlabelled."""
        picture, mask = self.read_pair(sample)
        return picture, mask.ids

    def read_pair(self, sample: Sample) -> tuple[Picture, Mask]:
        """Return the picture and its mask. Raise InputError if their sizes differ."""
        picture = read_input(sample.picture_path, self.max_megapixels)
        coding = self._legend, self._layout.is_voc, self.black_and_white
        mask = read_labels(sample.labels_path, *coding, self.max_megapixels)
        height, width = mask.ids.shape
        if (width, height) != (picture.width, picture.height):
            transposed = (height, width) == (picture.width, picture.height)
            raise invalid(
                f"{sample.labels_path} is {width}x{height}, but its picture is "
                f"{picture.width}x{picture.height}. Expected the same size"
                f"{', as displayed: the EXIF orientation counts' if transposed else ''}."
            )
        return picture, mask

    def _listed(self, split: str) -> list[str]:
        names = list(filter(None, read_lines(self._listings[split])))
        if not names:
            raise invalid(f"{self._listings[split]} is empty. Expected one picture name a line.")
        return names

    def _remaining(self) -> dict[str, Sample]:
        """Return the samples that are in neither the `val` nor the `test` list, by name."""
        pool = next((each for each in _UNSPLIT_LISTS if each in self._listings), None)
        names = (
            self._listed(pool) if pool else sorted({*self._layout.pictures, *self._layout.masks})
        )
        taken = {n for each in self._listings.keys() & {"val", "test"} for n in self._listed(each)}
        names = [each for each in names if each not in taken]
        if not names:
            raise invalid(f"{self._layout.picture_folder} has no picture left to train on.")
        samples = self._pairs(names, self._listings[pool] if pool else None)
        return dict(zip(names, samples, strict=True))

    def _pairs(self, names: Sequence[str], listing: Path | None) -> list[Sample]:
        layout = self._layout
        samples = []
        faults = []
        for name in names:
            pictures = layout.pictures.get(name, [])
            masks = layout.masks.get(name, [])
            if len(pictures) != 1:
                subject = f"{listing} lists" if listing else f"{(masks or pictures)[0]} is named"
                faults.append(
                    f"{subject} {name!r}, and {layout.picture_folder.name}/ has {len(pictures)} "
                    "pictures of that name. Expected one; a name has no suffix."
                )
            elif not masks:
                faults.append(
                    f"{pictures[0]} has no label map. Expected {layout.mask_folder / name}.png."
                )
            elif len(masks) > 1:
                faults.append(
                    f"{pictures[0]} has {len(masks)} label maps: "
                    f"{', '.join(each.name for each in masks)}. Keep one."
                )
            else:
                samples.append(Sample(pictures[0], masks[0]))
        if faults:
            raise all_of(faults)
        return samples


def all_of(faults: Sequence[str]) -> InputError:
    """Return one error that lists many faults, so that they can be fixed in one go."""
    if len(faults) == 1:
        return invalid(faults[0])
    more = [f"And {len(faults) - _FAULTS_SHOWN} more."] * (len(faults) > _FAULTS_SHOWN)
    lines = [f"The data set has {len(faults)} faults:", *faults[:_FAULTS_SHOWN], *more]
    return invalid("\n  ".join(lines))


def _shuffle_key(name: str) -> bytes:
    """Return a name's hash, as a sort key for a deterministic shuffle.

    The held-out set is then the same on every machine, and changes little when pictures are added.
    """
    return hashlib.sha256(b"val " + name.encode(errors="surrogateescape")).digest()
