"""The labels that each method learns from."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from benchmarks.teaching.strokes import draw_strokes
from camn.datasets import Dataset, Sample
from camn.images.label_maps import UNLABELLED
from camn.images.pictures import Picture

Labelled = tuple[Picture, NDArray[np.uint8]]

SCORED_SPLITS = {"siftflow": "test", "voc-subset": "val", "cracks": "test"}
"""Each data set's folder, and a split that no setting was chosen on."""
WHOLE = {"size": 336, "detail": False}
"""Every method sees the same features, as the web page's models do."""


class Case(NamedTuple):
    """How many pictures are labelled, and whether by strokes or by whole masks."""

    pictures: int
    strokes: bool

    def __str__(self) -> str:
        return f"{'strokes' if self.strokes else 'masks'}-{self.pictures}"

    def labels(self, dataset: Dataset, samples: Sequence[Sample]) -> list[Labelled]:
        """Read the first samples, with their strokes or masks."""
        pairs = map(dataset.read, samples[: self.pictures])
        return [(picture, draw_strokes(ids) if self.strokes else ids) for picture, ids in pairs]


CASES = (Case(1, True), Case(5, True), Case(10, True), Case(10, False))


def random_samples(dataset: Dataset, seed: int, count: int = 10) -> list[Sample]:
    """Draw training pictures that have at least two classes, as a first picture must."""
    samples = dataset.split("train")
    chosen = []
    for index in np.random.default_rng(seed).permutation(len(samples)):
        if len(np.setdiff1d(dataset.read(samples[index])[1], [UNLABELLED])) > 1:
            chosen.append(samples[index])
        if len(chosen) == count:
            break
    return chosen


def write_dataset(folder: Path, classes: Sequence[str], labelled: Sequence[Labelled]) -> Dataset:
    """Save the pictures and their labels as a data set with no split but `train`."""
    for part in ("images", "labels", "splits"):
        (folder / part).mkdir(parents=True)
    for number, (picture, ids) in enumerate(labelled):
        picture.image.save(folder / f"images/{number}.png")
        Image.fromarray(ids).save(folder / f"labels/{number}.png")
    (folder / "classes.txt").write_text("\n".join(classes))
    (folder / "splits/train.txt").write_text("\n".join(map(str, range(len(labelled)))))
    return Dataset(folder)
