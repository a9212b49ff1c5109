"""The built-in models keep their scores. `benchmarks.accuracy` scores the whole splits."""

import numpy as np
import pytest

from camn import Dataset, Segmenter, evaluate
from camn.evaluation.metrics import ConfusionMatrix


@pytest.mark.parametrize(
    ("name", "folder", "split", "every", "pixel_accuracy", "mean_iou"),
    [
        ("siftflow", "siftflow", "test", 5, 93.28, 60.26),
        ("siftflow-fast", "siftflow", "test", 5, 93.45, 60.61),
        ("siftflow-large", "siftflow", "test", 10, 92.02, 55.11),
        ("voc", "voc-subset", "val", 5, 94.26, 76.32),
        ("everyday", "everyday", "val", 5, 74.90, 47.96),
    ],
)
def test_a_fixed_subset(name, folder, split, every, pixel_accuracy, mean_iou, shared_data, request):
    """The figures are in float32, which hardly varies with the processor.

    int8 does vary, so its labels are compared with those of float32.
    """
    home = request.getfixturevalue("large_home" if name == "siftflow-large" else "real_home")
    dataset = Dataset(shared_data / folder)
    samples = dataset.split(split)[::every]

    def labels_in(precision, samples):
        segmenter = Segmenter.load(
            name, home=home, device="cpu", threads=1, cpu_precision=precision
        )
        return [segmenter.segment(each.picture_path).labels for each in samples]

    exact = labels_in("fp32", samples)
    confusion = ConfusionMatrix(dataset.classes)
    for sample, labels in zip(samples, exact, strict=True):
        confusion.add(dataset.read(sample)[1], labels)
    assert confusion.scores().pixel_accuracy == pytest.approx(pixel_accuracy, abs=0.02)
    assert confusion.scores().mean_iou == pytest.approx(mean_iou, abs=0.1)
    pairs = zip(labels_in("int8", samples[:4]), exact[:4], strict=True)
    assert np.mean([(one == other).mean() for one, other in pairs]) > 0.97


def test_siftflow_beats_the_paper_at_140_px(shared_data, real_home):
    segmenter = Segmenter.load("siftflow", home=real_home, threads=1)
    scores = evaluate(segmenter, Dataset(shared_data / "siftflow"), "test", size=140)
    assert scores.pixel_accuracy > 86.20
    assert scores.mean_iou > 45.22
