"""Segmentation metrics as in FCN: one confusion matrix per split, ignoring unlabelled pixels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from camn.errors import InputError
from camn.images.label_maps import UNLABELLED

_BAND_WIDTH = 0.02
"""A boundary band's width, as a share of the picture's diagonal."""


class ClassScore(BaseModel):
    """One class's ground-truth pixel count, and its accuracy (recall) and IoU in per cent."""

    id: int
    name: str
    pixels: int
    accuracy: float
    iou: float
    boundary_iou: float | None = None


class Scores(BaseModel):
    """Accuracy metrics in per cent.

    The means and `per_class` cover only the classes that occur in the ground truth.
    """

    pixel_accuracy: float
    class_accuracy: float
    mean_iou: float
    per_class: list[ClassScore]
    boundary_iou: float | None = None
    """The mean IoU of the bands inside the regions' outlines (Cheng et al., 2021)."""
    calibration_error: float | None = None
    """The mean gap between confidence and accuracy, over 16 bins of confidence (the ECE)."""

    def __str__(self) -> str:
        optional = {"boundary IoU": self.boundary_iou, "calibration error": self.calibration_error}
        more = "".join(
            f", {name} {each:.2f}" for name, each in optional.items() if each is not None
        )
        return (
            f"pixel accuracy {self.pixel_accuracy:.2f}, class accuracy {self.class_accuracy:.2f}, "
            f"mean IoU {self.mean_iou:.2f}{more}"
        )


class ConfusionMatrix:
    """Accumulates pixel counts over the pictures of a split."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self.counts = np.zeros((len(names), len(names)), np.int64)
        """(true class, predicted class) int64 pixel counts."""
        self._bands = np.zeros((2, len(names)), np.int64)
        """The intersection and the union of each class's true and predicted boundary bands."""
        self._confidence = np.zeros((256, 2), np.int64)
        """For each confidence from 0 to 255, the wrong and the right pixels."""

    def add(self, truth: NDArray[np.integer[Any]], predicted: NDArray[np.integer[Any]]) -> None:
        """Count two integer arrays of class ids, of one shape. Skip pixels whose truth is 255."""
        labelled = truth != UNLABELLED
        cells = truth[labelled].astype(np.int64) * len(self._names) + predicted[labelled]
        self.counts += np.bincount(cells, minlength=self.counts.size).reshape(self.counts.shape)

    def add_maps(self, truth: NDArray[np.uint8], predicted: NDArray[np.uint8]) -> None:
        """As `add`, for (height, width) label maps, whose boundaries are then scored too."""
        self.add(truth, predicted)
        labelled = truth != UNLABELLED
        true_band = _boundary_band(truth) & labelled
        band = _boundary_band(np.where(labelled, predicted, truth)) & labelled
        both, *each = (
            np.bincount(ids, minlength=len(self._names))
            for ids in (
                truth[true_band & band & (truth == predicted)],
                truth[true_band],
                predicted[band],
            )
        )
        self._bands += [both, sum(each) - both]

    def add_confidence(
        self, truth: NDArray[np.uint8], predicted: NDArray[np.uint8], confidence: NDArray[np.uint8]
    ) -> None:
        """Count the confidence, from 0 to 255, of labels that were added, to score it too."""
        cells = (2 * confidence.astype(np.uint16) + (truth == predicted))[truth != UNLABELLED]
        self._confidence += np.bincount(cells, minlength=512).reshape(256, 2)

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
        boundaries = 100 * self._bands[0] / np.maximum(1, self._bands[1])
        has_boundaries = self._bands.any()
        per_class = [
            ClassScore(
                id=index,
                name=name,
                pixels=int(actual[index]),
                accuracy=100 * correct[index] / actual[index],
                iou=100 * correct[index] / (actual[index] + predicted[index] - correct[index]),
                boundary_iou=boundaries[index] if has_boundaries else None,
            )
            for index, name in enumerate(self._names)
            if actual[index]
        ]
        return Scores(
            pixel_accuracy=100 * correct.sum() / actual.sum(),
            class_accuracy=sum(each.accuracy for each in per_class) / len(per_class),
            mean_iou=sum(each.iou for each in per_class) / len(per_class),
            per_class=per_class,
            boundary_iou=boundaries[actual > 0].mean() if has_boundaries else None,
            calibration_error=self._calibration_error(),
        )

    def _calibration_error(self) -> float | None:
        pixels = self._confidence.sum(1)
        gaps = (pixels * np.linspace(0, 1, 256) - self._confidence[:, 1]).reshape(16, -1).sum(1)
        return float(100 * np.abs(gaps).sum() / pixels.sum()) if pixels.any() else None


def _boundary_band(labels: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Return which pixels lie near their region's outline. The picture's edge is one too."""
    from scipy import ndimage  # slow to import

    side = 2 * max(1, round(_BAND_WIDTH * math.hypot(*labels.shape))) + 1
    highest = ndimage.maximum_filter(labels, side, mode="constant", cval=UNLABELLED)
    return np.asarray(ndimage.minimum_filter(labels, side) != highest)
