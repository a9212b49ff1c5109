"""Scores by the FCN protocol: one confusion matrix over a split, unlabelled pixels left out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from camn.errors import InputError
from camn.images.label_maps import UNLABELLED


class ClassScore(BaseModel):
    id: int
    name: str
    pixels: int
    accuracy: float
    iou: float


class Scores(BaseModel):
    """In per cent. The means and `per_class` cover the classes that occur in the true labels."""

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
    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self.counts = np.zeros((len(names), len(names)), np.int64)
        """Pixels by true class, then by chosen class."""

    def add(self, truth: NDArray[np.integer[Any]], predicted: NDArray[np.integer[Any]]) -> None:
        labelled = truth != UNLABELLED
        cells = truth[labelled].astype(np.int64) * len(self._names) + predicted[labelled]
        self.counts += np.bincount(cells, minlength=self.counts.size).reshape(self.counts.shape)

    def scores(self) -> Scores:
        right, true, chosen = self.counts.diagonal(), self.counts.sum(1), self.counts.sum(0)
        if not true.any():
            raise InputError(
                f"Every pixel is unlabelled ({UNLABELLED}), so there is nothing to score.",
                "invalid_dataset",
            )
        per_class = [
            ClassScore(
                id=index,
                name=name,
                pixels=int(true[index]),
                accuracy=100 * right[index] / true[index],
                iou=100 * right[index] / (true[index] + chosen[index] - right[index]),
            )
            for index, name in enumerate(self._names)
            if true[index]
        ]
        return Scores(
            pixel_accuracy=100 * right.sum() / true.sum(),
            class_accuracy=sum(each.accuracy for each in per_class) / len(per_class),
            mean_iou=sum(each.iou for each in per_class) / len(per_class),
            per_class=per_class,
        )
