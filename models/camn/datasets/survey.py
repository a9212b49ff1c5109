"""Validate a data set before training: read every picture and mask once, and report problems."""

from dataclasses import dataclass

import numpy as np

from camn.datasets.dataset import Dataset, Sample, all_of
from camn.datasets.lists import invalid
from camn.errors import InputError
from camn.images.classes import class_colors
from camn.images.label_maps import UNLABELLED
from camn.progress import SILENT, Reporter


@dataclass(frozen=True)
class Survey:
    """The result of checking a data set. Wholly unlabelled pictures are in neither split."""

    training: list[Sample]
    validation: list[Sample]
    colors: list[str]
    """Each class's `#rrggbb`: the data set's own, where it has one."""
    notes: list[str]
    """Warnings about things that the user may not have intended."""
    codes: tuple[str, ...] = ()
    """Each note's code, for programs."""


def survey(dataset: Dataset, reporter: Reporter = SILENT) -> Survey:
    """Check the splits `train` and `val`. All unreadable samples are reported in one error."""
    splits = {name: dataset.split(name) for name in ("train", "val") if name in dataset.splits}
    counts = {}
    faults = []
    colors = {}
    samples = list(dict.fromkeys(each for split in splits.values() for each in split))
    for sample in reporter.track(samples, "Checking the data"):
        try:
            _, mask = dataset.read_pair(sample)
        except InputError as error:
            faults.append(str(error))
            continue
        counts[sample] = np.bincount(mask.ids.ravel(), minlength=256)
        for number, color in enumerate(mask.colors or []):
            # A short palette is padded with black, so an unused black entry is skipped.
            if counts[sample][number] or (number not in colors and color != "#000000"):
                colors[number] = color
    if faults:
        raise all_of(faults)

    blank = [each for each in samples if not counts[each][:UNLABELLED].any()]
    training, validation = (
        [each for each in splits.get(name, []) if each not in blank] for name in ("train", "val")
    )
    if not training:
        raise invalid(
            f"Every pixel of the train split is unlabelled ({UNLABELLED}). "
            "Expected class ids: the line numbers of classes.txt, from 0."
        )
    total = np.sum([counts[each] for each in training], axis=0)
    doubts = _doubts(dataset, total.tolist(), blank)
    if both := set(training) & set(validation):
        doubts["splits_overlap"] = (
            f"{len(both)} pictures are in both train and val, so the scores are too high."
        )
    defaults = class_colors(dataset.classes)
    chosen = [colors.get(*pair) for pair in enumerate(defaults)]
    return Survey(training, validation, chosen, list(doubts.values()), tuple(doubts))


def _doubts(dataset: Dataset, pixels: list[int], blank: list[Sample]) -> dict[str, str]:
    """Return each doubt's message by its code."""
    doubts = {}
    if dataset.black_and_white:
        first, second = dataset.classes
        doubts["black_and_white"] = (
            f"The masks hold 0 and 255: 0 is {first!r}, and 255 is {second!r}, id 1."
        )
    elif pixels[UNLABELLED] > 0.1 * sum(pixels):
        share = pixels[UNLABELLED] / sum(pixels)
        doubts["partly_unlabelled"] = (
            f"{share:.0%} of the pixels are {UNLABELLED}, which means unlabelled."
        )
    if blank:
        doubts["picture_unmarked"] = (
            f"Left out as wholly unlabelled: {len(blank)}, first {blank[0].labels_path}."
        )
    if absent := [name for name, count in zip(dataset.classes, pixels, strict=False) if not count]:
        doubts["class_absent"] = (
            f"No training picture has these classes, so they are not learnt: {', '.join(absent)}."
        )
    return doubts
