"""Score a model through the code that serves it, and keep the pictures that it does worst on."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from camn.datasets import Dataset, Sample
from camn.evaluation.metrics import ConfusionMatrix
from camn.images.label_maps import UNLABELLED
from camn.progress import SILENT, Reporter
from camn.segmentation.segmenter import Segmenter

_WORST = 8
_THUMBNAIL_SIDE = 320


class Case(NamedTuple):
    name: str
    wrong: float
    """Per cent of the labelled pixels."""
    picture: Image.Image
    """A thumbnail. `truth` and `chosen` are ids at its size."""
    truth: NDArray[np.uint8]
    chosen: NDArray[np.uint8]


class Review(NamedTuple):
    pictures: int
    confusion: ConfusionMatrix
    worst: list[Case]


def review(
    segmenter: Segmenter, dataset: Dataset, samples: Sequence[Sample], reporter: Reporter = SILENT
) -> Review:
    confusion, worst = ConfusionMatrix(dataset.classes), list[Case]()
    for sample in reporter.track(samples, "Scoring the installed model"):
        picture, truth = dataset.read(sample)
        chosen = segmenter.segment(picture).labels
        confusion.add(truth, chosen)
        labelled = truth != UNLABELLED
        wrong = 100 * np.count_nonzero(labelled & (truth != chosen)) / max(1, labelled.sum())
        thumbnail = picture.image.copy()
        thumbnail.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
        truth, chosen = (
            np.asarray(Image.fromarray(each).resize(thumbnail.size, Image.Resampling.NEAREST))
            for each in (truth, chosen)
        )
        case = Case(sample.picture_path.name, float(wrong), thumbnail, truth, chosen)
        worst = heapq.nlargest(_WORST, [*worst, case], key=lambda each: each.wrong)
    return Review(len(samples), confusion, worst)
