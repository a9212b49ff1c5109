import numpy as np
import pytest
import torch
from torch.nn import functional

from camn.backends.upsampling import upsample_confidence, upsample_labels

SIZES = [(1, 1), (7, 5), (20, 12), (333, 211), (2000, 3), (2, 1500)]


def scores_and_full_size(width, height):
    torch.manual_seed(0)
    logits = functional.interpolate(4 * torch.randn(1, 9, 4, 6), (12, 20), mode="bicubic")
    return logits[0].numpy(), functional.interpolate(logits, (height, width), mode="bilinear")[0]


@pytest.mark.parametrize(("width", "height"), [*SIZES, (2400, 1800)])
def test_labels_equal_those_of_full_bilinear_logits(width, height):
    logits, full = scores_and_full_size(width, height)
    labels = upsample_labels(logits, width, height)
    assert labels.shape == (height, width)
    assert (labels == full.argmax(0).numpy()).mean() > 0.99999


@pytest.mark.parametrize(("width", "height"), SIZES)
def test_confidence_is_the_chosen_class_probability(width, height):
    logits, full = scores_and_full_size(width, height)
    error = np.abs(
        upsample_confidence(logits, width, height) - 255 * full.softmax(0).amax(0).numpy()
    )
    assert error.mean() < 0.5
    assert error.max() < (0.51 if max(width, height) <= 512 else 8)
