import numpy as np
import pytest

from camn.evaluation.metrics import ConfusionMatrix


def test_scores_pool_pictures_and_skip_unlabelled_pixels_and_absent_classes():
    confusion = ConfusionMatrix(["a", "b", "absent"])
    confusion.add(np.array([0, 0, 0, 255]), np.array([0, 0, 1, 1]))
    confusion.add(np.array([1, 1]), np.array([1, 2]))
    scores = confusion.scores()
    assert scores.pixel_accuracy == pytest.approx(60)
    assert scores.class_accuracy == pytest.approx(100 * (2 / 3 + 1 / 2) / 2)
    assert scores.mean_iou == pytest.approx(100 * (2 / 3 + 1 / 3) / 2)
    assert [each.name for each in scores.per_class] == ["a", "b"]
