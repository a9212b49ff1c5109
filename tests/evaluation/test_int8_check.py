"""A trained model gets int8, and merged patches, only if its labels stay as good."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from camn.evaluation.int8_check import MERGE_DISTANCE, harmless_shortcuts
from camn.progress import SILENT


@pytest.mark.parametrize(
    ("precision", "spoilt_rows", "spoilt_if_merged", "expected"),
    [
        ("int8", 0, 0, (True, MERGE_DISTANCE)),
        ("int8", 0, 2, (True, 0)),
        ("int8", 2, 2, (False, 0)),
        ("fp32", 0, 0, (False, 0)),
    ],
)
def test_the_choice_follows_the_loss(
    precision, spoilt_rows, spoilt_if_merged, expected, segmenter, dataset
):
    def segment(picture, **options):
        labels = segmenter.segment(picture, **options).labels.copy()
        rows = spoilt_if_merged if quantised.encoder.merge_distance else spoilt_rows
        labels[:rows] = (labels[:rows] + 1) % 3
        return SimpleNamespace(labels=labels)

    quantised = Mock(precision=precision, segment=segment)
    samples = dataset.split("val")
    assert harmless_shortcuts(segmenter, quantised, dataset, samples, SILENT) == expected
