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


def test_boundary_iou_scores_the_bands_inside_the_outlines():
    truth = np.zeros((100, 100), np.uint8)
    truth[20:80, 20:80] = 1
    confusion = ConfusionMatrix(["ground", "square"])
    confusion.add_maps(truth, np.roll(truth, 3, 1))  # a band is 3 px wide
    square = confusion.scores().per_class[1]
    band = 60**2 - 54**2
    shared = 2 * 3 * 57
    assert square.boundary_iou == pytest.approx(100 * shared / (2 * band - shared))
    assert square.iou > 90


def test_labels_under_unlabelled_pixels_do_not_change_boundary_iou():
    truth = np.zeros((100, 100), np.uint8)
    truth[:, 40:60] = 255
    truth[:, 60:] = 1
    confusion = ConfusionMatrix(["left", "right"])
    confusion.add_maps(truth, (np.indices(truth.shape)[1] > 55).astype(np.uint8))
    assert confusion.scores().boundary_iou == 100
