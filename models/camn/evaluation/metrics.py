"""Segmentation metrics as in FCN: one confusion matrix per split, ignoring unlabelled pixels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from camn.errors import InputError
from camn.images.label_maps import UNLABELLED


class ClassScore(BaseModel):
    """One class's ground-truth pixel count, and its accuracy (recall) and IoU in per cent."""

    id: int
    name: str
    pixels: int
    accuracy: float
    iou: float


class Scores(BaseModel):
    """Accuracy metrics in per cent.

    The means and `per_class` cover only the classes that occur in the ground truth.
    """

    pixel_accuracy: float
    class_accuracy: float
    mean_iou: float
    per_class: list[ClassScore]

    def __str__(self) -> str:
        return (
            f"pixel accuracy {self.pixel_accuracy:.2f}, class accuracy {self.class_accuracy:.2f}, "
            f"mean IoU {self.mean_iou:.2f}"
        )


class ConfusionMatrix:
    """Accumulates pixel counts over the pictures of a split."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self.counts = np.zeros((len(names), len(names)), np.int64)
        """(true class, predicted class) int64 pixel counts."""

    def add(self, truth: NDArray[np.integer[Any]], predicted: NDArray[np.integer[Any]]) -> None:
        """Count two integer arrays of class ids, of one shape. Skip pixels whose truth is 255."""
        labelled = truth != UNLABELLED
        cells = truth[labelled].astype(np.int64) * len(self._names) + predicted[labelled]
        self.counts += np.bincount(cells, minlength=self.counts.size).reshape(self.counts.shape)

    def scores(self) -> Scores:
        """Return the metrics so far, or raise InputError if no pixel was labelled."""
        correct = self.counts.diagonal()
        actual = self.counts.sum(1)
        predicted = self.counts.sum(0)
        if not actual.any():
            raise InputError(
                f"Every pixel is unlabelled ({UNLABELLED}), so there is nothing to score.",
                "invalid_dataset",
            )
        per_class = [
            ClassScore(
                id=index,
                name=name,
                pixels=int(actual[index]),
                accuracy=100 * correct[index] / actual[index],
                iou=100 * correct[index] / (actual[index] + predicted[index] - correct[index]),
            )
            for index, name in enumerate(self._names)
            if actual[index]
        ]
        return Scores(
            pixel_accuracy=100 * correct.sum() / actual.sum(),
            class_accuracy=sum(each.accuracy for each in per_class) / len(per_class),
            mean_iou=sum(each.iou for each in per_class) / len(per_class),
            per_class=per_class,
        )
